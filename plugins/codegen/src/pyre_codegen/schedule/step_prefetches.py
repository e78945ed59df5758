"""Prefetches in the steps of a contraction, for what its next tiles take.

A core has few lines in flight, and a burst of prefetches would hold up the tile's own loads.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from pyre.ir import Affine, Size, i8
from pyre.ir.sizes import ceiling, is_symbolic, long_division, smallest, typical
from pyre_codegen.analysis import Analysis, typical_bytes
from pyre_codegen.kernel import Index, Load, Store, Tiling, contents
from pyre_codegen.kernel.indexing import linearize, substitute
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.schedule.body import Body
from pyre_codegen.schedule.emitter import Register
from pyre_codegen.schedule.places import LANE, Vector
from pyre_codegen.schedule.tile import StepHook

_MOST_LINES, _MOST_ROWS = 3, 2  # that a step asks for: of one run of memory, and runs of one window
_FURTHER = 8192  # bytes


def next_panel(analysis: Analysis, load: Load, turn: Register, turns: Size) -> StepHook:
    """Each of the `turns` tiles that use a panel fetches its share of the next one."""
    links, type = analysis.links(load), load.result.type
    width, steps = _tiling(analysis).width * links, analysis.taken(load) // links
    line, share = analysis.machine.line_bytes // type.dtype.itemsize, ceiling(width, turns)
    share, reach = (smallest(share, links * line), links * line) if is_symbolic(turns) else (share, share)

    def fetch(body: Body, vector: Vector) -> None:
        offset = body.offset(load)
        if vector.row or vector.first or load.symbols or not offset.linear or offset.terms.get(LANE) != 1:
            return
        if (step := body.runs.step) and step * typical(share) // line == (step - 1) * typical(share) // line:
            return  # an earlier step of the run has asked for the line
        # Steps of the reduction are the terms below a panel's size: they advance by `share`, not by `width`.
        parts = {atom: _whole_and_rest(f, steps * width) for atom, f in offset.terms.items() if atom != LANE}
        terms = {atom: offset.terms[atom] if whole else f * share // width for atom, (whole, f) in parts.items()}
        whole, rest = _whole_and_rest(offset.constant, steps * width)
        ahead = Affine((whole + 1) * steps * width + rest * share // width, terms)
        emitter = body.emitter
        base = emitter.address(
            vector.values[load.memory], type, emitter.compute("arith.muli", turn, emitter.index(steps * share))
        )
        address = emitter.address(base, type, body.evaluate(ahead, load, vector))
        for distance in range(0, reach, line):
            emitter.prefetch(emitter.address(address, type, distance))

    return fetch


def further_on(analysis: Analysis) -> StepHook | None:
    """A low tile reads a narrow weight once, with too much work for each line for the core to run ahead by itself."""
    tiling, line = _tiling(analysis), analysis.machine.line_bytes
    loads = [x for x in analysis.inner if is_constant(x.memory) and tiling.along in analysis.dims(x) and not x.symbols]
    is_large = sum(typical_bytes(load.memory) for load in loads) > analysis.machine.l1_bytes
    repeats = any(isinstance(op, Index) for op in analysis.op.walk())  # its steps take one word apart
    if not (tiling.panel and is_large and analysis.inner_work > 1) or repeats:
        return None

    def fetch(body: Body, vector: Vector) -> None:
        for load in loads if not vector.row else ():
            if vector.first * load.result.type.dtype.itemsize % line == 0:
                address, stride = body.locate(load, vector, load.result.type)
                if stride == 1:
                    body.emitter.prefetch(body.emitter.address(address, i8, _FURTHER))

    return fetch


def next_rows(analysis: Analysis, accesses: Sequence[Load | Store], turn: Register, turns: int) -> StepHook:
    """Each of the `turns` tiles that have the same rows fetches its share of the rows after those."""
    tiling, n, line = _tiling(analysis), analysis.parallel, analysis.machine.line_bytes

    def fetch(body: Body, vector: Vector) -> None:
        if vector.row or vector.first:
            return
        emitter, point, extents = body.emitter, list(body.place.dims), body.place.extents
        step = linearize(point[n:], analysis.extents[n:], extents)
        point[n:], point[tiling.along or 0] = [Affine()] * len(point[n:]), Affine()
        for access in accesses:
            type, size = contents(access.memory).of, rows_bytes(analysis, access)
            share = min(ceiling(size, turns * analysis.steps), _MOST_LINES * line)
            if step.constant and step.constant * share // line == (step.constant - 1) * share // line:
                continue  # an unrolled step before this one has asked for the line
            start = body.evaluate(substitute(access.offset, point, extents), access, vector)
            address = emitter.address(vector.values[access.memory], type, start)
            passed = emitter.compute("arith.muli", turn, emitter.index(analysis.steps * share))
            address = emitter.address(address, i8, passed)
            address = emitter.address(address, i8, body.evaluate(step * share + size, access, vector))
            for row, distance in product(_new_rows(analysis, access), range(0, share, line)):
                emitter.prefetch(emitter.address(address, i8, row * type.dtype.itemsize + distance))

    return fetch


def rows_bytes(analysis: Analysis, access: Load | Store) -> int:
    """Of the run of memory that it takes in a whole row of tiles; 0 if that has large gaps or an unknown size."""
    tiling, offset = _tiling(analysis), access.offset
    if tiling.across is None or not is_fixed(access, analysis) or is_symbolic(*offset.terms.values()):
        return 0
    pitch, span = offset.factor(tiling.across), 1
    for dim in sorted(analysis.dims(access), key=offset.factor):
        if dim == tiling.along or dim >= analysis.parallel:
            span += (analysis.extents[dim] - 1) * offset.factor(dim) * (0 < offset.factor(dim) <= span)
    return tiling.height * pitch * contents(access.memory).of.dtype.itemsize if 0 < pitch <= span else 0


def _new_rows(analysis: Analysis, access: Load | Store) -> list[int]:
    """The offsets of a window's rows that the window above it has not read."""
    offset, taps, above = access.offset, analysis.parallel, (_tiling(analysis).across or 0) - 1
    if access not in analysis.inner or taps + 1 >= len(analysis.extents) or above < 0 or offset.factor(taps) <= 0:
        return [0]
    count = min(max(offset.factor(above) // offset.factor(taps), 1), _MOST_ROWS)
    return [tap * offset.factor(taps) for tap in range(analysis.extents[taps])[-count:]]


def is_fixed(access: Load | Store, analysis: Analysis) -> bool:
    """Whether its offset is linear, and needs nothing that the kernel computes."""
    return access.offset.linear and set(analysis.op.captures()).issuperset(access.symbols)


def _tiling(analysis: Analysis) -> Tiling:
    assert analysis.op.tiling
    return analysis.op.tiling


def _whole_and_rest(size: Size, divisor: Size) -> tuple[Size, Size]:
    return long_division(size, divisor) if is_symbolic(divisor) else divmod(size, divisor)
