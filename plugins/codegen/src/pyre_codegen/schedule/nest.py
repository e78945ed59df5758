"""The loops over a kernel's tiles: their order, their blocking for the caches, and the tasks that threads share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pyre.ir import Affine, Size, Value
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest, natural, typical
from pyre_codegen.analysis import Analysis, typical_bytes
from pyre_codegen.contractions.products import moving_loads
from pyre_codegen.derived import is_constant
from pyre_codegen.kernel import Load, Map, Store
from pyre_codegen.machine import Machine
from pyre_codegen.schedule.body import Body, Place, Vector
from pyre_codegen.schedule.edges import Edges, below
from pyre_codegen.schedule.emitter import Emitter, Register, Registers
from pyre_codegen.schedule.streams import is_fixed, next_panel, next_rows, rows_bytes
from pyre_codegen.schedule.tile import Tile
from pyre_codegen.schedule.traffic import Traffic, can_stream, expected_bytes

WORTH_THREADS = 8000  # cycles; handing work to the pool and waiting for it takes about a tenth of that
_ENOUGH_TASKS = 64
_CYCLES_PER_BYTE = 0.3  # that a tile waits for lines which nothing has asked for
_NEGLIGIBLE = 0.02  # of a kernel's time
_FOLLOWED_CHANNELS = 32
_COPIED_ROWS = 12
_SHORT_PIECE = 128  # elements
_SHORT_REDUCTION = 128  # steps
_FEW_TILES, _MANY_TILES = 24, 40
_TRANSPOSED = 32  # tiles along the loads' rows, before the stores go on along theirs

Axis = tuple[int, ...]  # dimensions whose tiles are counted as one sequence


class _Loop(NamedTuple):
    """Takes `steps` of `scale` tiles each along an axis."""

    axis: Axis
    steps: Size
    scale: Size = 1


class Nest:
    def __init__(self, op: Map, machine: Machine, *, threads: bool) -> None:
        self._analysis = analysis = Analysis(op, machine)
        assert op.tiling
        self._tiling, self._sizes = op.tiling, op.tiling.sizes(len(op.extents))
        self._counts = [largest(ceiling(extent, size), 0) for extent, size in zip(op.extents, self._sizes)]
        self._steps = math.prod(analysis.sizes[analysis.parallel :])
        self._panel: Load | None = None
        self._rows: list[Load | Store] = []  # whose next rows a tile fetches
        self._loops = [loop for loop in self._order() if not at_most(loop.steps, 1)]
        self._shared = 0  # how many of the loops make up the tasks
        worth = threads and (analysis.cycles > WORTH_THREADS or is_symbolic(*analysis.sizes))
        while worth and typical(self.tasks) < _ENOUGH_TASKS and self._loops[self._shared :]:
            if self._shared and self._is_along_rows(self._loops[self._shared]):
                break
            self._shared += 1

    @property
    def tasks(self) -> Size:
        return math.prod(loop.steps for loop in self._loops[: self._shared])

    def _is_along_rows(self, loop: _Loop) -> bool:
        """Whether its steps are too light to be tasks, whose numbers would take a division by a symbolic size."""
        return is_symbolic(self.tasks) and loop is self._loops[-1] and not self._analysis.reduction

    def _tiles(self, axis: Axis) -> Size:
        return math.prod(self._counts[dim] for dim in axis)

    def _blocked(self, axis: Axis, most: Size) -> tuple[_Loop, _Loop]:
        """Equal blocks of at most `most` tiles, and the tiles in one."""
        tiles = self._tiles(axis)
        blocks = 1 if most == tiles else ceiling(tiles, largest(most, 1))
        size = largest(ceiling(tiles, largest(blocks, 1)), 1)
        return _Loop(axis, blocks if is_symbolic(tiles) else ceiling(tiles, size), size), _Loop(axis, size)

    def _order(self) -> list[_Loop]:
        analysis, along, across = self._analysis, self._tiling.along, self._tiling.across
        plain = [_Loop((dim,), count) for dim, count in enumerate(self._counts)]
        if along is None or along >= analysis.parallel:
            return plain
        if across is None:
            return plain if analysis.reduction or along != analysis.parallel - 1 else self._copy_order(plain)
        if not analysis.reduction:
            # Streaming stores go anywhere at no cost, so the loads can then follow their rows to the end.
            streams = math.prod(can_stream(s, analysis) for s in analysis.outer if isinstance(s, Store))
            blocks, within = self._blocked((across,), _TRANSPOSED + streams * (self._counts[across] - _TRANSPOSED))
            return [*(loop for loop in plain if loop.axis[0] not in (across, along)), blocks, plain[along], within]
        loads = sorted(moving_loads(analysis.reduction), key=lambda load: -typical_bytes(load.memory))
        wide = [load for load in loads if along in analysis.dims(load)]
        tall = [load for load in loads if load not in wide]
        if tall and wide and not any(across in analysis.dims(load) for load in wide):
            return self._contraction_order(tall[0], wide[0])  # the others are scales and the like
        # Such as a window over each channel. The hardware follows tiles that skip no more than a line.
        if across + 1 == along == analysis.parallel - 1 and analysis.extents[along] > _FOLLOWED_CHANNELS:
            self._fetch_rows(*(load for load in analysis.inner if across in analysis.dims(load)))
        return plain

    def _copy_order(self, plain: list[_Loop]) -> list[_Loop]:
        """Where short pieces are taken down the columns of a large matrix, follow a few of its rows instead."""
        analysis, along = self._analysis, len(plain) - 1
        for load in analysis.outer if along >= 2 else ():
            if isinstance(load, Load) and expected_bytes(load.memory) > analysis.machine.l2_bytes // 2:
                steps = [analysis.stride(load, dim) for dim in range(along + 1)]
                piece = analysis.extents[along]
                if steps[along] == 1 and piece <= _SHORT_PIECE and piece in steps[: along - 1]:
                    row, (blocks, within) = plain[steps.index(piece)], self._blocked((along - 1,), _COPIED_ROWS)
                    return [*(loop for loop in plain[:-2] if loop is not row), blocks, row, within, plain[-1]]
        return plain

    def _contraction_order(self, tall: Load, wide: Load) -> list[_Loop]:
        """A block of `tall`'s rows stays in the second-level cache while the panels of `wide` pass."""
        analysis, machine = self._analysis, self._analysis.machine
        dims = range(analysis.parallel)
        rows = tuple(dim for dim in dims if dim not in analysis.dims(wide))
        columns = tuple(dim for dim in dims if dim not in analysis.dims(tall) and dim not in rows)
        batch = [_Loop((dim,), self._counts[dim]) for dim in dims if dim not in rows + columns]
        batches = math.prod(loop.steps for loop in batch)
        row_tiles = typical(self._tiles(rows))
        tile_bytes = min(
            typical(self._bytes(tall, self._tiling.height)),
            typical_bytes(tall.memory) // max(typical(batches) * row_tiles, 1) + 1,
        )
        panel_bytes = max(typical(self._bytes(wide, self._tiling.width)), 1)
        if self._goes_by_rows(tall, wide, rows, columns):
            if columns == (self._tiling.along,):
                self._fetch_rows(tall)
            return [*batch, _Loop(rows, self._tiles(rows)), _Loop(columns, self._tiles(columns))]
        if is_symbolic(*analysis.sizes[analysis.parallel :], self._tiles(columns)):
            return [*batch, *self._blocks_of_any_size(rows, columns, tall, wide)]
        large = any(isinstance(a, Store) and typical_bytes(a.memory) > machine.l2_bytes for a in analysis.outer)
        if large and analysis.steps <= _SHORT_REDUCTION and not is_constant(wide.memory):
            # Storing takes as long as multiplying, and is quicker along the rows.
            blocks, within = self._blocked(columns, machine.l2_bytes // 4 // panel_bytes)
            return [*batch, blocks, _Loop(rows, self._tiles(rows)), within]
        room = max(machine.l2_bytes * 3 // 4 - 2 * panel_bytes, machine.l2_bytes // 3)
        blocks, within = self._blocked(rows, max(room // tile_bytes, 4))
        if self._tiling.panel:
            self._panel = wide
        return [*batch, blocks, _Loop(columns, self._tiles(columns)), within]

    def _goes_by_rows(self, tall: Load, wide: Load, rows: Axis, columns: Axis) -> bool:
        """Where all panels stay in the cache, either order waits for what it cannot prefetch: panels, or rows."""
        analysis, cache = self._analysis, self._analysis.machine.l2_bytes
        panels = self._bytes(wide, self._tiling.width) * self._tiles(columns)
        if not at_most(panels, cache // 3):
            return False
        is_cached = not is_constant(wide.memory) and typical_bytes(wide.memory) < cache
        far = sum(typical_bytes(access.memory) for access in self._far(tall) if analysis.is_static)
        return is_cached or far > 2 * typical(panels) or at_most(_MANY_TILES, self._tiles(rows))

    def _far(self, *operands: Load) -> list[Load | Store]:
        """The accesses that go through the rows of a tensor which the cache does not hold, one for each tensor."""
        analysis = self._analysis
        moving = [*operands, *(access for access in analysis.outer if analysis.reuse(access) == 1)]
        far = {a.memory: a for a in moving if expected_bytes(a.memory) > analysis.machine.l2_bytes // 3}
        return [*far.values()]

    def _fetch_rows(self, *operands: Load) -> None:
        """Let the tiles prefetch the next rows of each tensor that they would wait for."""
        analysis, tiling, along = self._analysis, self._tiling, self._tiling.along or 0
        if not is_symbolic(self._steps, self._counts[along]):
            cycles = analysis.steps * tiling.height * analysis.extents[along] / (tiling.lanes or 1)
            waits = {access: rows_bytes(analysis, access) * _CYCLES_PER_BYTE for access in self._far(*operands)}
            self._rows = [access for access, wait in waits.items() if wait > _NEGLIGIBLE * cycles]

    def _bytes(self, load: Load, count: int) -> Size:
        """Of so many rows or columns of an operand."""
        return self._analysis.taken(load) * count * load.result.type.dtype.itemsize

    def _blocks_of_any_size(self, rows: Axis, columns: Axis, tall: Load, wide: Load) -> list[_Loop]:
        """The run chooses: a block of one tile's rows if all panels stay in the cache, and otherwise a large one."""
        if at_most(self._tiles(rows), _FEW_TILES):
            return [_Loop(columns, self._tiles(columns)), _Loop(rows, self._tiles(rows))]
        cache, panel = self._analysis.machine.l2_bytes, self._bytes(wide, self._tiling.width)
        room = largest(cache * 3 // 4 - 2 * panel, cache // 3)
        # Rows too long for that cache do better in the next one than to fetch all panels again every few tiles.
        most = largest(room // largest(self._bytes(tall, self._tiling.height), 1), _FEW_TILES)
        self._panel = wide if self._tiling.panel else None
        blocks, within = self._blocked(rows, natural(panel * self._tiles(columns) - cache // 4 - 1) * most)
        return [blocks, _Loop(columns, self._tiles(columns)), within]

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
        if self._panel and self._loops and self._tiling.across in self._loops[-1].axis:
            tile.each_step = next_panel(self._analysis, self._panel, indices[-1], self._loops[-1].steps)
            tile.early = [a for a in self._far() if is_fixed(a, self._analysis) and a not in tile.traffic.streamed]
        elif rows := [access for access in self._rows if access not in tile.traffic.streamed]:
            columns = (self._tiling.along or 0,)
            turn = positions.get(columns) or emitter.index(0)
            tile.each_step = next_rows(self._analysis, rows, turn, self._tiles(columns))

        def run() -> Registers:
            at: dict[int, Register] = {}
            for axis, position in positions.items():
                at |= dict(zip(axis, _digits(emitter, position, [self._counts[dim] for dim in axis])))
            return Edges(tile, self._sizes, at).emit(Place((Affine(),) * len(self._analysis.extents)))

        for axis, position in positions.items():
            if not at_most(reach[axis] + 1, self._tiles(axis)):  # the last block is not full
                run = _guarded(emitter, position, self._tiles(axis), run)
        run()


def _guarded(emitter: Emitter, value: Register, limit: Size, run: Callable[[], Registers]) -> Callable[[], Registers]:
    return lambda: emitter.branch(below(emitter, value, limit), run, tuple)


def _digits(emitter: Emitter, number: Register, counts: list[Size]) -> list[Register]:
    digits = []
    for count in reversed(counts[1:]):
        digits.append(emitter.compute("arith.remui", number, emitter.index(count)))
        number = emitter.compute("arith.divui", number, emitter.index(count))
    return [number, *reversed(digits)]
