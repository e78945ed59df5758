"""Cuts a long reduction into kernels that each take a stretch of it, so that its panels fit the cache."""

from __future__ import annotations

import math

from pyre.ir import Affine, Builder, Value, tensor
from pyre_codegen.fusion.drafts import Draft, empty, erase_unused
from pyre_codegen.indexing import dims, linearize, substitute
from pyre_codegen.kernel import Access, Load, Map, Reduce
from pyre_codegen.tiling import Analysis, Tiling

_FEWEST_TILES = 3  # that share a panel; with fewer, little is read twice


def split_reduction(analysis: Analysis, tiling: Tiling) -> list[Map]:
    """The kernels that now stand for the map, the last being itself. The order of the steps stays."""
    op, reduction = analysis.op, analysis.reduction
    wide = [load for load in analysis.inner if tiling.along in analysis.dims(load)]
    if not reduction or len(reduction.results) != 1 or len(wide) != 1 or tiling.along is None or not tiling.lanes:
        return [op]
    if tiling.along >= analysis.parallel or analysis.reuse(wide[0]) < _FEWEST_TILES * tiling.height:
        return [op]
    panel_bytes = analysis.steps * min(tiling.width, op.extents[tiling.along]) * wide[0].result.type.dtype.itemsize
    parts = math.ceil(panel_bytes / max(analysis.machine.l2_bytes // 6, 1))
    if parts < 2:
        return [op]
    length, maps, partial = reduction.extents[0], [], None
    size = math.ceil(length / parts)
    *starts, last = range(0, length, size)
    for start in starts:
        build = Builder.before(op)
        draft = Draft(build, op.extents, [empty(build, tensor(op.extents, reduction.result.type))])
        inner, known = draft.scope.front(), dict[Value, Value]()
        for original in op.body.block:
            copy = inner.insert(original.clone(known))
            if isinstance(copy, Reduce):
                _take_stretch(copy, start, size, partial)
                draft.store(copy.result, dims(len(op.extents)))
                break
        erase_unused(draft.op.walk()[1:])
        maps.append(draft.op)
        partial = draft.op.result
    _take_stretch(reduction, last, length - last, partial)
    erase_unused(op.walk()[1:])
    return [*maps, op]


def _take_stretch(reduction: Reduce, start: int, size: int, partial: Value | None) -> None:
    assert isinstance(op := reduction.parent, Map)
    reduction.extents = (size, *reduction.extents[1:])
    values = dims(len(op.all_extents))
    values[len(op.extents)] = values[len(op.extents)] + start if size > 1 else Affine(start)
    for access in reduction.walk():
        if isinstance(access, Access):
            access.offset = substitute(access.offset, values, op.all_extents)
    if partial:
        offset = linearize(dims(len(op.extents)), op.extents, op.extents)
        reduction.set_operands([Builder.before(reduction)(Load, partial, (), offset=offset)])
