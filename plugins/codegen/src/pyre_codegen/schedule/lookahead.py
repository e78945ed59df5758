"""Lets each run of a group prefetch the next one's slabs, at a steady rate through all its stages.

A core has few lines in flight, so memory must be kept busy also while the stages that do not use it compute.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from pyre.ir import Value, i8
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import size_in_bytes
from pyre_codegen.schedule.emitter import POINTER, Emitter, Register

_BURST = 8  # lines that may be asked for at once


class Lookahead:
    """`slabs` has the tensors to fetch, each with the bytes that it is fetched ahead of its use."""

    def __init__(self, slabs: Mapping[Value, int], stages: Sequence[Analysis], runs: int) -> None:
        self._slabs, self._runs, self._cycles = slabs, runs, sum(stage.cycles for stage in stages)
        self.cursors = {memory: Value(POINTER) for memory in slabs}  # each points to the address to fetch next

    def start(self, emitter: Emitter, run: Register, values: dict[Value, Register]) -> None:
        """Begin a run, and add the cursors to its `values`."""
        for memory, cursor in self.cursors.items():
            passed = emitter.compute("arith.muli", run, emitter.index(size_in_bytes(memory) // self._runs))
            slab, values[cursor] = emitter.address(values[memory], i8, passed), emitter.stack(8)
            emitter.store(values[cursor], emitter.address(slab, i8, self._slabs[memory]))

    def is_burst(self, stage: Analysis, points: int) -> bool:
        return sum(self._share(memory, stage, points) for memory in self._slabs) > _BURST * stage.machine.line_bytes

    def advance(self, emitter: Emitter, values: Mapping[Value, Register], stage: Analysis, points: int) -> None:
        """Fetch what is due during so many points of a stage and its reduction."""
        line = stage.machine.line_bytes
        for memory, cursor in self.cursors.items():
            address, share = emitter.load(values[cursor], POINTER), self._share(memory, stage, points)
            for distance in range(0, min(share, _BURST * line), line):
                emitter.prefetch(emitter.address(address, i8, distance), soon=True)
            emitter.store(values[cursor], emitter.address(address, i8, share))

    def _share(self, memory: Value, stage: Analysis, points: int) -> int:
        cycles = stage.cycles * points / (stage.points * stage.steps)
        return math.ceil(size_in_bytes(memory) / self._runs * cycles / self._cycles)
