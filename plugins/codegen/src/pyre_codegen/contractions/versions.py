"""Gives contractions a version for few rows and one for many, where their number is known only at run time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from pyre.ir import Builder, Op, Size, Value, index
from pyre.ir.sizes import Atom, is_symbolic, natural, smallest, substitute, symbols
from pyre_codegen.analysis import WORTH_PACKING, Analysis, if_large
from pyre_codegen.derived import is_constant
from pyre_codegen.kernel import Load, Map, size_in_bytes
from pyre_std.dialects import scf
from pyre_std.scalar import Scalar

_LONG = 512  # what a symbolic size of the operand may well be
_FEWEST = 2  # rows, which are read as a vector's would be
_FEW = WORTH_PACKING - 1  # rows, which get a version too where the copy would not stay in the cache
_LONGEST_SPAN = 12  # kernels

Bounds = dict[int, int]  # on a map's extents, by the dimension


def split_by_rows(kernels: Sequence[tuple[Analysis, Load]]) -> None:
    """Each kernel counts on many rows, which are the points that share the elements of a load.

    Neighbours with the same rows, as in attention, share a branch, so that `kernel-group` can still join them.
    """
    wanted, few = dict[Map, tuple[Analysis, Load]](), dict[Map, Bounds]()
    for analysis, load in kernels:
        if analysis.op not in few and _may_pay(analysis, load) and (bounds := _bounds(analysis, load, _FEWEST)):
            wanted[analysis.op], few[analysis.op] = (analysis, load), bounds
    while few:
        span = _span(first := next(iter(few)), few)
        _branch(span, {op: few.pop(op) for op in span if op in few})
        if len(span) == 1 and _is_large_matrix(*wanted[first]) and (bounds := _bounds(*wanted[first], _FEW)):
            _branch(span, {first: bounds})


def _rows(analysis: Analysis, load: Load) -> dict[int, Size]:
    return {dim: size for dim, size in enumerate(analysis.op.extents) if dim not in analysis.dims(load)}


def _may_pay(analysis: Analysis, load: Load) -> bool:
    """Not for an operand that shrinks with the rows, as the keys of self-attention do, or that a loop packs once."""
    op: Op = analysis.op
    while op.block is not load.memory.block and op.parent:
        if isinstance(op := op.parent, scf.For | scf.While):
            return False
    least: dict[Atom, Size] = {symbol: max(symbol.least, 1) for symbol in symbols(*_rows(analysis, load).values())}
    return if_large(substitute(size_in_bytes(load.memory), least), _LONG) > analysis.machine.l1_bytes


def _is_large_matrix(analysis: Analysis, load: Load) -> bool:
    """Whether it is one that does not fit the cache, and the reduction goes down its columns."""
    large = if_large(size_in_bytes(load.memory), 4 * _LONG) > analysis.machine.l2_bytes
    return large and len(analysis.dims(load)) == 2 and analysis.stride(load, len(analysis.sizes) - 1) != 1


def _bounds(analysis: Analysis, load: Load, count: int) -> Bounds:
    """Those that leave up to `count` rows, or none if it is known whether they hold."""
    rows = _rows(analysis, load)
    varying = [dim for dim, size in rows.items() if is_symbolic(size)]
    room = count / math.prod(size for size in rows.values() if not is_symbolic(size))
    bounds = dict.fromkeys(varying, int(room ** (1 / len(varying)))) if varying and room >= 1 else {}
    return bounds if is_symbolic(_hold(analysis.op, bounds)) else {}


def _hold(op: Map, bounds: Bounds) -> Size:
    return math.prod(natural(most - op.extents[dim]) for dim, most in bounds.items())


def _span(first: Map, few: Mapping[Map, Bounds]) -> list[Op]:
    """The ops from `first` to the last kernel with its test that no weight or effect parts from it."""
    ops, length, op = list[Op]([first]), 1, first.next
    while op and op.results and sum(isinstance(each, Map) for each in ops) < _LONGEST_SPAN:
        ops.append(op)
        if not isinstance(op, Map):
            if op.regions or not op.pure:
                break
        elif op.reduction and any(isinstance(x, Load) and is_constant(x.memory) for x in op.reduction.walk()):
            break
        elif op in few:
            if _hold(op, few[op]) != _hold(first, few[first]):
                break
            length = len(ops)
        op = op.next
    return ops[:length]


def _branch(span: Sequence[Op], bounded: Mapping[Map, Bounds]) -> None:
    """Run a copy instead where the bounds hold. Its extents show them, so that the cost models see few rows."""
    ops = list[Op]()
    for op in span:
        if isinstance(op, Map) or any(value.owner in ops for value in op.operands):
            ops.append(op)
    inside = {inner for op in ops for inner in op.walk()}
    results = [value for op in ops for value in op.results if not inside.issuperset(value.uses)]
    stand_ins = [Value(value.type) for value in results]
    for value, stand_in in zip(results, stand_ins):
        for user in set(value.uses) - inside:
            user.set_operands([stand_in if operand is value else operand for operand in user.operands])

    def copy(inner: Builder) -> list[Value]:
        copies: dict[Value, Value] = {}
        for op in ops:
            made = inner.insert(op.clone(copies))
            if isinstance(op, Map) and isinstance(made, Map) and op in bounded:
                made.extents = tuple(smallest(n, bounded[op].get(dim, n)) for dim, n in enumerate(op.extents))
        return [copies[value] for value in results]

    def move(inner: Builder) -> list[Value]:
        for op in ops:
            inner.insert(op)
        return results

    build = Builder.after(span[-1])
    test = Scalar.constant(build, _hold(*next(iter(bounded.items()))), index) != 0
    few, many = (build.region((), body, scf.Yield) for body in (copy, move))
    branch = build.op(scf.If, test.value, then=few, otherwise=many, types=[value.type for value in results])
    for stand_in, result in zip(stand_ins, branch.results):
        stand_in.replace_uses(result)
