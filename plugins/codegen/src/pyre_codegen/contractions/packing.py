"""`kernel-pack`: copies the operands of a contraction into the order in which its tiles read them.

A constant is packed while compiling, and any other operand by a kernel of its own. A weight that several kernels
multiply by is laid out for the one with the most rows, and the others fit their tiles to that.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pyre.ir import Affine, Array, Builder, Constant, Module, Op, Size, Value, tensor
from pyre.ir.sizes import ceiling, is_symbolic, quotient, typical
from pyre.target import Target
from pyre_codegen.analysis import Analysis, typical_bytes
from pyre_codegen.builder import Draft, after_definition, empty
from pyre_codegen.contractions.pairing import Staged, pair_up
from pyre_codegen.contractions.products import Contraction
from pyre_codegen.contractions.splitting import count_turns, split_in_turn, split_side_by_side
from pyre_codegen.contractions.versions import split_by_rows
from pyre_codegen.contractions.widening import widen_broadcast
from pyre_codegen.derived import Derived, derive, is_constant, weight_of
from pyre_codegen.indexing import dims, divide, linearize, strided_view, substitute
from pyre_codegen.kernel import Load, Map, Reduce, Tiling, domain
from pyre_codegen.machine import Machine, machine_of
from pyre_codegen.tiling import choose_tiling, fit_to_panels

_FAR = 256  # bytes between the steps of a broadcast operand, from which it is worth packing
_WORTH_GATHERING = 96  # uses of each element


class _Layout(NamedTuple):
    """A weight in `turns` stretches, and in panels along one of its own dimensions. With no panel, it stays."""

    axis: int = 0
    panel: int = 0
    turns: int = 1


def pack(module: Module, target: Target) -> None:
    machine, users = machine_of(target), dict[Hashable, list[tuple[Analysis, Load | None]]]()
    for op in module.walk():
        if isinstance(op, Reduce) and "fma" in machine.native:
            _fuse_products(op)
    split_by_rows(list(_counting_on_rows(module, machine)))
    staged: Staged = {}
    for op in _reducing(module):
        if machine.dots:
            pair_up(Analysis(op, machine), staged)
        analysis = Analysis(op, machine)
        weight = _weight(analysis)
        users.setdefault(_pattern(weight, analysis) if weight else op, []).append((analysis, weight))
    for group in users.values():
        _lay_out_together(group)
    _look_up_in_panels(module)


def _reducing(module: Module) -> list[Map]:
    return [op for op in module.walk() if isinstance(op, Map) and op.reduction]


def _counting_on_rows(module: Module, machine: Machine) -> Iterator[tuple[Analysis, Load]]:
    """The operands that each call would pack, and then those whose symbolic rows would have to fill the lanes."""
    for analysis in (Analysis(op, machine) for op in _reducing(module) if is_symbolic(*op.extents)):
        loads = [load for load in analysis.inner if not is_constant(load.memory)]
        tiling = _tiling(analysis)
        yield from ((analysis, load) for load in loads if _panel(load, analysis, tiling))
        if (along := tiling.along) is not None and along < analysis.parallel and is_symbolic(analysis.sizes[along]):
            yield from ((analysis, load) for load in loads if along not in analysis.dims(load))


def _weight(analysis: Analysis) -> Load | None:
    """The largest constant that its reduction goes through in a regular way."""
    loads = [load for load in analysis.inner if is_constant(load.memory) and load.offset.linear and not load.symbols]
    return max(loads, key=lambda load: typical_bytes(load.memory), default=None)


def _pattern(load: Load, analysis: Analysis) -> Hashable:
    """Equal for kernels that can read one packed copy."""
    used = sorted(analysis.dims(load))
    steps = [(dim < analysis.parallel, analysis.sizes[dim], load.offset.factor(dim)) for dim in used]
    return weight_of(load.memory), load.offset.constant, *steps


def _lay_out_together(users: list[tuple[Analysis, Load | None]]) -> None:
    """The kernels that share a weight, or one alone."""
    are_alike, layout = len({analysis.sizes for analysis, _ in users}) == 1, None
    for analysis, weight in sorted(users, key=lambda user: -user[0].points):
        tiling = _tiling(analysis, weight, layout)
        parts = split_side_by_side(analysis, tiling) if are_alike and not layout else [analysis.op]
        if len(parts) > 1:
            for each in (Analysis(part, analysis.machine) for part in parts):
                _lay_out(each, _tiling(each), None, None)
        else:
            layout = _lay_out(analysis, tiling, weight if len(users) > 1 else None, layout)


def _tiling(analysis: Analysis, weight: Load | None = None, layout: _Layout | None = None) -> Tiling:
    if not weight or not layout:
        return choose_tiling(analysis, analysis.inner)
    if layout.panel and analysis.lanes:
        return fit_to_panels(analysis, sorted(analysis.dims(weight))[layout.axis], layout.panel)
    return choose_tiling(analysis, [load for load in analysis.inner if load is not weight])


def _lay_out(analysis: Analysis, tiling: Tiling, shared: Load | None, layout: _Layout | None) -> _Layout | None:
    """Pack its operands, and a `shared` weight in `layout` if that is settled. Returns the weight's layout."""
    op, machine = analysis.op, analysis.machine
    if tiling.lanes and tiling.along is not None and tiling.along < analysis.parallel and analysis.inner_work > 1:
        widen_broadcast(analysis, tiling.along)
        analysis = Analysis(op, machine)
        shared = shared if shared in analysis.inner else None
        tiling = _tiling(analysis, shared, layout)
    turns = count_turns(analysis, tiling)
    if shared and not layout:
        panel = _panel(shared, analysis, tiling)
        layout = _Layout(sorted(analysis.dims(shared)).index(tiling.along or 0), panel, turns) if panel else _Layout()
    settled = {shared.memory: layout.panel} if shared and layout else {}
    for part in split_in_turn(op, layout.turns if layout and layout.panel else turns):
        _pack_operands(Analysis(part, machine), tiling, settled)
    return layout


def _fuse_products(reduction: Reduce) -> None:
    """total + a * b -> fma(a, b, total)"""
    for each in Contraction.all(reduction):
        if each.product and each.add.name == "arith.addf" and each.total.type.bits >= 32:
            each.add.replace([Builder.before(each.add)("math.fma", *each.product.operands, each.total)])
            each.product.erase()


def _pack_operands(analysis: Analysis, tiling: Tiling, settled: Mapping[Value, int]) -> None:
    """`settled` has the panels of shared weights."""
    along, across = tiling.along, tiling.across
    if along is None or not tiling.lanes:
        return
    for load in analysis.inner:
        is_settled = load.memory in settled
        panel = settled[load.memory] if is_settled else _panel(load, analysis, tiling)
        if panel and analysis.packable(load, along):
            _pack(load, analysis, along, panel)
            if along < analysis.parallel:
                analysis.op.tiling = Tiling(along, tiling.lanes, tiling.width, panel=panel)
        elif not is_settled and across is not None and _is_far_apart(load, analysis, along, across):
            _pack(load, analysis, across, tiling.height)


def _panel(load: Load, analysis: Analysis, tiling: Tiling) -> Size:
    """How many of the steps that a tile's lanes take a copy should keep side by side; 0 if there should be no copy."""
    along = tiling.along
    if along is None or not tiling.lanes or not analysis.packable(load, along):
        return 0
    if along >= analysis.parallel:
        return analysis.sizes[along] if analysis.stride(load, along) != 1 else 0
    width, line = min(tiling.width, analysis.room(along)), _line(load, analysis, tiling)
    if _is_well_placed(load, analysis, along, width):
        return 0
    # What is read once comes from main memory, which is a third faster in several streams than in one.
    return min(line, width) if analysis.reuse(load) <= tiling.height and tiling.width % line == 0 else width


def _is_far_apart(load: Load, analysis: Analysis, along: int, across: int) -> bool:
    """Whether each step takes a new line, and those are so many that they have left the cache by their next use."""
    if along >= analysis.parallel or along in analysis.dims(load):
        return False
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


def _look_up_in_panels(module: Module) -> None:
    """A table that is also multiplied by, as a language model's embeddings are, then needs no second copy."""
    loads = [op for op in module.walk() if isinstance(op, Load) and is_constant(op.memory)]
    packed = {table: load for load in loads if (table := _table_in(weight_of(load.memory)))}
    for table, model in packed.items():
        readers = [load for load in loads if weight_of(load.memory) == table]
        for load in readers if all(load.symbols for load in readers) else ():
            source, extents, shape = load.memory.owner, domain(load), model.memory.type.sizes
            assert isinstance(source, Op)
            row, column = divide(load.offset, shape[1], extents)
            load.offset = linearize([row // shape[2], column, row % shape[2]], shape, extents)
            panels = Builder.after(source).op("arith.constant", value=weight_of(model.memory))
            load.set_operands([panels.result, *load.symbols])

            if source.dead:
                source.erase()


def _table_in(panels: Constant | None) -> Constant | None:
    """The weight whose rows these are, with each row in one lane."""
    if not isinstance(panels, Derived) or panels.recipe[0] is not _fill_panels or panels.type.rank != 3:
        return None
    _, weight, (axis, pieces) = panels.recipe
    (_, length, width), (_, offset, _) = panels.type.sizes, pieces[0]
    row, column, count = Affine.dim(0) * width + Affine.dim(2), Affine.dim(1), weight.type.count // length
    if axis or isinstance(weight, Derived) or sum(math.prod(extents) for *_, extents in pieces) != weight.type.count:
        return None
    if weight.type.shape == (length, count) and offset == column * count + row:  # its transpose was folded
        return Constant(weight.array.T, weight.type.with_shape((count, length)))
    return weight if offset == row * length + column else None


def _fill_panels(out: Array, weights: Array, axis: int, pieces: Sequence[tuple[int, Affine, Sequence[int]]]) -> None:
    """Each piece has its first panel along `axis`, and its offset and extents in the weights."""
    for first, offset, extents in pieces:
        panels = out[(*[slice(None)] * axis, slice(first, first + extents[axis]))]
        panels[..., : extents[-1]], panels[..., extents[-1] :] = strided_view(weights, offset, extents), 0
