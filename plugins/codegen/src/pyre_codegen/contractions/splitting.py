"""Cuts a long reduction into stretches: one after the other so that panels fit the cache, or side by side."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pyre.ir import Affine, Builder, Size, Value, tensor
from pyre.ir.sizes import is_symbolic, largest
from pyre_codegen.analysis import Analysis, float_sums, if_large
from pyre_codegen.builder import Draft, empty, erase_unused
from pyre_codegen.builder.domains import simplify_domain
from pyre_codegen.kernel import Access, Load, Map, Reduce, Store, Tiling, Yield, neutral, size_in_bytes
from pyre_codegen.kernel.indexing import dims, linearize, stride, substitute
from pyre_codegen.kernel.weights import is_constant
from pyre_std.scalar import Scalar

_FEWEST_TILES = 3  # that share a panel; with fewer, little is read twice
_STREAMS = 16  # rows of a matrix that hardware prefetchers follow at once
_PAGE = 4096  # bytes
_WIDE, _LONG = 1 << 11, 1 << 24  # the sizes to allow for, in a matrix and in a vector of symbolic sizes
_PARTS = 32  # of a reduction that has too few results for threads to share
_MOST_TURNS = 32  # stretches that follow each other; each is a kernel to compile
_WORTH_PARTS = 50_000  # cycles


def split_side_by_side(analysis: Analysis, tiling: Tiling) -> list[Map]:
    """Give stretches partial results of their own, and join those. Returns all the kernels, the last being itself."""
    op, reduction, n = analysis.op, analysis.reduction, analysis.parallel
    size = _stretch(analysis, tiling)
    if not reduction or not reduction.combiners or not 0 < size <= if_large(reduction.extents[0], _LONG) // 3:
        return [op]
    build, types, combiners = Builder.before(op), reduction.result_types, reduction.combiners
    parts = largest(reduction.extents[0] - 1, 0) // size  # the last stretch stays where it is

    first, copy = _copy_reduction(op, [parts, *op.extents])
    copy.extents = (size, *copy.extents[1:])
    values = dims(len(analysis.extents), 1)
    values[n] += Affine.dim(0) * size
    for access in first.accesses:
        access.offset = substitute(access.offset, values, first.all_extents)
    starts = [Scalar.constant(Builder.before(copy), neutral(name, type), type) for name, type in zip(combiners, types)]
    copy.set_operands([start.value for start in starts])
    _store_totals(first, copy)

    def join(inner: Builder, *totals: Value) -> list[Value]:
        offset = linearize([Affine.dim(n), *dims(n)], [parts, *op.extents], ())
        partials = [inner(Load, partial, (), offset=offset) for partial in first.results]
        return [Scalar(inner, total).apply(name, x).value for name, total, x in zip(combiners, totals, partials)]

    second, copy = _copy_reduction(op, op.extents)
    body = build.region(types, join, Yield)
    joined = Builder.before(copy).op(Reduce, copy.inits, extents=[parts], body=body, combiners=combiners)
    copy.erase()
    _store_totals(second, joined)
    _take_stretch(reduction, parts * size, reduction.extents[0] - parts * size, second.results)
    for each in (first, second, op):
        simplify_domain(each)
    return [first, second, op]


def _stretch(analysis: Analysis, tiling: Tiling) -> int:
    """How many steps of the reduction's first dimension go into a partial result; 0 if it should stay whole."""
    machine, n = analysis.machine, analysis.parallel
    if n == len(analysis.extents) or not tiling.lanes:
        return 0
    for load in analysis.inner:
        step = (
            abs(if_large(stride(load.offset, n) or 0, _WIDE) if analysis.stride(load, n) else 0)
            * load.result.type.dtype.itemsize
        )
        columns = n + 1 == len(analysis.extents) and step > 2 * tiling.width * load.result.type.dtype.itemsize
        large = if_large(size_in_bytes(load.memory), _WIDE) > machine.l2_bytes
        if columns and large and analysis.reuse(load) <= 2 and not is_constant(load.memory):  # or it is packed
            # Tiles that went down whole columns would jump from page to page.
            return _STREAMS * (4 if step <= _PAGE else analysis.reuse(load))
    sizes = {tiling.along: tiling.width, tiling.across: tiling.height}
    tiles = math.prod(math.ceil(extent / sizes.get(dim, 1)) for dim, extent in enumerate(analysis.extents[:n]))
    if is_symbolic(analysis.sizes[n]) and _is_batched(analysis):
        return 0  # threads share its batches, as a rule in a chain with the kernels before it
    if tiles < 4 and is_symbolic(analysis.sizes[n]) and not is_symbolic(*analysis.sizes[:n]):
        if analysis.reduction and analysis.reduction.results[0].type.is_bool:
            return 0  # checks are many, and too quick to repay two more kernels each
        return math.ceil(_WORTH_PARTS / 8 / analysis.cycles * analysis.extents[n] / sizes.get(n, 1)) * sizes.get(n, 1)
    if tiles >= 4 or analysis.cycles < _WORTH_PARTS:
        return 0
    return math.ceil(analysis.extents[n] / _PARTS / sizes.get(n, 1)) * sizes.get(n, 1)


def _is_batched(analysis: Analysis) -> bool:
    """Whether it is several products of matrices or vectors."""
    own = [{dim for dim in analysis.dims(load) if dim < analysis.parallel} for load in analysis.inner]
    return len(own) == 2 and own[0] != own[1] and bool(own[0] & own[1])


def count_turns(analysis: Analysis, tiling: Tiling) -> int:
    """Into how many stretches the reduction must go for a panel to stay in the cache."""
    wide = [load for load in analysis.inner if tiling.along in analysis.dims(load)]
    if len(wide) != 1 or tiling.along is None or not tiling.lanes:
        return 1
    if tiling.along >= analysis.parallel or analysis.reuse(wide[0]) < _FEWEST_TILES * tiling.height:
        return 1
    panel_bytes = analysis.steps * min(tiling.width, analysis.room(tiling.along)) * wide[0].result.type.dtype.itemsize
    return min(math.ceil(panel_bytes / max(analysis.machine.l2_bytes // 4, 1)), _MOST_TURNS)


def split_in_turn(op: Map, parts: int) -> list[Map]:
    """Let kernels hand their totals on. The last of them is the map itself."""
    reduction = op.reduction
    if parts < 2 or not reduction or len(reduction.results) != 1 or not reduction.extents:
        return [op]
    if is_symbolic(reduction.extents[0]):
        return [op]
    length, maps = reduction.extents[0], list[Map]()
    size = math.ceil(length / parts)
    *starts, last = range(0, length, size)
    for start in starts:
        part, copy = _copy_reduction(op, op.extents)
        _store_totals(part, copy)
        _take_stretch(copy, start, size, maps[-1].results if maps else ())
        maps.append(part)
    _take_stretch(reduction, last, length - last, maps[-1].results if maps else ())
    return [*maps, op]


def _copy_reduction(op: Map, extents: Sequence[int]) -> tuple[Map, Reduce]:
    """A new map in front of `op`, with a copy of its ops up to its reduction and room for that one's results."""
    reduction = op.reduction
    assert reduction
    build = Builder.before(op)
    draft = Draft(build, extents, [empty(build, tensor(extents, type)) for type in reduction.result_types])
    inner, known, ops = draft.scope.front(), dict[Value, Value](), list(op.body.block)
    for original in ops[: ops.index(reduction)]:
        inner.insert(original.clone(known))
    return draft.op, inner.insert(reduction.clone(known))


def _store_totals(op: Map, reduction: Reduce) -> None:
    offset = linearize(dims(len(op.extents)), op.extents, op.extents)
    for total, buffer in zip(reduction.results, op.body.arguments):
        Builder.before(op.body.block.terminator).op(Store, total, buffer, (), offset=offset)
    erase_unused(op.walk()[1:])


def _take_stretch(reduction: Reduce, start: Size, size: Size, partials: Sequence[Value]) -> None:
    """Leave it `size` steps of its first dimension from `start` on, going on from the totals in `partials`."""
    op = reduction.parent
    assert isinstance(op, Map)
    reduction.extents = (size, *reduction.extents[1:])
    values = dims(len(op.all_extents))
    values[len(op.extents)] = values[len(op.extents)] + start if size != 1 else Affine(start)
    for access in reduction.walk():
        if isinstance(access, Access):
            access.offset = substitute(access.offset, values, op.all_extents)
    if not partials:
        return
    offset, sums, inits = linearize(dims(len(op.extents)), op.extents, op.extents), float_sums(reduction), []
    for total, partial in zip(reduction.results, partials):
        if total.index in sums:  # term by term, a large total would swallow the small ones
            inits.append(Scalar.constant(Builder.before(reduction), -0.0, total.type).value)
            build = Builder.after(reduction)
            add = build.op("arith.addf", build(Load, partial, (), offset=offset), total)
            total.replace_uses(add.result, keep=add)
        else:
            inits.append(Builder.before(reduction)(Load, partial, (), offset=offset))
    reduction.set_operands(inits)
    erase_unused(op.walk()[1:])
