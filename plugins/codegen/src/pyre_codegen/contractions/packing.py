"""`kernel-pack`: copies the operands of a contraction into the order in which its tiles read them.

A constant is packed while compiling, and any other operand by a kernel of its own.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Affine, Array, Builder, Module, Op, Size, tensor
from pyre.ir.sizes import ceiling, quotient, typical
from pyre.target import Target
from pyre_codegen.analysis import Analysis
from pyre_codegen.builder import Draft, after_definition, empty
from pyre_codegen.contractions.pairing import pair_up
from pyre_codegen.contractions.products import Contraction
from pyre_codegen.contractions.splitting import split_in_turn, split_side_by_side
from pyre_codegen.contractions.widening import widen_broadcast
from pyre_codegen.derived import derive, is_constant
from pyre_codegen.indexing import dims, linearize, strided_view, substitute
from pyre_codegen.kernel import Load, Map, Reduce
from pyre_codegen.machine import Machine, machine_of
from pyre_codegen.tiling import Tiling, choose_tiling

_FAR = 256  # bytes between the steps of a broadcast operand, from which it is worth packing
_WORTH_GATHERING = 96  # uses of each element


def pack(module: Module, target: Target) -> None:
    machine = machine_of(target)
    for op in module.walk():
        if isinstance(op, Map) and (reduction := op.reduction):
            if machine.dots:
                pair_up(Analysis(op, machine))
            if "fma" in machine.native:
                _fuse_products(reduction)
            analysis, tiling = _tiled(op, machine)
            parts = split_side_by_side(analysis, tiling)
            for part in parts:
                _lay_out(*((analysis, tiling) if len(parts) == 1 else _tiled(part, machine)))


def _tiled(op: Map, machine: Machine) -> tuple[Analysis, Tiling]:
    analysis = Analysis(op, machine)
    return analysis, choose_tiling(analysis, packing=True)


def _lay_out(analysis: Analysis, tiling: Tiling) -> None:
    op, machine, along = analysis.op, analysis.machine, tiling.along
    if along is None or not tiling.lanes:
        return
    if along >= analysis.parallel:
        for load in analysis.inner:
            if analysis.stride(load, along) != 1 and analysis.packable(load, along):
                _pack(load, analysis, along, analysis.sizes[along])
        return
    if analysis.inner_work > 1:
        widen_broadcast(analysis, along)
        analysis, tiling = _tiled(op, machine)
    for part in split_in_turn(analysis, tiling):
        _pack_operands(Analysis(part, machine), tiling)


def _fuse_products(reduction: Reduce) -> None:
    """total + a * b -> fma(a, b, total)"""
    for each in Contraction.all(reduction):
        if each.product and each.add.name == "arith.addf" and each.total.type.bits >= 32:
            each.add.replace([Builder.before(each.add)("math.fma", *each.product.operands, each.total)])
            each.product.erase()


def _pack_operands(analysis: Analysis, tiling: Tiling) -> None:
    op, along, across = analysis.op, tiling.along, tiling.across
    if along is None or along >= analysis.parallel or not tiling.lanes:
        return
    width = min(tiling.width, analysis.room(along))
    for load in analysis.inner:
        if analysis.packable(load, along) and not _is_well_placed(load, analysis, along, width):
            # What is read once comes from main memory, which is a third faster in several streams than in one.
            once = analysis.reuse(load) <= tiling.height and tiling.width % (line := _line(load, analysis, tiling)) == 0
            _pack(load, analysis, along, min(line, width) if once else width)
            op.panel = (along, tiling.width)
        elif across is not None and along not in analysis.dims(load) and _is_far_apart(load, analysis, across):
            _pack(load, analysis, across, tiling.height)


def _is_far_apart(load: Load, analysis: Analysis, across: int) -> bool:
    """Whether each step takes a new line, and those are so many that they have left the cache by their next use."""
    step = abs(analysis.stride(load, len(analysis.extents) - 1) or 0) * load.result.type.dtype.itemsize
    crowded = step * analysis.steps > analysis.machine.l2_bytes // 4
    return step >= _FAR and crowded and analysis.reuse(load) >= _WORTH_GATHERING and analysis.packable(load, across)


def _line(load: Load, analysis: Analysis, tiling: Tiling) -> int:
    return max(tiling.lanes, analysis.machine.line_bytes // load.result.type.dtype.itemsize)


def _is_well_placed(load: Load, analysis: Analysis, along: int, width: int) -> bool:
    """Whether a tile reads whole vectors from memory that is dense already, or small enough to stay cached."""
    if analysis.stride(load, along) != 1:
        return False
    span = width + sum(
        abs(typical(load.offset.factor(dim))) * (n - 1)
        for dim, n in enumerate(analysis.extents)
        if dim >= analysis.parallel
    )
    return span <= width * analysis.steps or span * load.result.type.dtype.itemsize <= analysis.machine.l1_bytes // 2


def _pack(load: Load, analysis: Analysis, along: int, width: Size) -> None:
    """The copy's dimensions are the other parallel ones, the panel, those of the reduction, and the lane."""
    used = sorted(analysis.dims(load) - {along})
    order = [*(dim for dim in used if dim < analysis.parallel), along, *(d for d in used if d >= analysis.parallel)]
    length, at = analysis.sizes[along], order.index(along)
    count = quotient(length, width) or ceiling(length, width)
    shape = [count if dim == along else analysis.sizes[dim] for dim in order] + [width]
    source, type = load.memory, tensor(shape, load.result.type)

    # Each piece is some panels, all with one number of lanes: where it goes, its extents, and what it loads.
    pieces = []
    for first, panels, lanes in (
        (0, length // width, width),
        (length // width, count - length // width, length % width),
    ):
        if panels and lanes:
            point = dims(len(shape))
            point[at] += first
            values = [Affine()] * len(analysis.extents)
            for dim, index in zip(order, point):
                values[dim] = index * width + point[-1] if dim == along else index
            extents = [*shape[:at], panels, *shape[at + 1 : -1], lanes]
            pieces.append((point, extents, substitute(load.offset, values, extents)))

    build = after_definition(source, analysis.op)
    if is_constant(source):
        views = tuple((point[at].constant, offset, tuple(extents)) for point, extents, offset in pieces)
        packed = derive(build, type, _fill_panels, source, at, views)
    else:
        packed = empty(build, type)
        for point, extents, offset in pieces:
            draft = Draft(build, extents, [packed])
            draft.store(draft.scope.front()(Load, source, (), offset=offset), point)
            draft.finish()
            packed = draft.op.result

    indices = [Affine.dim(dim) // width if dim == along else Affine.dim(dim) for dim in order]
    offset = linearize([*indices, Affine.dim(along) % width], shape, analysis.sizes)
    load.offset = substitute(offset, dims(len(analysis.sizes)), analysis.sizes)
    load.set_operands([packed])
    if isinstance(source.owner, Op) and source.owner.dead:
        source.owner.erase()


def _fill_panels(out: Array, weights: Array, axis: int, pieces: Sequence[tuple[int, Affine, Sequence[int]]]) -> None:
    """Each piece has its first panel along `axis`, and its offset and extents in the weights."""
    for first, offset, extents in pieces:
        panels = out[(*[slice(None)] * axis, slice(first, first + extents[axis]))]
        panels[..., : extents[-1]], panels[..., extents[-1] :] = strided_view(weights, offset, extents), 0
