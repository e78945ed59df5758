"""`kernel.dot` and `kernel.dot_pairs`, by the rows of a machine's table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from pyre import Error
from pyre.ir import IntegerType, Type, bf16, f16, i16, i32
from pyre_codegen.machine import Dot
from pyre_codegen.schedule import Register
from pyre_llvm.ir.function import Function
from pyre_llvm.ir.instructions import binary, cast, in_registers

_NARROW_FLOATS: dict[Type, str] = {f16: "half", bf16: "bfloat"}


def dot(f: Function, factors: Sequence[Type], a: Register, b: Register, total: Register, in_halves: bool) -> Register:
    if not in_halves and (row := f.machine.scalar_dot(*factors)):
        return _scalar_dot(f, row, a, b, total, widening=factors[0] is not row.lhs)
    if not (rows := [row for row in f.machine.dots_of(*factors) if row.pairs or not in_halves]):
        raise Error(f"kernel.dot{'_pairs' * in_halves} cannot be compiled for this target")
    lanes = max(a.lanes, b.lanes, total.lanes)
    if f.machine.lane_factors and factors[0] is factors[1] and not (a.lanes or in_halves):
        a, b = b, a  # only the last can be a lane
    a, b, total = (f.splat(operand, lanes) for operand in (a, b, total))
    return _vector_dot(f, rows, a, b, total, in_halves)


def _vector_dot(
    f: Function, rows: Sequence[Dot], a: Register, b: Register, total: Register, in_halves: bool
) -> Register:
    """With the narrowest of the rows that has enough lanes, or else with the widest."""
    row = next((row for row in rows if row.lanes >= a.lanes), rows[-1])

    def factors(a: Register, b: Register) -> list[Register]:
        count = row.depth * (a.lanes or 1)
        return [
            f.define(f"bitcast {f.typed(word)} to {_numbers(type, count)}", IntegerType(type.bits), count)
            for word, type in ((a, row.lhs), (b, row.rhs))
        ]

    def whole(a: Register, b: Register, total: Register) -> Register:
        vectors = [f"{_numbers(type, x.lanes)} {x.name}" for x, type in zip(factors(a, b), (row.lhs, row.rhs))]
        call = f"call {f.spelled(row.total, row.lanes)} @{row.intrinsic}"
        if not row.pairs:
            return f.define(f"{call}({f.typed(total)}, {', '.join(vectors)})", row.total, row.lanes)
        halves = _numbers(i16, 2 * row.lanes)
        pairs = f.define(f"call {halves} @{row.pairs}({', '.join(vectors)})", i16, 2 * row.lanes)
        if in_halves:
            before = f.define(f"bitcast {f.typed(total)} to {halves}", i16, 2 * row.lanes)
            after = f.typed(binary("add", f, i16, before, pairs))
            return f.define(f"bitcast {after} to {f.spelled(i32, row.lanes)}", i32, row.lanes)
        sums = f.define(f"{call}({f.typed(pairs)}, {halves} splat (i16 1))", i32, row.lanes)
        return binary("add", f, i32, total, sums)

    if row.intrinsic:
        return in_registers(f, whole, row.lanes, a, b, total)
    wide = [cast("zext" if t.is_unsigned else "sext", f, i32, x) for x, t in zip(factors(a, b), (row.lhs, row.rhs))]
    products = binary("mul", f, i32, *wide)
    parts = [
        f.shuffle(products, products, range(i, products.lanes, row.depth) if a.lanes else i) for i in range(row.depth)
    ]
    return reduce(partial(binary, "add", f, i32), [*parts, total])


def _scalar_dot(f: Function, row: Dot, a: Register, b: Register, total: Register, *, widening: bool) -> Register:
    """If it is `widening` words of bytes, it takes the even ones and then the odd ones."""

    def call(name: str, *words: Register) -> Register:
        return f.define(f"call i32 @{name}({', '.join(map(f.typed, words))})", i32)

    if not widening:
        return call(row.intrinsic, a, b, total)
    for words in ((a, b), [call("llvm.fshr", word, word, f.constant(8, i32)) for word in (a, b)]):
        total = call(row.intrinsic, *(call(row.widens, word) for word in words), total)
    return total


def _numbers(type: Type, count: int) -> str:
    """A vector as intrinsics take it. Everywhere else, narrow floats are held as integers."""
    return f"<{count} x {_NARROW_FLOATS.get(type, f'i{type.bits}')}>"
