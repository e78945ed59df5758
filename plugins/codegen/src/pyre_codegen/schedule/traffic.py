"""Finds the loads and stores that go to main memory, and hides their latency."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyre.ir import Size, Value
from pyre.ir.sizes import at_most, is_symbolic, natural, quotient, typical, zero
from pyre_codegen.analysis import DENSE_STRIDE, Analysis, if_large, typical_bytes
from pyre_codegen.buffers.arena import is_output
from pyre_codegen.kernel import Alloc, Group, Index, Load, Store, contents, size_in_bytes
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.schedule.run_prefetches import Lookahead
from pyre_codegen.schedule.ticks import in_usual_run, is_read_cold

_AHEAD = 4096  # bytes; the hardware's own prefetcher stops at the end of each page
NEAR = 2048  # bytes ahead, up to which a line goes to the first-level cache
_LATENCY = 600  # cycles of main memory, while it is busy
_LONGEST_STEP = 512  # bytes
_ROWS_AHEAD, _TILES_AHEAD = 8, 2
_BURST = 3  # a stage that takes less than one such part of a group's time
_STORES_AHEAD = 512  # bytes


@dataclass
class Traffic:
    """Accesses that prefetch so many bytes ahead, and stores that pass the caches by if a size is 1.

    What a group takes slab by slab is left to its `lookahead`.
    """

    ahead: dict[Load | Store, int] = field(default_factory=dict)
    lookahead: Lookahead = field(default_factory=lambda: Lookahead({}, ()))
    streamed: dict[Store, Size] = field(default_factory=dict)


def can_stream(store: Store, stage: Analysis) -> Size:
    """1 if its rows start on lines, and nothing of them would be left in the cache by the time they are read."""
    machine, size = stage.machine, store.value.type.dtype.itemsize
    if not machine.l2_bytes or not is_output(store.memory):
        return 0
    steps = [store.offset.constant, *(factor for factor in store.offset.terms.values() if factor != 1)]
    lined = math.prod(zero(step * size % machine.line_bytes) for step in steps)
    return lined * natural(size_in_bytes(store.memory) - 2 * machine.l2_bytes)


def expected_bytes(memory: Value) -> int:
    """An argument or a result is likelier to be in main memory than a temporary of the same symbolic size."""
    is_temporary = memory.producer(Alloc) and not is_output(memory)
    return typical_bytes(memory) if is_temporary else if_large(size_in_bytes(memory), 1 << 20)


def find_traffic(stages: Sequence[Analysis], runs: Size, *, aligned: bool) -> Traffic:
    """For one kernel, or for the stages of a group. `aligned` says that results start on a line."""
    traffic, l2_bytes = Traffic(), stages[0].machine.l2_bytes
    accesses = [(stage, access) for stage in stages for access in (*stage.inner, *stage.outer)]
    loaded = {access.memory for _, access in accesses if isinstance(access, Load)}
    stored = {access.memory for _, access in accesses if isinstance(access, Store)}
    fetcher, slabs = dict[Value, Analysis](), dict[Value, tuple[Size, Size]]()
    for stage, access in accesses:
        memory = access.memory
        if l2_bytes and isinstance(access, Load) and (distance := _short_rows_distance(access, stage)):
            traffic.ahead[access] = distance
            continue
        if not expected_bytes(memory) > l2_bytes > 0:
            continue
        slab = _slab(access, stage, runs)
        # Streaming stores that came in a burst after a long computation would wait for memory that was idle.
        steady = not slab or _BURST * stage.cycles > sum(each.cycles for each in stages)
        if isinstance(access, Store) and aligned and steady and memory not in loaded and can_stream(access, stage):
            traffic.streamed[access] = can_stream(access, stage)
        elif slab:
            slabs[memory] = slab
        elif isinstance(access, Store):
            if not stage.reduction:  # a transpose comes back to a row only after a block of others
                has_rows = stage.op.tiling and stage.op.tiling.height > DENSE_STRIDE
                traffic.ahead[access] = 2 * stage.machine.line_bytes if has_rows else _STORES_AHEAD
        elif memory not in stored:
            if access in stage.inner and (step := _row_step(access, stage)):
                # Down a few rows only, the next tile's lines in the same row come sooner.
                traffic.ahead[access] = _ROWS_AHEAD * step if stage.steps > 4 * _ROWS_AHEAD else _LONGEST_STEP
            elif access in stage.inner and (step := _tile_step(access, stage)):
                traffic.ahead[access] = _TILES_AHEAD * step
            elif (distance := _stream_distance(access, stage)) and fetcher.setdefault(memory, stage) is stage:
                traffic.ahead[access] = distance
    traffic.lookahead = Lookahead(slabs, stages)
    return traffic


def _slab(access: Load | Store, stage: Analysis, runs: Size) -> tuple[Size, Size] | None:
    """If it takes a run of bytes in each run of a group: how far those are apart, and how long."""
    by_run = access.symbols and all(symbol.producer(Index) for symbol in access.symbols)
    if runs == 1 or not access.offset.linear or not by_run:
        return None
    extents = [in_usual_run(extent, stage.op) for extent in stage.sizes]
    steps = {dim: abs(access.offset.factor(dim)) for dim in stage.dims(access)}
    span = 1 + sum(step * (extents[dim] - 1) for dim, step in steps.items())
    total, size = size_in_bytes(access.memory), span * contents(access.memory).of.dtype.itemsize
    if not at_most(span, math.prod(extents[dim] for dim in steps)) or typical(size) > stage.machine.l2_bytes // 5:
        return None
    if not is_symbolic(total, runs):
        return (total // runs, size) if total // runs <= size else None
    if apart := quotient(total, runs):
        is_nested = isinstance(group := stage.op.parent, Group) and isinstance(group.parent, Group)
        return (apart, apart) if apart == size or is_nested else None
    return (size, size) if typical(total) <= typical(size * runs) else None  # the last run is short


def _short_rows_distance(load: Load, stage: Analysis) -> int:
    """For a matrix of short rows that few vectors are multiplied by, as a cache of keys is. Each of its batches is
    too short a stream for hardware prefetchers, and other work has passed through the caches since it was last read.
    """
    if (
        not (is_read_cold(load, stage) and (row := stage.short_row(load)))
        or is_constant(load.memory)
        or len(stage.inner) < 2
    ):
        return 0
    # A tile that sums along the rows takes many at a time.
    return NEAR if stage.stride(load, len(stage.sizes) - 1) != 1 else _TILES_AHEAD * stage.lanes * row


def _row_step(load: Load, stage: Analysis) -> int:
    """The bytes from one step of the reduction to the next, if hardware prefetchers do not follow so many."""
    step = abs(stage.stride(load, len(stage.extents) - 1) or 0) * load.result.type.dtype.itemsize
    return step if step > _LONGEST_STEP and stage.reuse(load) < _ROWS_AHEAD * 2 else 0


def _tile_step(load: Load, stage: Analysis) -> int:
    """The bytes to the next tile, if it reads several rows at a time that end before hardware prefetchers catch on."""
    tiling = stage.op.tiling
    if not tiling or tiling.across is None or tiling.along != len(stage.extents) - 1 or stage.reuse(load) > 1:
        return 0
    row = typical(load.offset.factor(tiling.across)) * load.result.type.dtype.itemsize
    is_short = load.offset.linear and _LONGEST_STEP < row <= 2 * _AHEAD
    return tiling.height * row if is_short and not _is_lone_stream(load, stage) else 0


def _stream_distance(load: Load, stage: Analysis) -> int:
    """The bytes that it takes while a line is on its way; 0 if prefetches would only take the place of its loads."""
    if not _is_lone_stream(load, stage):
        return 0
    taken = stage.points * (stage.steps if load in stage.inner else 1) * load.result.type.dtype.itemsize
    distance = math.ceil(_LATENCY * taken / stage.cycles / _LONGEST_STEP) * _LONGEST_STEP
    return 0 if distance > _AHEAD and stage.machine.follows_streams else min(distance, _AHEAD)


def _is_lone_stream(load: Load, stage: Analysis) -> bool:
    """Whether it reads each element once, and is not the matrix of a product with a vector. That one is read
    in several rows at a time, which keeps the memory as busy as it can be."""
    vectors = [o for o in stage.inner if stage.reuse(o) > 1 and max(stage.dims(o), default=0) >= stage.parallel]
    return stage.reuse(load) == 1 and not (vectors and load in stage.inner)
