"""Constants, and the op that stands for what TOSA lacks."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from pyre import Error
from pyre.ir import (
    Array,
    Attr,
    Builder,
    Constant,
    ConstantAttr,
    ConstantLike,
    Operands,
    Pure,
    Shape,
    String,
    TensorType,
    Type,
    Value,
    index,
    tensor,
)
from pyre.text import Printer
from pyre_tosa.ops.base import ShapeOp, TensorOp, TosaOp, is_dynamic, tosa
from pyre_tosa.ops.types import ShapeType, Tensor, number


@tosa.op("const", Pure, ConstantLike)
class Const(TensorOp):
    """A tensor that is known while compiling."""

    values = Attr(ConstantAttr)

    def verify(self) -> None:
        super().verify()
        if not isinstance(self.values.type, TensorType) or number(self.values.type) is not self.element:
            raise self.error(f"holds {self.values.type}, but declares its result as {self.result.type}")

    def infer(self, *operands: Type) -> list[Type]:
        return [(self.result.type if self.results else self.values.type).with_shape(self.values.type.shape)]

    def evaluate(self) -> Array:
        return self.values.array

    def print(self, printer: Printer) -> None:
        return None  # MLIR 22 has only the generic form


@tosa.op("const_shape", Pure, ConstantLike)
class ConstShape(ShapeOp):
    """Sizes that are known while compiling."""

    values = Attr(ConstantAttr)

    def verify(self) -> None:
        if self.values.type.element is not index or self.values.type.rank != 1:
            raise self.error(f"needs 'values' to be a rank-1 tensor of index, not {self.values.type}")

    def infer(self) -> Type:
        return ShapeType(self.values.type.count)

    def sizes(self, *operands: Shape | None) -> Shape:
        return tuple(self.values.array.tolist())

    def evaluate(self) -> Array:
        return self.values.array


@tosa.op("custom")
class Custom(TosaOp):
    """An operator outside the specification. Only an object runs it, by calling a C function."""

    inputs = Operands(Tensor())
    operator_name = Attr(String)
    domain_name = Attr(String)
    implementation_attrs = Attr(String)
    result_count = None

    def unknown(self) -> Error:
        name = f"{self.domain_name}.{self.operator_name}"
        return self.error(f"'{name}' has no implementation in Pyre; only an object can call a C function for it")

    def evaluate(self, *inputs: Array) -> list[Array]:
        raise self.unknown()


def const(build: Builder, values: ArrayLike, type: Type) -> Value:
    return build(Const, values=Constant(values, type.with_element(number(type))), type=type)


def single(build: Builder, value: ArrayLike, element: Type) -> Value:
    """A tensor of one element, such as a zero point."""
    return const(build, value, tensor([1], element))


def const_shape(build: Builder, sizes: Iterable[int | None]) -> Value:
    """A dynamic size becomes -1, which reshape and slice work out for themselves."""
    array = np.array([-1 if is_dynamic(size) else size for size in sizes], np.int64)
    return build(ConstShape, values=Constant(array, tensor(array.shape, index)))


def _materialize(build: Builder, constant: Constant) -> Value | None:
    if isinstance(constant.type, ShapeType):
        return const_shape(build, constant.array.tolist())
    return const(build, constant.array, constant.type) if isinstance(constant.type, TensorType) else None


tosa.materialize = _materialize
