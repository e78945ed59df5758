"""Finds the loads and stores that go to main memory, and hides their latency."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyre.ir import Value
from pyre_codegen.arena import is_output
from pyre_codegen.kernel import Load, Store, size_in_bytes
from pyre_codegen.machine import Machine
from pyre_codegen.tiling import Analysis

_AHEAD = 4096  # bytes; the hardware's own prefetcher stops at the end of each page


@dataclass
class Traffic:
    """Loads that prefetch so many bytes ahead, and stores that pass the caches by."""

    ahead: dict[Load, int] = field(default_factory=dict)
    streamed: set[Store] = field(default_factory=set)


def leaves_the_cache(buffer: Value, machine: Machine) -> bool:
    """Whether nothing would be left of it there by the time it is read."""
    return is_output(buffer) and size_in_bytes(buffer) >= 2 * machine.l2_bytes > 0


def plan_traffic(stages: Sequence[Analysis], runs: int, *, aligned: bool) -> Traffic:
    """For one kernel, or for the stages of a group. `aligned` says that results start on a line."""
    traffic, l2_bytes = Traffic(), stages[0].machine.l2_bytes
    accesses = [(stage, access) for stage in stages for access in (*stage.inner, *stage.outer)]
    loaded = {access.memory for _, access in accesses if isinstance(access, Load)}
    fetcher: dict[Value, Analysis] = {}
    # The busiest stage that reads a tensor fetches the next run's slab of it, while the memory would be idle.
    for stage, access in sorted(accesses, key=lambda pair: -pair[0].cycles):
        memory = access.memory
        if isinstance(access, Store):
            if aligned and memory not in loaded and leaves_the_cache(memory, stage.machine):
                traffic.streamed.add(access)
        elif size_in_bytes(memory) > l2_bytes > 0 and stage.reuse(access) == 1:
            first = not any(isinstance(other, Store) and other.memory is memory for _, other in accesses)
            if first and fetcher.setdefault(memory, stage) is stage:
                traffic.ahead[access] = max(_AHEAD, size_in_bytes(memory) // runs * (runs > 1))
    return traffic
