"""The func dialect: functions, calls and returns."""

from __future__ import annotations

from pyre.diagnostics import plural
from pyre.ir import (
    CallLike,
    Dialect,
    DictionaryAttr,
    FunctionLike,
    ListOf,
    Op,
    Operands,
    OptionalAttr,
    Region,
    Terminator,
    compatible,
)
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects.syntax import check_annotations, parse_function, print_function

func = Dialect("func")


@func.op("func")
class Func(FunctionLike):
    """A function. Without a body, it is only declared."""

    arg_attrs = OptionalAttr(ListOf(DictionaryAttr))
    res_attrs = OptionalAttr(ListOf(DictionaryAttr))

    def verify(self) -> None:
        signature = self.function_type
        if self.visibility not in ("public", "private", "nested"):
            raise self.error(f"has the visibility '{self.visibility}', not public, private or nested")
        if self.body.blocks and (taken := tuple(value.type for value in self.body.arguments)) != signature.inputs:
            raise self.error(f"has the type {signature}, but its body takes ({', '.join(map(str, taken))})")
        check_annotations(self)
        for block in self.body.blocks:
            last = block.terminator
            if Terminator in last.traits and not last.successors and ".return" not in last.name.lower():
                raise last.error("cannot end a function")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        visibility = next((word for word in ("public", "private", "nested") if parser.accept(word)), None)
        draft.fields["visibility"], arguments = visibility, parse_function(parser, draft)
        if parser.accept("attributes"):
            draft.attrs |= parser.dictionary()
        draft.regions.append(parser.region(arguments) if parser.at("{") else Region())

    def print(self, printer: Printer) -> str:
        text = ("" if self.visibility == "public" else f" {self.visibility}") + print_function(printer, self)
        text += printer.attr_dict(self, *self.schema.attrs, keyword=True)
        return f"{text} {printer.region(self.body, arguments=False)}" if self.body.blocks else text


@func.op("call")
class Call(CallLike):
    """Run a function of the same module."""

    syntax = "$callee($arguments) attr-dict : signature"


@func.op("return", Terminator)
class Return(Op):
    """End a function with its results."""

    values = Operands()
    result_count = 0
    syntax = "attr-dict {{ $values : type($values) }}"

    def verify(self) -> None:
        if not isinstance(function := self.parent, FunctionLike):
            raise self.error("must stand directly in a function")
        declared = function.function_type.results
        if len(declared) != len(self.operands):
            raise self.error(
                f"returns {plural(len(self.operands), 'value')}, but @{function.sym_name} has {len(declared)}"
            )
        for i, (value, type) in enumerate(zip(self.operands, declared)):
            if not compatible(value.type, type):
                raise self.error(f"returns {value.type} as result {i}, but @{function.sym_name} declares {type}", value)
