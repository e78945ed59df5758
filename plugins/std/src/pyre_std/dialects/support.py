"""What the dialects of this plugin share: type constraints, lists of mixed indices, and bits of syntax."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pyre.diagnostics import plural
from pyre.ir import Block, Builder, Constraint, Dialect, Op, Region, Type, Value, compatible, i1, index, op_class
from pyre.text import Draft, Parser, Printer
from pyre_std.dialects import arith

IndexValue = Constraint("an index", lambda t: t is index)
BoolValue = Constraint("an i1", lambda t: t is i1)

Mixed = int | Value  # a size or an offset: known, or computed by the program
DYNAMIC = -(1 << 63)  # in a list of static indices, stands for the next operand

# What an op's `flows()` returns: pairs of equally long sequences, of sources and of the targets that may hold them.
# The sources are operands of the op or of a terminator in it, and the targets are block arguments or its results.
Flows = list[tuple[Sequence[Value], Sequence[Value]]]


class Check(Op):
    """An op whose `execute` raises an error if its operands break a rule."""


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


def index_value(build: Builder, item: Mixed) -> Value:
    return item if isinstance(item, Value) else arith.constant(build, item, index)


def known(item: Mixed) -> int | None:
    """The integer, if it is static or a constant op makes it."""
    if not isinstance(item, Value):
        return item
    constant = item.constant
    return None if constant is None else int(constant)


def split(items: Iterable[Mixed]) -> tuple[list[int], list[Value]]:
    """The attribute and the operands that hold a mixed list."""
    items = list(items)
    static = [DYNAMIC if isinstance(item, Value) else item for item in items]
    return static, [item for item in items if isinstance(item, Value)]


def merge(static: Sequence[int], dynamic: Iterable[Any]) -> tuple[Any, ...]:
    """`static` with each gap filled by the next of `dynamic`."""
    rest = iter(dynamic)
    return tuple(next(rest) if item == DYNAMIC else item for item in static)


def check_mixed(op: Op, what: str, static: Sequence[int], dynamic: Sequence[Value], rank: int) -> None:
    if len(static) != rank:
        raise op.error(f"has {len(static)} {what} for a tensor of rank {rank}")
    if static.count(DYNAMIC) != len(dynamic):
        raise op.error(f"has {static.count(DYNAMIC)} dynamic {what}, but {plural(len(dynamic), 'operand')} for them")


def parse_mixed(parser: Parser, brackets: str = "[]") -> tuple[list[int], list[Value]]:
    """`[1, %n]`, split."""

    def item() -> Mixed:
        if parser.at("%"):
            return parser.operand()
        start, number = parser.position, parser.integer()
        if not DYNAMIC < number < -DYNAMIC:
            raise parser.error(f"{number} does not fit in an index", start)
        return number

    static, dynamic = split(parser.delimited(brackets[0], item, brackets[1]))
    parser.check_types(dynamic, [index] * len(dynamic))
    return static, dynamic


def print_mixed(printer: Printer, items: Iterable[Mixed], brackets: str = "[]") -> str:
    texts = (printer.value(item) if isinstance(item, Value) else str(item) for item in items)
    return brackets[0] + ", ".join(texts) + brackets[1]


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


def set_arguments(block: Block, arguments: Iterable[Value]) -> None:
    block.arguments = list(arguments)
    for position, argument in enumerate(block.arguments):
        argument.index = position


def check_passed(op: Op, what: str, values: Sequence[Value], where: str, types: Sequence[Type]) -> None:
    """Check that `values` can stand for values of these types."""
    if len(values) != len(types) or not all(compatible(value.type, type) for value, type in zip(values, types)):
        given, wanted = ", ".join(str(value.type) for value in values), ", ".join(map(str, types))
        raise op.error(f"{what} ({given}), but {where} ({wanted})")
