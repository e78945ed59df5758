"""Loops over panels and tiles. Their sizes are fixed and their numbers vary, so the code is one size for any matrix."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyre.ir import Size, i32
from pyre.ir.sizes import at_most, ceiling, is_symbolic, typical
from pyre_stablehlo import tensors
from pyre_stablehlo.factor.matrices import zeros
from pyre_stablehlo.tensors import Tensor, pad_to, repeat, while_loop

Index = Tensor | int
Body = Callable[..., Sequence[Tensor]]

_PANEL = 16  # so that it stays in the first-level cache
_LARGE = 1024  # the size from which a wider one pays, since each panel takes a pass over the rest
_TILE = 32, 64  # the least rows and columns
_TILES = 16  # along a side, at about the most


class Panels:
    """`count` steps, `size` at a time. The last panel reaches to `end`."""

    def __init__(self, count: Size) -> None:
        self.count, self.is_single = count, not is_symbolic(count) and count <= 2 * _PANEL
        self.size: int = count if self.is_single else _PANEL * (2 if at_most(_LARGE, count) else 1)
        self.end = count if self.is_single else count + self.size if is_symbolic(count) else -count % self.size + count

    def each(self, body: Body, *state: Tensor, backward: bool = False) -> list[Tensor]:
        """`state = body(start, *state)` for each panel."""
        if self.is_single:
            return list(body(0, *state)) if self.count else list(state)
        number = ceiling(self.count, self.size)
        return repeat(number, lambda i, *now: body((number - 1 - i if backward else i) * self.size, *now), *state)

    def stop(self, start: Index) -> Index:
        """The step after a panel's last."""
        return start + self.size if self.end == self.count else tensors.minimum(start + self.size, self.count)

    def steps(self, start: Index, body: Body, *state: Tensor) -> list[Tensor]:
        """`state = body(j, *state)` for each step of one panel, which counts from 0."""
        return repeat(self.size if self.end == self.count else self.stop(start) - start, body, *state)


def tile_size(extent: Size, axis: int) -> int:
    """The rows (1) or the columns (2) of a tile."""
    least = _TILE[axis - 1]
    return least * max(typical(extent) // _TILES // least, 1) if is_symbolic(extent) or extent > least else extent


def with_room(a: Tensor, panels: Panels, axes: Sequence[int] = (1, 2)) -> Tensor:
    """`a` with zeros after it, into which the last panel and the last tiles reach."""
    if panels.is_single and all(at_most(a.shape[axis], panels.size) for axis in axes):
        return a
    room = [max(tile_size(n, axis), panels.size) if axis in axes else 0 for axis, n in enumerate(a.shape)]
    return tensors.pad(a, [(0, extra) for extra in room])


def each_tile(
    start: Index, stop: Index | Size, size: int, body: Callable[[Index, Tensor], Tensor], x: Tensor
) -> Tensor:
    """`x = body(first, x)` for each `first` in `range(start, stop, size)`."""
    if isinstance(start, int) and isinstance(stop, int) and stop <= start + size:
        return body(start, x) if start < stop else x
    first = start if isinstance(start, Tensor) else tensors.constant(x.build, start, i32)
    return while_loop(lambda at, _: at < stop, lambda at, x: [at + size, body(at, x)], first, x)[1]


def subtract_product(
    a: Tensor, left: Tensor, right: Tensor, top: Index, first: Index | None, *, upper: bool = False
) -> Tensor:
    """Subtract `left @ right` from `a`, which has room, from the row `top` and the column `first` on.

    Without `first`, a tile has all columns. With `upper`, tiles below the diagonal are left out.
    """
    (batch, m, depth), n = left.shape, right.shape[2]
    if any(isinstance(start, int) and at_most(size, start) for start, size in ((top, m), (first, n))):
        return a
    height, width = tile_size(m, 1), n if first is None else tile_size(n, 2)
    left, right = pad_to(left, [batch, a.shape[1], depth]), pad_to(right, [batch, depth, a.shape[2]])

    def strip(column: Index, a: Tensor) -> Tensor:
        factors = right.box([0, 0, column], [batch, depth, width])

        def tile(row: Index, a: Tensor) -> Tensor:
            product = left.box([0, row, 0], [batch, height, depth]) @ factors
            return a.put_box([0, row, column], a.box([0, row, column], product.shape) - product)

        return each_tile(top, tensors.minimum(column + width, m) if upper else m, height, tile, a)

    return strip(0, a) if first is None else each_tile(first, n, width, strip, a)


def product_from(left: Tensor, a: Tensor, n: Size, top: Index, first: Index) -> Tensor:
    """`left @ a` for the columns from `first` up to `n`. `a` has room, and `left` has only zeros before `top`."""
    (batch, count, m), width = left.shape, tile_size(n, 2)
    height = tile_size(m, 1) if isinstance(top, Tensor) else m
    left = left if height == m else pad_to(left, [batch, count, a.shape[1]])

    def strip(column: Index, result: Tensor) -> Tensor:
        def tile(row: Index, result: Tensor) -> Tensor:
            part = left.box([0, 0, row], [batch, count, height]) @ a.box([0, row, column], [batch, height, width])
            return result.put_box([0, 0, column], result.box([0, 0, column], part.shape) + part)

        return tile(0, result) if height == m else each_tile(top, m, height, tile, result)

    return each_tile(first, n, width, strip, zeros(left, count, a.shape[2]))[:, :, :n]
