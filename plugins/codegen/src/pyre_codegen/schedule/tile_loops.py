"""The loops over a kernel's tiles: the tasks that threads share, and what each tile prefetches."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from pyre.ir import Affine, Size, Value
from pyre.ir.sizes import at_most, is_symbolic, typical
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Load, Map
from pyre_codegen.machine import Machine
from pyre_codegen.schedule.body import Body
from pyre_codegen.schedule.edges import Edges, below
from pyre_codegen.schedule.emitter import Emitter, Register, Registers
from pyre_codegen.schedule.places import Place, Vector
from pyre_codegen.schedule.step_prefetches import further_on, is_fixed, next_panel, next_rows
from pyre_codegen.schedule.tile import Tile
from pyre_codegen.schedule.tile_order import Axis, Loop, Order
from pyre_codegen.schedule.traffic import Traffic

WORTH_THREADS = 8000  # cycles; handing work to the pool and waiting for it takes about a tenth of that
_ENOUGH_TASKS = 64


class Nest:
    def __init__(self, op: Map, machine: Machine, *, threads: bool) -> None:
        self._analysis = analysis = Analysis(op, machine)
        assert op.tiling
        self._tiling, self._sizes = op.tiling, op.tiling.sizes(len(op.extents))
        self._order = Order(analysis, op.tiling)
        self._loops = self._order.loops
        self._shared = 0  # how many of the loops make up the tasks
        worth = threads and (analysis.cycles > WORTH_THREADS or is_symbolic(*analysis.sizes))
        while worth and typical(self.tasks) < _ENOUGH_TASKS and self._loops[self._shared :]:
            if self._shared and self._is_along_rows(self._loops[self._shared]):
                break
            self._shared += 1

    @property
    def tasks(self) -> Size:
        return math.prod(loop.steps for loop in self._loops[: self._shared])

    def _is_along_rows(self, loop: Loop) -> bool:
        """Whether its steps are too light to be tasks, whose numbers would take a division by a symbolic size."""
        return is_symbolic(self.tasks) and loop is self._loops[-1] and not self._analysis.reduction

    def emit(
        self,
        emitter: Emitter,
        values: Mapping[Value, Register],
        traffic: Traffic,
        tasks: tuple[Register, Register] | None,
    ) -> None:
        """Emit the loops for a range of tasks, or for the only one."""

        def nest(indices: list[Register], values: Mapping[Value, Register]) -> Registers:
            if len(indices) == len(self._loops):
                self._leaf(Tile(emitter, self._analysis, self._tiling, values, traffic), indices)
            else:
                known = (
                    self._with_row_values(emitter, values, indices) if len(indices) + 1 == len(self._loops) else values
                )
                stop = emitter.index(self._loops[len(indices)].steps)
                emitter.loop(emitter.index(0), stop, (), lambda i, _: nest([*indices, i], known))
            return ()

        if tasks and self._shared:
            counts = [loop.steps for loop in self._loops[: self._shared]]
            emitter.loop(*tasks, (), lambda task, _: nest(_digits(emitter, task, counts), values))
        else:
            nest([], values)

    def _with_row_values(
        self, emitter: Emitter, values: Mapping[Value, Register], indices: list[Register]
    ) -> Mapping[Value, Register]:
        """Load what a row shares before the loop along it. LLVM does not know that the loop leaves it alone."""
        analysis, along, known = self._analysis, self._tiling.along, Vector(dict(values))
        axes = [loop.axis for loop in self._loops]
        if self._tiling.across is not None or axes[-1] != (along,) or len(set(axes)) < len(axes):
            return values
        place = Place((Affine(),) * len(analysis.extents))
        for loop, i in zip(self._loops, indices):
            place = place.counting(loop.axis[0], i, loop.steps, loop.scale)
        loads = [op for op in analysis.outer if isinstance(op, Load) and op.parent is analysis.op]
        shared = [op for op in loads if along not in analysis.dims(op) and all(s in values for s in op.symbols)]
        Body(emitter, place).run(shared, [known])
        return known.values

    def _leaf(self, tile: Tile, indices: list[Register]) -> None:
        emitter, positions, reach = tile.emitter, dict[Axis, Register](), dict[Axis, Size]()
        for loop, i in zip(self._loops, indices):
            i = i if loop.scale == 1 else emitter.compute("arith.muli", i, emitter.index(loop.scale))
            positions[loop.axis] = (
                emitter.compute("arith.addi", positions[loop.axis], i) if loop.axis in positions else i
            )
            reach[loop.axis] = reach.get(loop.axis, 0) + (loop.steps - 1) * loop.scale
        tile.each_low_step = further_on(self._analysis)
        if self._order.panel and self._loops and self._tiling.across in self._loops[-1].axis:
            tile.each_step = next_panel(self._analysis, self._order.panel, indices[-1], self._loops[-1].steps)
            tile.early = [
                a for a in self._order.far() if is_fixed(a, self._analysis) and a not in tile.traffic.streamed
            ]
        elif rows := [access for access in self._order.rows if access not in tile.traffic.streamed]:
            columns = (self._tiling.along or 0,)
            turn = positions.get(columns) or emitter.index(0)
            tile.each_step = next_rows(self._analysis, rows, turn, self._order.tiles(columns))

        def run() -> Registers:
            at: dict[int, Register] = {}
            for axis, position in positions.items():
                at |= dict(zip(axis, _digits(emitter, position, [self._order.counts[dim] for dim in axis])))
            return Edges(tile, self._sizes, at).emit(Place((Affine(),) * len(self._analysis.extents)))

        for axis, position in positions.items():
            if not at_most(reach[axis] + 1, self._order.tiles(axis)):  # the last block is not full
                run = _guarded(emitter, position, self._order.tiles(axis), run)
        run()


def _guarded(emitter: Emitter, value: Register, limit: Size, run: Callable[[], Registers]) -> Callable[[], Registers]:
    return lambda: emitter.branch(below(emitter, value, limit), run, tuple)


def _digits(emitter: Emitter, number: Register, counts: list[Size]) -> list[Register]:
    digits = []
    for count in reversed(counts[1:]):
        digits.append(emitter.compute("arith.remui", number, emitter.index(count)))
        number = emitter.compute("arith.divui", number, emitter.index(count))
    return [number, *reversed(digits)]
