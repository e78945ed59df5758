"""Gives contractions a version for few rows and one for many, where their number is known only at run time."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial

from pyre.ir import Builder, Op, Size, Value, index
from pyre.ir.sizes import Atom, Symbol, is_symbolic, natural, smallest, substitute, symbols, zero
from pyre.ir.symbolic import resized
from pyre_codegen.analysis import WORTH_PACKING, Analysis, if_large
from pyre_codegen.builder import empty
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.kernel import BufferType, Load, Map, size_in_bytes
from pyre_codegen.kernel.weights import is_constant
from pyre_std.dialects import scf, tensor
from pyre_std.scalar import Scalar

_LONG = 512  # what a symbolic size of the operand may well be
_FEWEST = 2  # rows, which are read as a vector's would be
_FEW = WORTH_PACKING - 1  # rows, which get a version too where the copy would not stay in the cache
_FEW_IN_A_STEP = 16  # rows, such as the queries that share their keys
_LONGEST_SPAN = 12  # kernels

Kernels = Sequence[tuple[Analysis, Load]]
Bounds = dict[int, int]  # on a map's extents, by the dimension
Narrowing = Callable[[Sequence[Op], Sequence[Value]], None]  # fits copies of ops, which give these results, to a test


def split_by_rows(kernels: Kernels) -> None:
    """Each kernel counts on many rows, which are the points that share the elements of a load.

    Neighbours with the same rows, as in attention, share a branch, so that `kernel-group` can still join them.
    """
    kernels = [(analysis, load) for analysis, load in kernels if _may_pay(analysis, load)]
    done = set(_split_chains(kernels))
    for analysis, load in kernels:
        if analysis.op not in done and _bounds(analysis, analysis.dims(load), _FEWEST):
            done.add(analysis.op)
            for count in (_FEWEST, _FEW) if _is_large_matrix(analysis, load) else (_FEWEST,):
                add_version(analysis, analysis.dims(load), count)


def add_version(analysis: Analysis, shared: Container[int], most: int) -> Map | None:
    """A copy that runs instead where the dimensions that are not `shared` have at most so many points."""
    if not (bounds := _bounds(analysis, shared, most)):
        return None
    (copy,) = _branch([analysis.op], _hold(analysis.op, bounds), partial(_show_bounds, bounds))
    assert isinstance(copy, Map)
    return copy


def _split_chains(kernels: Kernels) -> Iterator[Op]:
    """Kernels whose rows follow from one symbol get a version where it is 1, as in a step of decoding. Yields them."""
    steps: dict[Map, Symbol] = {}
    for analysis, load in kernels:
        rows = math.prod(_rows(analysis, analysis.dims(load)).values())
        for symbol in symbols(rows):
            if is_symbolic(zero(symbol.size - 1)) and substitute(rows, {symbol: 1}) in range(1, _FEW_IN_A_STEP + 1):
                steps.setdefault(analysis.op, symbol)
    while steps:
        symbol = steps[first := next(iter(steps))]
        span = _span(first, steps)
        steps = {op: each for op, each in steps.items() if op not in span}
        if len(span) > 1:
            _branch(span, zero(symbol.size - 1), partial(_put_one_for, symbol))
            yield from span


def _rows(analysis: Analysis, shared: Container[int]) -> dict[int, Size]:
    return {dim: size for dim, size in enumerate(analysis.op.extents) if dim not in shared}


def _may_pay(analysis: Analysis, load: Load) -> bool:
    """Not for an operand that shrinks with the rows, as the keys of self-attention do, or that a loop packs once."""
    op: Op = analysis.op
    while op.block is not load.memory.block and op.parent:
        if isinstance(op := op.parent, scf.For | scf.While):
            return False
    least: dict[Atom, Size] = {
        symbol: max(symbol.least, 1) for symbol in symbols(*_rows(analysis, analysis.dims(load)).values())
    }
    return if_large(substitute(size_in_bytes(load.memory), least), _LONG) > analysis.machine.l1_bytes


def _is_large_matrix(analysis: Analysis, load: Load) -> bool:
    """Whether it is one that does not fit the cache, and the reduction goes down its columns."""
    large = if_large(size_in_bytes(load.memory), 4 * _LONG) > analysis.machine.l2_bytes
    return large and len(analysis.dims(load)) == 2 and analysis.stride(load, len(analysis.sizes) - 1) != 1


def _bounds(analysis: Analysis, shared: Container[int], count: int) -> Bounds:
    """Those that leave up to `count` rows, or none if it is known whether they hold."""
    rows = _rows(analysis, shared)
    varying = [dim for dim, size in rows.items() if is_symbolic(size)]
    room = count / math.prod(size for size in rows.values() if not is_symbolic(size))
    bounds = dict.fromkeys(varying, int(room ** (1 / len(varying)))) if varying and room >= 1 else {}
    return bounds if is_symbolic(_hold(analysis.op, bounds)) else {}


def _hold(op: Map, bounds: Bounds) -> Size:
    return math.prod(natural(most - op.extents[dim]) for dim, most in bounds.items())


def _span(first: Map, steps: Mapping[Map, Symbol]) -> list[Op]:
    """The ops from `first` to the last kernel with its symbol that no weight or effect parts from it."""
    ops, length, op = list[Op]([first]), 1, first.next
    while op and op.results and sum(isinstance(each, Map) for each in ops) < _LONGEST_SPAN:
        ops.append(op)
        if not isinstance(op, Map):
            if op.regions or not op.pure:
                break
        elif op.reduction and any(isinstance(x, Load) and is_constant(x.memory) for x in op.reduction.walk()):
            break
        elif op in steps:
            if steps[op] != steps[first]:
                break
            length = len(ops)
        op = op.next
    return ops[:length]


def _show_bounds(bounds: Bounds, ops: Sequence[Op], results: Sequence[Value]) -> None:
    """The cost models then see few rows."""
    (op,) = ops
    assert isinstance(op, Map)
    op.extents = tuple(smallest(n, bounds.get(dim, n)) for dim, n in enumerate(op.extents))


def _put_one_for(symbol: Symbol, ops: Sequence[Op], results: Sequence[Value]) -> None:
    """Memory is flat, so the tensors that others use can keep their types."""
    change, kept = partial(substitute, new={symbol: 1}), set(results)
    for op in reversed(ops):
        if not kept.isdisjoint(op.results) or not isinstance(op, Map):
            kept.update(op.operands)
    for op in ops:
        if not isinstance(op, Map) or 0 in resized(op.all_extents, change):
            continue
        for inner in op.walk():
            inner.attrs = {key: resized(value, change) for key, value in inner.attrs.items()}
        op.set_operands(
            empty(Builder.before(op), resized(dest.type, change))
            if dest.producer(tensor.Empty) and dest not in kept
            else dest
            for dest in op.dests
        )
        for dest, buffer, result in zip(op.dests, op.body.arguments, op.results):
            buffer.type, result.type = BufferType.holding(dest.type), dest.type
        simplify_domain(op)


def _branch(span: Sequence[Op], test: Size, narrow: Narrowing) -> list[Op]:
    """Run a copy instead where `test` is 1. Returns its ops."""
    ops, made = list[Op](), list[Op]()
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
        made.extend(inner.insert(op.clone(copies)) for op in ops)
        narrow(made, given := [copies[value] for value in results])
        return given

    def move(inner: Builder) -> list[Value]:
        for op in ops:
            inner.insert(op)
        return results

    build = Builder.after(span[-1])
    holds = Scalar.constant(build, test, index) != 0
    few, many = (build.region((), body, scf.Yield) for body in (copy, move))
    branch = build.op(scf.If, holds.value, then=few, otherwise=many, types=[value.type for value in results])
    for stand_in, result in zip(stand_ins, branch.results):
        stand_in.replace_uses(result)
    return made
