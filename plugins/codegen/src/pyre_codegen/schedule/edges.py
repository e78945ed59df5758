"""Chooses between a whole tile and the smaller ones at the end of each dimension.

What a static extent leaves over has one tile of just that size. What a symbolic one leaves over takes a short ladder
of sizes, and a mask on its last vector.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pyre.ir import Size, i1
from pyre.ir.sizes import ceiling, is_symbolic, largest, natural, zero
from pyre_codegen.kernel.indexing import stride
from pyre_codegen.schedule.emitter import Emitter, Mask, Register, Registers
from pyre_codegen.schedule.places import Place
from pyre_codegen.schedule.tile import Tile, mask_of_turn

_MOST_HEIGHTS = 8  # up to it, a contraction has a tile for each number of rows; two would read a panel twice

Next = Callable[
    [Place, int | Register, Mask | None], Registers
]  # goes on with a place, a size and a mask for one dimension


class Edges:
    """For each dimension, `sizes` has a whole tile's steps, and `at` the tile's number if there are several."""

    def __init__(self, tile: Tile, sizes: Sequence[int], at: Mapping[int, Register]) -> None:
        self._tile, self._sizes, self._at = tile, sizes, at
        self._emitter, self._tiling, self._analysis = tile.emitter, tile.tiling, tile.analysis

    def emit(self, place: Place, chosen: Sequence[int | Register] = (), mask: Mask | None = None) -> Registers:
        dim, emitter = len(chosen), self._emitter
        if dim == len(self._sizes):
            found = dict[int | None, Any](enumerate(chosen))
            self._tile.emit(place, found.get(self._tiling.across, 1), found.get(self._tiling.along, 1), mask)
            return ()
        size = self._sizes[dim]
        count, rest = divmod(self._analysis.sizes[dim], size)

        def then(at: Place, steps: int | Register, masked: Mask | None) -> Registers:
            return self.emit(at, [*chosen, steps], masked or mask)

        if is_symbolic(rest) and dim in self._at and self._has_each_height(dim):
            return self._even_rows(place, dim, then)

        def whole() -> Registers:
            counted = dim in self._at and count != 1
            return then(place.counting(dim, self._at[dim], count, size) if counted else place, size, None)

        def last() -> Registers:
            end = place.moved(dim, count * size)
            if not is_symbolic(rest):
                return then(end, rest, None)
            has_lanes = dim == self._tiling.along and self._tiling.lanes
            return (self._last_vectors if has_lanes else self._last_rows)(end, dim, rest, then)

        if count and rest:
            return emitter.branch(below(emitter, self._at.get(dim) or emitter.index(0), count), whole, last)
        return whole() if count else last()

    def _last_vectors(self, place: Place, dim: int, rest: Size, then: Next) -> Registers:
        emitter, lanes = self._emitter, self._tiling.lanes
        most, needed = ceiling(self._sizes[dim], lanes), ceiling(rest, lanes)
        if self._analysis.reduction and self._tiling.across is not None:  # its vectors share their rows' loads
            for vectors in range(1, most + 1):
                mask = emitter.mask(emitter.index(rest - (vectors - 1) * lanes), lanes)
                emitter.when(zero(needed - vectors), partial(then, place, vectors * lanes, mask))
            return ()

        def turn(i: Register, _: Registers) -> Registers:
            return then(place.counting(dim, i, most, lanes), lanes, mask_of_turn(emitter, rest, i, lanes))

        return emitter.loop(emitter.index(0), emitter.index(1 if most == 1 else needed), (), turn)

    def _has_each_height(self, dim: int) -> bool:
        analysis, others = self._analysis, [n % size for n, size in zip(self._analysis.sizes, self._sizes)]
        if dim != self._tiling.across or not analysis.reduction or self._sizes[dim] > _MOST_HEIGHTS:
            return False
        in_panels = any(stride(load.offset, dim) is None for load in analysis.inner)
        return not in_panels and not is_symbolic(*others[:dim], *others[dim + 1 :])

    def _even_rows(self, place: Place, dim: int, then: Next) -> Registers:
        """The tiles share the rows evenly, since one with very few would wait for its loads."""
        emitter, size, extent, tile = self._emitter, self._sizes[dim], self._analysis.sizes[dim], self._at[dim]
        least, taller = divmod(extent, largest(ceiling(extent, size), 1))
        start = emitter.compute("arith.muli", tile, emitter.index(least))
        start = emitter.compute("arith.addi", start, emitter.compute("arith.minui", tile, emitter.index(taller)))
        height = emitter.compute("arith.select", below(emitter, tile, taller), *map(emitter.index, (least + 1, least)))
        return then(place.counting(dim, start, extent), height, None)

    def _last_rows(self, place: Place, dim: int, rest: Size, then: Next) -> Registers:
        emitter, size = self._emitter, self._sizes[dim]
        for rows in (1 << bit for bit in reversed(range((size - 1).bit_length()))):
            left = rest % (2 * rows)
            start = place.counting(dim, emitter.index(rest - left), size - rows + 1)
            emitter.when(natural(left - rows), partial(then, start, rows, None))
        return ()


def below(emitter: Emitter, value: Register, limit: Size) -> Register:
    return emitter.compute("arith.cmpi", value, emitter.index(limit), type=i1, predicate="ult")
