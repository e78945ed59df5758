"""Variables: tensors that keep their values from one call to the next."""

from __future__ import annotations

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    MAX_RANK,
    Array,
    Attr,
    Constant,
    ConstantAttr,
    Module,
    Operand,
    OptionalAttr,
    String,
    TensorType,
    Type,
    TypeAttr,
    Value,
    compatible,
    index,
    tensor,
)
from pyre.text import Draft, Parser, Printer
from pyre_tosa.ops.base import TosaOp, tosa
from pyre_tosa.ops.types import Tensor, number


@tosa.op("variable")
class Variable(TosaOp):
    """Declare a variable. Without an initial value, it starts as zeros."""

    sym_name = Attr(String)
    var_shape = Attr(ConstantAttr)
    element = Attr(TypeAttr, "type")
    initial_value = OptionalAttr(ConstantAttr)
    result_count = 0

    @property
    def type(self) -> TensorType:
        sizes = self.var_shape
        if (
            sizes.type.element is not index
            or sizes.type.rank != 1
            or sizes.type.count > MAX_RANK
            or (sizes.array < 1).any()
        ):
            raise self.error("needs a static shape, with sizes of at least 1")
        return tensor(sizes.array.tolist(), self.element)

    @property
    def first_value(self) -> Constant:
        type = self.type.with_element(number(self.element))
        return Constant(0 if self.initial_value is None else self.initial_value.array, type)

    def verify(self) -> None:
        if not isinstance(self.parent, Module):
            raise self.error("must stand directly in a module")
        if not Tensor().accepts(self.type):
            raise self.error(f"cannot hold elements of type {self.element}")
        if (given := self.initial_value) and given.type is not self.type.with_element(given.type.element):
            raise self.error(f"has the type {self.type}, but an initial value of {given.type}")
        if given and number(given.type) is not number(self.element):
            raise self.error(f"holds {self.element}, but has an initial value of {given.type.element}")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.attrs["sym_name"] = parser.symbol()
        parser.attr_dict(draft)
        if parser.accept("="):
            start = parser.position
            value = draft.attrs["initial_value"] = parser.placed(start, lambda: ConstantAttr.parse(parser))
            draft.attrs["type"] = value.type
        else:
            parser.expect(":")
            draft.attrs["type"] = parser.type()  # the upgrade splits it, as it does for MLIR 19's generic form

    def print(self, printer: Printer) -> str:
        value = f": {self.type}" if self.initial_value is None else f"= {printer.attribute(self.initial_value)}"
        return f" {printer.symbol(self.sym_name)}{printer.attr_dict(self, *self.schema.attrs)} {value}"


class Access(TosaOp):
    """A read or a write of the variable `symbol`."""

    symbol = Attr(String, "name")

    @property
    def variable(self) -> Variable:
        found = Module.lookup(self, self.symbol)
        if not isinstance(found, Variable):
            raise self.error(f"names @{self.symbol}, which is not a variable of this module")
        return found

    def check_type(self, type: Type) -> None:
        if not compatible(type, declared := self.variable.type):
            raise self.error(f"has the type {type}, but @{self.symbol} is {declared}")


@tosa.op("variable_read")
class VariableRead(Access):
    """The value that a variable has now."""

    def verify(self) -> None:
        self.check_type(self.result.type)

    def infer(self) -> Type:
        return self.variable.type

    def execute(self, frame: Frame) -> Array:
        return frame.state.get((Variable, self.symbol), self.variable.first_value.array)

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.attrs["name"] = parser.symbol()
        parser.attr_dict(draft)
        parser.expect(":")
        draft.types = [parser.type()]

    def print(self, printer: Printer) -> str:
        return f" {printer.symbol(self.symbol)}{printer.attr_dict(self, 'name')} : {self.result.type}"


@tosa.op("variable_write")
class VariableWrite(Access):
    """Give a variable a new value."""

    input = Operand(Tensor())
    result_count = 0

    def verify(self) -> None:
        self.check_type(self.input.type)

    def execute(self, frame: Frame, x: Array) -> None:
        self.check_type(self.input.type.with_shape(x.shape))
        frame.state[Variable, self.symbol] = np.array(x)  # the caller may change its input later

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.attrs["name"] = parser.symbol()
        parser.attr_dict(draft)
        parser.expect(",")
        draft.operands = [parser.operand()]
        parser.expect(":")
        parser.check_types(draft.operands, [parser.type()])

    def print(self, printer: Printer) -> str:
        value: Value = self.input
        return f" {printer.symbol(self.symbol)}{printer.attr_dict(self, 'name')}, {printer.value(value)} : {value.type}"
