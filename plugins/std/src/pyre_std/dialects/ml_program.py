"""The global variables of the ml_program dialect, in which exporters keep weights and random seeds."""

from __future__ import annotations

from pyre.interpreter import Frame
from pyre.ir import (
    Array,
    Attr,
    ConstantAttr,
    Dialect,
    Flag,
    Module,
    Op,
    Operand,
    OptionalAttr,
    String,
    Symbol,
    Type,
    TypeAttr,
)
from pyre.text import Draft, Parser, Printer

ml_program = Dialect("ml_program")


@ml_program.op("global")
class Global(Op):
    """A variable of the module. It keeps its value from one call to the next."""

    sym_name = Attr(String)
    visibility = Attr(String, "sym_visibility", default="public")
    mutable = Attr(Flag, "is_mutable", default=False)
    value = OptionalAttr(ConstantAttr)
    type = Attr(TypeAttr)
    result_count = 0

    def verify(self) -> None:
        if not isinstance(self.parent, Module) or not self.type.static or self.type.dtype.kind == "O":
            raise self.error("must stand directly in a module, and hold numbers in a static shape")
        if self.value and self.value.type is not self.type:
            raise self.error(f"is a {self.type}, but starts as a {self.value.type}")

    def initial(self) -> Array:
        if self.value is None:
            raise self.error(f"@{self.sym_name} is read before it has a value")
        return self.value.array

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        visibility = next((word for word in ("public", "private", "nested") if parser.accept(word)), None)
        draft.fields |= {"visibility": visibility, "mutable": parser.accept("mutable"), "sym_name": parser.symbol()}
        if parser.accept("("):
            draft.attrs["value"] = parser.attribute()
            parser.expect(")")
        parser.expect(":")
        draft.fields["type"] = parser.type()
        parser.attr_dict(draft)

    def print(self, printer: Printer) -> str:
        value = f"({printer.attribute(self.value)})" if self.value else ""
        return (
            f" {self.visibility}{' mutable' * self.mutable} {printer.symbol(self.sym_name)}{value} : {self.type}"
            f"{printer.attr_dict(self, *self.schema.attrs)}"
        )


class Access(Op):
    symbol = Attr(Symbol, "global")

    @property
    def variable(self) -> Global:
        found = Module.lookup(self, self.symbol)
        if not isinstance(found, Global):
            raise self.error(f"names @{self.symbol}, which is not a global of this module")
        return found

    def check_type(self, type: Type) -> None:
        if type is not self.variable.type:
            raise self.error(f"treats @{self.symbol} as {type}, but it is {self.variable.type}")


@ml_program.op("global_load")
class Load(Access):
    """The value of a global."""

    syntax = "$symbol : type($result) attr-dict"

    def verify(self) -> None:
        self.check_type(self.result.type)

    def execute(self, frame: Frame) -> Array:
        variable = self.variable
        return frame.state[variable] if variable in frame.state else variable.initial()


ml_program.define("global_load_const", Load)


@ml_program.op("global_store")
class Store(Access):
    """Give a mutable global another value."""

    value = Operand()
    result_count = 0
    syntax = "$symbol = $value : type($value) attr-dict"

    def verify(self) -> None:
        self.check_type(self.value.type)
        if not self.variable.mutable:
            raise self.error(f"stores to @{self.symbol}, which is not mutable")

    def execute(self, frame: Frame, value: Array) -> None:
        frame.state[self.variable] = value.copy()
