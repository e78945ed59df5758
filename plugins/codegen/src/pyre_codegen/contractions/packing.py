"""`kernel-pack`: copies the operands of a contraction into the order in which its tiles read them.

A constant is packed while compiling, and any other operand by a kernel of its own. A weight that several kernels
multiply by is laid out for the one with the most rows, and the others fit their tiles to that.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from pyre.ir import Builder, Module, Size, Value
from pyre.ir.sizes import is_symbolic, typical
from pyre.target import Target
from pyre_codegen.analysis import Analysis, Contraction, typical_bytes
from pyre_codegen.contractions.decoding import decode_beforehand
from pyre_codegen.contractions.dots import Staged, pair_up
from pyre_codegen.contractions.panels import look_up_in_panels, put_in_panels
from pyre_codegen.contractions.splitting import count_turns, split_in_turn, split_side_by_side
from pyre_codegen.contractions.versions import split_by_rows
from pyre_codegen.contractions.widening import widen_broadcast
from pyre_codegen.kernel import Load, Map, Reduce, Tiling
from pyre_codegen.kernel.weights import is_constant, weight_of
from pyre_codegen.machine import Machine, machine_of
from pyre_codegen.tiling.host import choose_tiling, fit_to_panels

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
    look_up_in_panels(module)


def _reducing(module: Module) -> list[Map]:
    """The kernels with a reduction that no earlier pass has laid out."""
    return [op for op in module.walk() if isinstance(op, Map) and op.reduction and not op.tiling]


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
        decode_beforehand(Analysis(part, machine), tiling)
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
            put_in_panels(load, analysis, along, panel)
            if along < analysis.parallel:
                analysis.op.tiling = Tiling(along, tiling.lanes, tiling.width, panel=panel)
        elif not is_settled and across is not None and _is_far_apart(load, analysis, along, across):
            put_in_panels(load, analysis, across, tiling.height)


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
