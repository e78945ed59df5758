"""Lists of sizes or offsets, of which some are attributes and the others operands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pyre.diagnostics import plural
from pyre.ir import Builder, FunctionLike, Op, Size, Value, index, sizes
from pyre.text import Parser, Printer
from pyre_std.dialects.size import Require, SizeValue, size_value

Mixed = Size | Value  # a size or an offset: known, or computed by the program
DYNAMIC = -(1 << 63)  # in a list of static indices, stands for the next operand


def index_value(build: Builder, item: Mixed) -> Value:
    return item if isinstance(item, Value) else size_value(build, item)


def known(item: Mixed) -> int | None:
    """The integer, if it is static or a constant op makes it."""
    if not isinstance(item, Value):
        return item
    constant = item.constant
    return None if constant is None else int(constant)


def require_sizes(build: Builder, condition: Value, message: str) -> Op | None:
    """A `size.require` for a condition that symbolic sizes decide, unless this is the body of a loop nest."""
    op, holder = condition.producer(SizeValue), build.block and build.block.parent
    while hasattr(holder, "flows"):
        holder = holder.parent  # type: ignore[union-attr]
    if op and isinstance(holder, FunctionLike):
        return build.op(Require, condition=op.values[0], message=message)
    return None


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
        start, number = parser.position, parser.size()
        if not DYNAMIC < sizes.typical(number) < -DYNAMIC:
            raise parser.error(f"{number} does not fit in an index", start)
        return number

    static, dynamic = split(parser.delimited(brackets[0], item, brackets[1]))
    parser.check_types(dynamic, [index] * len(dynamic))
    return static, dynamic


def print_mixed(printer: Printer, items: Iterable[Mixed], brackets: str = "[]") -> str:
    texts = (printer.value(item) if isinstance(item, Value) else str(item) for item in items)
    return brackets[0] + ", ".join(texts) + brackets[1]
