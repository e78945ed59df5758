"""The func dialect: functions, calls and returns."""

from __future__ import annotations

from dataclasses import replace

from pyre.diagnostics import plural
from pyre.ir import (
    CallLike,
    Dialect,
    Dictionary,
    DictionaryAttr,
    FunctionLike,
    FunctionType,
    ListOf,
    Op,
    Operands,
    OptionalAttr,
    Region,
    Terminator,
    Type,
    compatible,
    index,
)
from pyre.text import Draft, Parser, Printer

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
        for attrs, types in ((self.arg_attrs, signature.inputs), (self.res_attrs, signature.results)):
            if attrs is not None and len(attrs) != len(types):
                raise self.error(f"has attributes for {len(attrs)} arguments or results, but {len(types)} of those")
        for block in self.body.blocks:
            last = block.terminator
            if Terminator in last.traits and not last.successors and not last.name.endswith(".return"):
                raise last.error("cannot end a function")

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        visibility = next((word for word in ("public", "private", "nested") if parser.accept(word)), None)
        name, arguments = parser.symbol(), []

        def annotated(named: bool) -> tuple[Type, Dictionary]:
            argument = parser.argument(index) if named else None  # its type comes next
            if argument:
                parser.expect(":")
            type, attrs = parser.type(), parser.dictionary() if parser.at("{") else Dictionary()
            debug = parser.location()
            if argument:
                arguments.append(replace(argument, type=type, debug=debug))
            return type, attrs

        inputs, results = parser.delimited("(", lambda: annotated(parser.at("%")), ")"), []
        if parser.accept("->"):
            results = (
                parser.delimited("(", lambda: annotated(False), ")")
                if parser.at("(")
                else [(parser.type(), Dictionary())]
            )
        if parser.accept("attributes"):
            draft.attrs |= parser.dictionary()
        signature = FunctionType(tuple(type for type, _ in inputs), tuple(type for type, _ in results))
        draft.fields |= {"sym_name": name, "visibility": visibility, "function_type": signature}
        for field, pairs in (("arg_attrs", inputs), ("res_attrs", results)):
            if any(attrs for _, attrs in pairs):
                draft.fields[field] = [attrs for _, attrs in pairs]
        draft.regions.append(parser.region(arguments) if parser.at("{") else Region())

    def print(self, printer: Printer) -> str:
        def annotated(texts: list[str], attrs: tuple[Dictionary, ...] | None) -> list[str]:
            return [f"{t} {printer.dictionary(attrs[i])}" if attrs and attrs[i] else t for i, t in enumerate(texts)]

        signature, defined = self.function_type, bool(self.body.blocks)
        if defined:
            named = annotated([f"{printer.value(v)}: {v.type}" for v in self.body.arguments], self.arg_attrs)
            inputs = [text + printer.argument_location(value) for text, value in zip(named, self.body.arguments)]
        else:
            inputs = annotated([*map(str, signature.inputs)], self.arg_attrs)
        text = "" if self.visibility == "public" else f" {self.visibility}"
        text += f" {printer.symbol(self.sym_name)}({', '.join(inputs)})"
        if results := ", ".join(annotated([*map(str, signature.results)], self.res_attrs)):
            bare = len(signature.results) == 1 and not self.res_attrs and not results.startswith("(")
            text += f" -> {results}" if bare else f" -> ({results})"
        text += printer.attr_dict(self, *self.schema.attrs, keyword=True)
        return f"{text} {printer.region(self.body, arguments=False)}" if defined else text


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
