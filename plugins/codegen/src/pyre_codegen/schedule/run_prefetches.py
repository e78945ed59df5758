"""Lets each run of a group prefetch the next one's slabs, at a steady rate through all its stages.

A core has few lines in flight, so memory must be kept busy also while the stages that do not use it compute.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyre.ir import Size, Value, i8
from pyre.ir.sizes import ceiling, largest, typical
from pyre_codegen.analysis import Analysis, if_large
from pyre_codegen.schedule.emitter import POINTER, Emitter, Register
from pyre_codegen.schedule.ticks import ticks_per_point, ticks_per_run

_LIKELY = 256  # the symbolic size that the number of prefetches is chosen for
_BURST = 8  # lines that may be asked for at once


class Lookahead:
    """`slabs` has the tensors to fetch, each with the bytes from one run's part to the next's, and how far it is
    fetched ahead of its use.
    """

    def __init__(self, slabs: Mapping[Value, tuple[Size, Size]], stages: Sequence[Analysis]) -> None:
        self._slabs, self._ticks = slabs, sum(map(ticks_per_run, stages if slabs else ()))
        self.cursors = {memory: Value(POINTER) for memory in slabs}  # each points to the address to fetch next

    def start(self, emitter: Emitter, run: Register, values: dict[Value, Register]) -> None:
        """Begin a run, and add the cursors to its `values`."""
        for memory, cursor in self.cursors.items():
            passed = emitter.compute("arith.muli", run, emitter.index(self._slabs[memory][0]))
            slab, values[cursor] = emitter.address(values[memory], i8, passed), emitter.stack(8)
            emitter.store(values[cursor], emitter.address(slab, i8, self._slabs[memory][1]))

    def is_burst(self, stage: Analysis, points: int) -> bool:
        return (
            sum(if_large(self._share(memory, stage, points), _LIKELY) for memory in self._slabs)
            > _BURST * stage.machine.line_bytes
        )

    def advance(self, emitter: Emitter, values: Mapping[Value, Register], stage: Analysis, points: int) -> None:
        """Fetch what is due during so many points of a stage and its reduction."""
        line = stage.machine.line_bytes
        for memory, cursor in self.cursors.items():
            address, share = emitter.load(values[cursor], POINTER), self._share(memory, stage, points)
            soon = typical(self._slabs[memory][1]) <= stage.machine.l1_bytes
            for distance in range(0, min(if_large(share, _LIKELY), _BURST * line), line):
                emitter.prefetch(emitter.address(address, i8, distance), soon=soon)
            emitter.store(values[cursor], emitter.address(address, i8, share))

    def _share(self, memory: Value, stage: Analysis, points: int) -> Size:
        return ceiling(self._slabs[memory][0] * ticks_per_point(stage) * points, largest(self._ticks, 1))
