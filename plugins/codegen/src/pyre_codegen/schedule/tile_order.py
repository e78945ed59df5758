"""The order of a kernel's tiles, and their blocks for the caches."""

from __future__ import annotations

import math
from typing import NamedTuple

from pyre.ir import Size
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest, natural, typical
from pyre_codegen.analysis import Analysis, moving_loads, typical_bytes
from pyre_codegen.kernel import Load, Store, Tiling
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.schedule.step_prefetches import rows_bytes
from pyre_codegen.schedule.traffic import can_stream, expected_bytes

_CYCLES_PER_BYTE = 0.3  # that a tile waits for lines which nothing has asked for
_NEGLIGIBLE = 0.02  # of a kernel's time
_FOLLOWED_CHANNELS = 32
_COPIED_ROWS = 12
_SHORT_PIECE = 128  # elements
_SHORT_REDUCTION = 128  # steps
_FEW_TILES, _MANY_TILES = 24, 40
_TRANSPOSED = 32  # tiles along the loads' rows, before the stores go on along theirs

Axis = tuple[int, ...]  # dimensions whose tiles are counted as one sequence


class Loop(NamedTuple):
    """Takes `steps` of `scale` tiles each along an axis."""

    axis: Axis
    steps: Size
    scale: Size = 1


class Order:
    """`loops` go over the tiles, of which there are `counts` along each dimension.

    A tile prefetches the next `panel` of an operand, or else the next `rows` of some tensors.
    """

    def __init__(self, analysis: Analysis, tiling: Tiling) -> None:
        self._analysis, self._tiling, self._steps = analysis, tiling, math.prod(analysis.sizes[analysis.parallel :])
        sizes = tiling.sizes(analysis.parallel)
        self.counts = [largest(ceiling(extent, size), 0) for extent, size in zip(analysis.sizes, sizes)]
        self.panel: Load | None = None
        self.rows: list[Load | Store] = []
        self.loops = [loop for loop in self._order() if not at_most(loop.steps, 1)]

    def tiles(self, axis: Axis) -> Size:
        return math.prod(self.counts[dim] for dim in axis)

    def _blocked(self, axis: Axis, most: Size) -> tuple[Loop, Loop]:
        """Equal blocks of at most `most` tiles, and the tiles in one."""
        tiles = self.tiles(axis)
        blocks = 1 if most == tiles else ceiling(tiles, largest(most, 1))
        size = largest(ceiling(tiles, largest(blocks, 1)), 1)
        return Loop(axis, blocks if is_symbolic(tiles) else ceiling(tiles, size), size), Loop(axis, size)

    def _order(self) -> list[Loop]:
        analysis, along, across = self._analysis, self._tiling.along, self._tiling.across
        plain = [Loop((dim,), count) for dim, count in enumerate(self.counts)]
        if along is None or along >= analysis.parallel:
            return plain
        if across is None:
            return plain if analysis.reduction or along != analysis.parallel - 1 else self._copy_order(plain)
        if not analysis.reduction:
            # Streaming stores go anywhere at no cost, so the loads can then follow their rows to the end.
            streams = math.prod(can_stream(s, analysis) for s in analysis.outer if isinstance(s, Store))
            blocks, within = self._blocked((across,), _TRANSPOSED + streams * (self.counts[across] - _TRANSPOSED))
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

    def _copy_order(self, plain: list[Loop]) -> list[Loop]:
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

    def _contraction_order(self, tall: Load, wide: Load) -> list[Loop]:
        """A block of `tall`'s rows stays in the second-level cache while the panels of `wide` pass."""
        analysis, machine = self._analysis, self._analysis.machine
        dims = range(analysis.parallel)
        rows = tuple(dim for dim in dims if dim not in analysis.dims(wide))
        columns = tuple(dim for dim in dims if dim not in analysis.dims(tall) and dim not in rows)
        batch = [Loop((dim,), self.counts[dim]) for dim in dims if dim not in rows + columns]
        batches = math.prod(loop.steps for loop in batch)
        row_tiles = typical(self.tiles(rows))
        tile_bytes = min(
            typical(self._bytes(tall, self._tiling.height)),
            typical_bytes(tall.memory) // max(typical(batches) * row_tiles, 1) + 1,
        )
        panel_bytes = max(typical(self._bytes(wide, self._tiling.width)), 1)
        if self._goes_by_rows(tall, wide, rows, columns):
            if columns == (self._tiling.along,):
                self._fetch_rows(tall)
            return [*batch, Loop(rows, self.tiles(rows)), Loop(columns, self.tiles(columns))]
        if is_symbolic(*analysis.sizes[analysis.parallel :], self.tiles(columns)):
            return [*batch, *self._blocks_of_any_size(rows, columns, tall, wide)]
        large = any(isinstance(a, Store) and typical_bytes(a.memory) > machine.l2_bytes for a in analysis.outer)
        if large and analysis.steps <= _SHORT_REDUCTION and not is_constant(wide.memory):
            # Storing takes as long as multiplying, and is quicker along the rows.
            blocks, within = self._blocked(columns, machine.l2_bytes // 4 // panel_bytes)
            return [*batch, blocks, Loop(rows, self.tiles(rows)), within]
        room = max(machine.l2_bytes * 3 // 4 - 2 * panel_bytes, machine.l2_bytes // 3)
        blocks, within = self._blocked(rows, max(room // tile_bytes, 4))
        if self._tiling.panel:
            self.panel = wide
        return [*batch, blocks, Loop(columns, self.tiles(columns)), within]

    def _goes_by_rows(self, tall: Load, wide: Load, rows: Axis, columns: Axis) -> bool:
        """Where all panels stay in the cache, either order waits for what it cannot prefetch: panels, or rows."""
        analysis, cache = self._analysis, self._analysis.machine.l2_bytes
        panels = self._bytes(wide, self._tiling.width) * self.tiles(columns)
        if not at_most(panels, cache // 3):
            return False
        is_cached = not is_constant(wide.memory) and typical_bytes(wide.memory) < cache
        far = sum(typical_bytes(access.memory) for access in self.far(tall) if analysis.is_static)
        return is_cached or far > 2 * typical(panels) or at_most(_MANY_TILES, self.tiles(rows))

    def far(self, *operands: Load) -> list[Load | Store]:
        """The accesses that go through the rows of a tensor which the cache does not hold, one for each tensor."""
        analysis = self._analysis
        moving = [*operands, *(access for access in analysis.outer if analysis.reuse(access) == 1)]
        far = {a.memory: a for a in moving if expected_bytes(a.memory) > analysis.machine.l2_bytes // 3}
        return [*far.values()]

    def _fetch_rows(self, *operands: Load) -> None:
        """Let the tiles prefetch the next rows of each tensor that they would wait for."""
        analysis, tiling, along = self._analysis, self._tiling, self._tiling.along or 0
        if not is_symbolic(self._steps, self.counts[along]):
            cycles = analysis.steps * tiling.height * analysis.extents[along] / (tiling.lanes or 1)
            waits = {access: rows_bytes(analysis, access) * _CYCLES_PER_BYTE for access in self.far(*operands)}
            self.rows = [access for access, wait in waits.items() if wait > _NEGLIGIBLE * cycles]

    def _bytes(self, load: Load, count: int) -> Size:
        """Of so many rows or columns of an operand."""
        return self._analysis.taken(load) * count * load.result.type.dtype.itemsize

    def _blocks_of_any_size(self, rows: Axis, columns: Axis, tall: Load, wide: Load) -> list[Loop]:
        """The run chooses: a block of one tile's rows if all panels stay in the cache, and otherwise a large one."""
        if at_most(self.tiles(rows), _FEW_TILES):
            return [Loop(columns, self.tiles(columns)), Loop(rows, self.tiles(rows))]
        cache, panel = self._analysis.machine.l2_bytes, self._bytes(wide, self._tiling.width)
        room = largest(cache * 3 // 4 - 2 * panel, cache // 3)
        # Rows too long for that cache do better in the next one than to fetch all panels again every few tiles.
        most = largest(room // largest(self._bytes(tall, self._tiling.height), 1), _FEW_TILES)
        self.panel = wide if self._tiling.panel else None
        blocks, within = self._blocked(rows, natural(panel * self.tiles(columns) - cache // 4 - 1) * most)
        return [blocks, Loop(columns, self.tiles(columns)), within]
