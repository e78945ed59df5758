"""Pieces of syntax that several dialects share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyre.ir import Builder, Dialect, Op, Region, Type, Value, index, op_class
from pyre.text import Draft, Parser, Printer
from pyre.text.parser import Argument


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
