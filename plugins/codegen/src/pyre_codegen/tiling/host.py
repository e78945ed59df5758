"""Chooses how a kernel uses a host's vectors and registers, from a model of its cycles."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from pyre.ir import Op
from pyre.ir.sizes import is_symbolic
from pyre_codegen.analysis import DENSE_STRIDE, Analysis, decoded_factor, is_work
from pyre_codegen.kernel import Load, Store, Tiling, contents
from pyre_codegen.kernel.weights import is_constant

_GATHER, _SCATTER = 0.7, 1.5  # cycles for each lane
_TRANSPOSING = 12  # cycles for each vector of a packed copy
_L2_BYTES_PER_CYCLE = 20
_TILE_OPS = 160  # the most that unrolling may put into one loop
_LONG_CHAIN = 12  # ops
_STREAMS = 4  # panels that a tile may read side by side


def fit_to_panels(analysis: Analysis, along: int, panel: int) -> Tiling:
    """The best tile for an operand that is packed for another kernel. With few rows, it spans several panels."""
    if along >= analysis.parallel:
        return _along_reduction(analysis, along)
    lanes, length = analysis.lanes, math.ceil(analysis.room(along) / analysis.lanes)
    least = min(math.lcm(panel, lanes) // lanes, length)
    return register_tile(analysis, along, range(least, max(least, min(length, _STREAMS * least)) + 1, least))


def choose_tiling(analysis: Analysis, packing: Collection[Load] = ()) -> Tiling:
    """Assume that each load in `packing` is packed if it can be."""
    along = _vector_dim(analysis, packing) if analysis.lanes else None
    if along is not None and along >= analysis.parallel:
        return _along_reduction(analysis, along)
    if analysis.reduction:
        in_squares = any(
            load not in packing or not analysis.packable(load, along or 0) for load in analysis.crosswise(along)
        )
        return _crosswise_tile(analysis, along) if in_squares else register_tile(analysis, along)
    if along is None:
        return Tiling()
    lanes, last = analysis.lanes, analysis.parallel - 1
    if _interleaves(analysis, along):
        return Tiling(along, lanes, lanes, last, analysis.extents[last])
    across = _transposed_dim(analysis, along)
    if across is not None:
        return Tiling(along, lanes, _transposed_width(analysis, across), across, lanes)
    # Several vectors at a time. Four hide the latency of a long chain of ops, and more would spill its constants.
    most = analysis.machine.registers // 8 if analysis.outer_work < _LONG_CHAIN else 4
    live = 2 * sum(isinstance(access, Store) for access in analysis.outer) or 1
    vectors = max(1, min(most, 2 * _TILE_OPS // (analysis.outer_work + 1), analysis.machine.registers // live))
    return Tiling(along, lanes, lanes << vectors.bit_length() - 1)  # a power of two divides most rows


def _vector_dim(analysis: Analysis, packing: Collection[Load]) -> int | None:
    """The dimension along which vectors take the fewest cycles for each point, or None if scalars do."""
    lanes, reduction, ports = analysis.lanes, analysis.reduction, analysis.machine.ports

    def access_cycles(access: Load | Store, dim: int | None) -> float:
        step = 0 if dim is None else analysis.stride(access, dim)
        if isinstance(access, Store):
            return 1 if dim is None or step in (0, 1) else 2 if _interleaves(analysis, dim) else _SCATTER * lanes
        # A tile along a parallel dimension shares the loads of both operands, and another those of one at best.
        shared = access in analysis.inner and analysis.reuse(access) > 2 and dim is not None
        plain = (0.05 if dim is not None and dim < analysis.parallel else 0.25) if shared else 1 / ports
        if step in (0, 1):
            return plain
        if access in packing and dim is not None and analysis.packable(access, dim):
            plain *= 1 if dim < analysis.parallel else 2
            if is_constant(access.memory):
                return plain + (len(access.memory.uses) > 1) / analysis.reuse(access)  # a second copy of the weights
            return plain + _TRANSPOSING / analysis.reuse(access)
        if access in analysis.crosswise(dim):
            return plain + math.log2(lanes) / min(analysis.reuse(access), analysis.machine.registers // 4)
        return abs(step) + 0.5 if step is not None and abs(step) <= DENSE_STRIDE else _GATHER * lanes

    def cycles(dim: int | None) -> float:
        sideways = dim is not None and dim >= analysis.parallel
        inner = analysis.inner_work / ports + sum(access_cycles(load, dim) for load in analysis.inner)
        outer = analysis.outer_work / ports + sum(access_cycles(a, None if sideways else dim) for a in analysis.outer)
        if dim is None:
            return analysis.steps * inner + outer
        share = math.ceil(analysis.room(dim) / lanes) / analysis.room(dim)
        if sideways:
            return share * analysis.steps * inner + outer + math.log2(lanes) * (1 + analysis.inner_work / 4)
        return share * (analysis.steps * inner + outer)

    long = [dim for dim in reversed(range(analysis.parallel)) if analysis.room(dim) > 1]
    candidates: list[int | None] = [*long, None]
    if reduction and reduction.combiners and reduction.extents:
        candidates.append(len(analysis.extents) - 1)
    return min(candidates, key=cycles)


def _interleaves(analysis: Analysis, along: int) -> bool:
    """Whether a short last dimension lies between the lanes, so that a tile with all of it stores a dense run."""
    last, stores = analysis.parallel - 1, [access for access in analysis.outer if isinstance(access, Store)]
    dense = all((analysis.stride(s, along), analysis.stride(s, last)) == (analysis.extents[last], 1) for s in stores)
    short = not is_symbolic(analysis.sizes[last]) and analysis.extents[last] <= DENSE_STRIDE
    return dense and along != last and short and not analysis.reduction


def _transposed_dim(analysis: Analysis, along: int) -> int | None:
    """The dimension in which a load is contiguous, if it is not `along` and tiles can be transposed."""
    for load in analysis.outer:
        if isinstance(load, Load) and analysis.stride(load, along) not in (0, 1, None):
            for dim in range(analysis.parallel):
                if analysis.stride(load, dim) == 1 and min(analysis.room(dim), analysis.room(along)) > DENSE_STRIDE:
                    return dim if analysis.lanes <= 16 and analysis.outer_work * analysis.lanes <= _TILE_OPS else None
    return None


def _transposed_width(analysis: Analysis, across: int) -> int:
    """A tile stores whole lines if it can: its rows may compete for one set, so half of one would be fetched twice."""
    store = next(access for access in analysis.outer if isinstance(access, Store))
    line = max(analysis.machine.line_bytes // store.value.type.dtype.itemsize, analysis.lanes)
    pitch = store.offset.factor(across)
    fits = line <= max(2 * analysis.lanes, analysis.machine.registers // 2) and analysis.outer_work * line <= _TILE_OPS
    return line if fits and (is_symbolic(pitch) or pitch % line == 0) else analysis.lanes


def _along_reduction(analysis: Analysis, along: int) -> Tiling:
    """Several accumulators hide the latency; taking them from several rows also shares a load."""
    lanes, across = analysis.lanes, analysis.parallel - 1
    room = max(1, min(analysis.machine.registers // 4, _TILE_OPS // (2 * analysis.inner_work + 1)))
    if across >= 0 and any(across not in analysis.dims(load) for load in analysis.inner):
        rows = min(room, analysis.room(across))
        return Tiling(along, lanes, lanes * max(1, min(room // rows, analysis.extents[along] // lanes)), across, rows)
    return Tiling(along, lanes, lanes * min(room, 8 if analysis.extents[along] >= 32 * lanes else 4))


def _crosswise_tile(analysis: Analysis, along: int | None) -> Tiling:
    """A square takes half of the registers, and all the rows that fit the others share it."""
    dims = analysis.dims(analysis.crosswise(along)[0])
    across = max((dim for dim in range(analysis.parallel) if dim not in dims), key=analysis.room)
    rows = analysis.room(across)
    height = math.ceil(rows / math.ceil(rows / max(analysis.machine.registers // 4, 1)))
    return Tiling(along, analysis.lanes, analysis.lanes, across, height)


class _Step(NamedTuple):
    """How many of a reduction's loads or ops a tile needs for each vector of a row, for each row, and for both."""

    wide: int
    tall: int
    both: int

    @staticmethod
    def of(ops: Sequence[Op], analysis: Analysis, along: int, across: int | None) -> _Step:
        uses = [(along in dims, across in dims) for dims in map(analysis.dims, ops)]
        return _Step(*map(uses.count, ((True, False), (False, True), (True, True))))

    def needed(self, height: int, vectors: int) -> int:
        return self.wide * vectors + self.tall * height + self.both * height * vectors


def register_tile(analysis: Analysis, along: int | None, widths: Sequence[int] = ()) -> Tiling:
    """The tile of accumulators that takes the fewest cycles, edges included. `widths` limits its vectors in a row."""
    assert analysis.reduction
    machine, lanes = analysis.machine, analysis.lanes or 1
    if along is None:
        if analysis.lanes or not analysis.parallel:
            return Tiling()
        along, lanes = analysis.parallel - 1, 1
    length, totals = analysis.room(along), len(analysis.reduction.results)
    # A weight's decoding would ask for a tile of one vector, which is bound by its loads once the weight is decoded.
    least = 2 if length > lanes > 1 and decoded_factor(analysis.op) else 1
    widths = widths or range(least, min(math.ceil(length / lanes), 8) + 1)
    rates = _Rates(machine.vector_bytes, machine.ports, machine.latency)
    work = [op for op in analysis.reduction.walk() if is_work(op)]
    has_runs = bool(analysis.runs(along))  # which stay in registers for several steps
    options: list[tuple[float, int, int | None, int]] = []
    others: list[int | None] = [dim for dim in reversed(range(analysis.parallel)) if dim != along]
    for across in others or [None]:
        loads, ops = (_Step.of(each, analysis, along, across) for each in (analysis.inner, work))
        rows = 1 if across is None else analysis.room(across)
        for vectors in widths:
            for height in range(1, min(rows, _tallest(analysis, across)) + 1):
                operands = loads.wide * vectors, max(loads.tall * height, 1)
                kept = (sum(operands) if has_runs else min(operands)) + 1 + max(ops.both > 1, analysis.adds_apart)
                if analysis.chained > 1:  # the totals change once in a chain, and may wait on the stack
                    kept = 2 * vectors + 2 + analysis.adds_apart
                # Totals that each have a load of their own share little, and unrolled steps keep those loads.
                room = machine.registers // (2 if loads.both else 1)
                fits = height * vectors * totals + kept <= room and ops.needed(height, vectors) <= _TILE_OPS
                if not fits and (height > 1 or vectors > widths[0]):
                    break
                total = sum(
                    m * n * _step_cycles(loads, ops, h, math.ceil(w / lanes), rates)
                    for m, h in _pieces(rows, height)
                    for n, w in _pieces(length, vectors * lanes)
                )
                options.append((total / rows, vectors, across, height))
    _, vectors, across, height = min(options, key=lambda option: option[0])
    return Tiling(along, analysis.lanes, vectors * lanes, across, height)


class _Rates(NamedTuple):
    """What the time of a step depends on, as a key that is quicker to look up than a machine."""

    vector_bytes: int
    ports: int
    latency: int


@cache
def _step_cycles(loads: _Step, ops: _Step, height: int, vectors: int, rates: _Rates) -> float:
    count = loads.needed(height, vectors)
    streaming = (count - loads.tall * height) * rates.vector_bytes / _L2_BYTES_PER_CYCLE
    issuing = max(ops.needed(height, vectors), count) / rates.ports
    return max(issuing, streaming, rates.latency) + 0.05 * count + 0.2


def _pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """How many tiles there are of each size."""
    return [(count, each) for count, each in ((extent // size, size), (1, extent % size)) if count and each]


def _tallest(analysis: Analysis, across: int | None) -> int:
    """Rows that are whole pages apart compete for one set of the first-level cache.

    Those whose distance is symbolic may be, and each takes a register for its address.
    """
    for load in analysis.inner:
        step = analysis.stride(load, across) if across is not None else 0
        varies = across is not None and is_symbolic(load.offset.factor(across))
        if varies or (step and step * contents(load.memory).of.dtype.itemsize % 4096 == 0):
            return 8
    return analysis.machine.registers // 2
