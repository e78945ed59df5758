"""Pieces of syntax that several dialects share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyre.ir import Builder, Dialect, Dictionary, FunctionType, Op, Region, Type, Value, index, op_class
from pyre.text import Argument, Draft, Parser, Printer


def same_types(*groups: Sequence[Value]) -> bool:
    """If not, a custom form that names their types once would change them, so the generic form is printed."""
    return all(len({value.type for value in values}) == 1 for values in zip(*groups))


def respell(dialect: Dialect, mnemonic: str, name: str, **fields: Any) -> None:
    """Read `dialect.mnemonic` as the op `name`, which has the same syntax, with these attributes."""

    def parse(parser: Parser, draft: Draft) -> None:
        draft.kind = op_class(name)
        draft.kind.parse(parser, draft)

    def upgrade(draft: Draft, build: Builder) -> None:
        draft.kind = op_class(name)
        draft.fields |= fields
        draft.kind.upgrade(draft, build)

    dialect.define(mnemonic, Op, parse=staticmethod(parse), upgrade=staticmethod(upgrade), __doc__=f"Read as {name}.")


def parse_type_of(parser: Parser, keyword: str, *values: Value) -> Type:
    """`keyword type`, where the type is that of `values`."""
    parser.expect(keyword)
    type = parser.type()
    parser.check_types(values, [type] * len(values))
    return type


def parse_arrow_types(parser: Parser, draft: Draft) -> list[Type]:
    """`-> types`, or nothing for an op without results."""
    draft.types = parser.result_types() if parser.accept("->") else []
    return draft.types


def print_arrow_types(printer: Printer, op: Op) -> str:
    return f" -> ({printer.types(op.results)})" if op.results else ""


def terminated(region: Region, terminator: str) -> Region:
    """`region`, with the terminator that its text may leave out when it yields nothing."""
    for block in region.blocks:
        if block.last is None or block.last.name != terminator:
            Builder(block).op(terminator)
    return region


def parse_assignments(parser: Parser) -> tuple[list[Argument], list[Value]]:
    """`(%argument = %init, ...)`. The arguments do not have their types yet."""

    def assignment() -> tuple[Argument, Value]:
        argument = parser.argument(index)
        parser.expect("=")
        return argument, parser.operand()

    pairs = parser.delimited("(", assignment, ")")
    return [argument for argument, _ in pairs], [init for _, init in pairs]


def typed(arguments: Sequence[Argument], types: Sequence[Type]) -> list[Argument]:
    return [replace(argument, type=type) for argument, type in zip(arguments, types)]


def print_assignments(printer: Printer, arguments: Sequence[Value], inits: Sequence[Value]) -> str:
    return f"({', '.join(f'{printer.value(a)} = {printer.value(b)}' for a, b in zip(arguments, inits))})"


def parse_function(parser: Parser, draft: Draft) -> list[Argument]:
    """`@name(%a: type {attributes}) -> (type {attributes})`. Without a body, the arguments need no names."""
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
            parser.delimited("(", lambda: annotated(False), ")") if parser.at("(") else [(parser.type(), Dictionary())]
        )
    signature = FunctionType(tuple(type for type, _ in inputs), tuple(type for type, _ in results))
    draft.fields |= {"sym_name": name, "function_type": signature}
    for field, pairs in (("arg_attrs", inputs), ("res_attrs", results)):
        if any(attrs for _, attrs in pairs):
            draft.fields[field] = [attrs for _, attrs in pairs]
    return arguments


def print_function(printer: Printer, op: Any) -> str:
    """What `parse_function` reads."""

    def annotated(texts: list[str], attrs: tuple[Dictionary, ...] | None) -> list[str]:
        return [f"{t} {printer.dictionary(attrs[i])}" if attrs and attrs[i] else t for i, t in enumerate(texts)]

    signature = op.function_type
    if op.body.blocks:
        named = annotated([f"{printer.value(v)}: {v.type}" for v in op.body.arguments], op.arg_attrs)
        inputs = [text + printer.argument_location(value) for text, value in zip(named, op.body.arguments)]
    else:
        inputs = annotated([*map(str, signature.inputs)], op.arg_attrs)
    text = f" {printer.symbol(op.sym_name)}({', '.join(inputs)})"
    if results := ", ".join(annotated([*map(str, signature.results)], op.res_attrs)):
        bare = len(signature.results) == 1 and not op.res_attrs and not results.startswith("(")
        text += f" -> {results}" if bare else f" -> ({results})"
    return text


def check_annotations(op: Any) -> None:
    """Check that a function has attributes for all of its arguments or for none, and likewise for its results."""
    for attrs, types in ((op.arg_attrs, op.function_type.inputs), (op.res_attrs, op.function_type.results)):
        if attrs is not None and len(attrs) != len(types):
            raise op.error(f"has attributes for {len(attrs)} arguments or results, but {len(types)} of those")
