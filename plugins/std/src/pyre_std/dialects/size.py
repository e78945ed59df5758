"""The size dialect: where symbolic sizes meet values."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    TOO_MANY_ELEMENTS,
    Array,
    Attr,
    Builder,
    Dialect,
    NoFold,
    Op,
    Operand,
    Pure,
    Size,
    SizeArray,
    SizeAttr,
    String,
    Value,
    index,
    sizes,
)
from pyre_std.dialects import arith
from pyre_std.dialects.checks import IndexValue
from pyre_std.lanes import Lanewise

__all__ = ["Bind", "Require", "SizeValue", "fill_message", "known_size", "known_sizes"]

size = Dialect("size")


@size.op("value", Pure, NoFold)
class SizeValue(Lanewise):
    """An integer, or a small tensor of them in row-major order, that symbolic sizes give."""

    values = Attr(SizeArray)
    syntax = "$values attr-dict : type($result)"

    def verify(self) -> None:
        type = self.result.type
        if not type.is_integer or not type.static or type.count != len(self.values):
            raise self.error(f"cannot make {type} of {len(self.values)} sizes")

    def evaluate(self) -> Array:
        return np.array([int(each) for each in self.values], np.int64).reshape(self.result.type.sizes)


@size.op("bind")
class Bind(Op):
    """Let `symbol` stand for a value in the ops that follow in its block. The call fails if that cannot be a size."""

    value = Operand(IndexValue)
    symbol = Attr(String)
    result_count = 0
    syntax = "$symbol = $value attr-dict : type($value)"

    def execute(self, frame: Frame, value: Array) -> None:
        if not 0 <= value < TOO_MANY_ELEMENTS:
            raise self.error(f"got the size {value}")
        frame.sizes[self.symbol] = int(value)


@size.op("require")
class Require(Op):
    """End the call with `message` if `condition` is 0. In the message, `{0}` stands for the first of `shown`."""

    condition = Attr(SizeAttr)
    message = Attr(String)
    shown = Attr(SizeArray, default=())
    result_count = 0
    syntax = "$condition, $message attr-dict"

    def evaluate(self) -> None:
        if not int(self.condition):
            raise self.error(f"failed: {fill_message(self.message, self.shown, {})}")


def fill_message(message: str, shown: Sequence[Size], values: Mapping[str, int]) -> str:
    numbers = {str(i): str(sizes.evaluate(each, values)) for i, each in enumerate(shown)}
    return re.sub(r"\{(\d+)\}", lambda place: numbers.get(place[1], place[0]), message)


def known_sizes(value: Value) -> Array | None:
    """What a constant or a `size.value` holds. In the second case, it is an array of objects."""
    if op := value.producer(SizeValue):
        return np.array(op.values, object).reshape(value.type.sizes)
    return value.constant


def known_size(item: Size | Value) -> Size | None:
    """The same for a scalar. A size is known already."""
    if not isinstance(item, Value):
        return item
    if op := item.producer(SizeValue):
        return op.values[0]
    return None if (constant := item.constant) is None else int(constant)


def size_value(build: Builder, number: Size) -> Value:
    """It as an index."""
    if sizes.is_symbolic(number):
        return build(SizeValue, values=[number], type=index)
    return arith.constant(build, number, index)
