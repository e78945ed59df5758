"""Finds the loads and stores that go to main memory, and hides their latency."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyre.ir import Value
from pyre_codegen.buffers.arena import is_output
from pyre_codegen.kernel import Load, Store, contents, size_in_bytes
from pyre_codegen.tiling import Analysis

_AHEAD = 4096  # bytes; the hardware's own prefetcher stops at the end of each page
_LONGEST_STEP = 512  # bytes
_ROWS_AHEAD = 8
_STORES_AHEAD = 512  # bytes


@dataclass
class Traffic:
    """Accesses that prefetch so many bytes ahead, and stores that pass the caches by.

    A load also prefetches its own offset in the buffer that it has `alongside`, for a later stage to store to.
    """

    ahead: dict[Load | Store, int] = field(default_factory=dict)
    alongside: dict[Load | Store, Value] = field(default_factory=dict)
    streamed: set[Store] = field(default_factory=set)


def can_stream(store: Store, stage: Analysis) -> bool:
    """Whether its rows start on lines, and nothing of them would be left in the cache by the time they are read."""
    machine, size = stage.machine, store.value.type.dtype.itemsize
    steps = [store.offset.constant, *(factor for factor in store.offset.terms.values() if factor != 1)]
    large = is_output(store.memory) and size_in_bytes(store.memory) >= 2 * machine.l2_bytes > 0
    return large and all(step * size % machine.line_bytes == 0 for step in steps)


def plan_traffic(stages: Sequence[Analysis], runs: int, *, aligned: bool) -> Traffic:
    """For one kernel, or for the stages of a group. `aligned` says that results start on a line."""
    traffic, l2_bytes = Traffic(), stages[0].machine.l2_bytes
    accesses = [(stage, access) for stage in stages for access in (*stage.inner, *stage.outer)]
    loaded = {access.memory for _, access in accesses if isinstance(access, Load)}
    stored = {access.memory for _, access in accesses if isinstance(access, Store)}
    fetcher: dict[Value, Analysis] = {}
    # The busiest stage that reads a tensor fetches the next run's slab of it, while the memory would be idle.
    for stage, access in sorted(accesses, key=lambda pair: -pair[0].cycles):
        memory = access.memory
        if isinstance(access, Store) and aligned and memory not in loaded and can_stream(access, stage):
            traffic.streamed.add(access)
        elif isinstance(access, Store):
            if size_in_bytes(memory) > l2_bytes > 0 and not stage.reduction:
                traffic.ahead[access] = _STORES_AHEAD
        elif size_in_bytes(memory) > l2_bytes > 0 and memory not in stored:
            if access in stage.inner and (step := _row_step(access, stage)):
                traffic.ahead[access] = _ROWS_AHEAD * step
            elif _is_lone_stream(access, stage) and fetcher.setdefault(memory, stage) is stage:
                traffic.ahead[access] = max(_AHEAD, size_in_bytes(memory) // runs * (runs > 1))
    _prefetch_results(traffic, stages)
    return traffic


def _prefetch_results(traffic: Traffic, stages: Sequence[Analysis]) -> None:
    """Stores that come in a burst after a long computation would wait for memory that was idle during it."""
    busiest, last = max(stages, key=lambda stage: stage.cycles), stages[-1]
    loads = [load for load in busiest.outer if isinstance(load, Load) and load in traffic.ahead]
    if loads and busiest.cycles > 2 * last.cycles:
        for store in last.outer:
            if isinstance(store, Store) and contents(store.memory) is contents(loads[0].memory):
                traffic.alongside[loads[0]] = store.memory
                traffic.streamed.discard(store)
                traffic.ahead.pop(store, None)


def _row_step(load: Load, stage: Analysis) -> int:
    """The bytes from one step of the reduction to the next, if hardware prefetchers do not follow so many."""
    step = abs(stage.stride(load, len(stage.extents) - 1) or 0) * load.result.type.dtype.itemsize
    return step if step > _LONGEST_STEP and stage.reuse(load) < _ROWS_AHEAD * 2 else 0


def _is_lone_stream(load: Load, stage: Analysis) -> bool:
    """Whether it reads each element once, and is not the matrix of a product with a vector. That one is read
    in several rows at a time, which keeps the memory as busy as it can be."""
    vectors = [o for o in stage.inner if stage.reuse(o) > 1 and max(stage.dims(o), default=0) >= stage.parallel]
    return stage.reuse(load) == 1 and not (vectors and load in stage.inner)
