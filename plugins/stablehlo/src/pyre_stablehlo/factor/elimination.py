"""Triangular and tridiagonal systems, and the Cholesky and LU factorizations."""

from __future__ import annotations

import math

from numpy import s_

from pyre.ir.sizes import smallest
from pyre_stablehlo import tensors
from pyre_stablehlo.factor.blocks import Index, Panels, subtract_product, with_room
from pyre_stablehlo.factor.matrices import combined, divided, grid, pivot_size, zeros
from pyre_stablehlo.tensors import Tensor, arange, concatenate, flip, pad_to, repeat, take_rows, where


def solve_triangular(a: Tensor, b: Tensor, *, left: bool, lower: bool, unit: bool, transpose: str) -> Tensor:
    """Every form is a lower triangular system on the left, once transposed and reversed."""
    a, b = a.conj() if transpose == "ADJOINT" else a, b if left else b.transposed
    if (transpose != "NO_TRANSPOSE") == left:
        a, lower = a.transposed, not lower
    x = _substitute(a, b, unit) if lower else flip(_substitute(flip(a, 1, 2), flip(b, 1), unit), 1)
    return x if left else x.transposed


def _substitute(a: Tensor, b: Tensor, unit: bool) -> Tensor:
    (batch, n, count), panels = b.shape, Panels(b.shape[1])
    a, size = pad_to(a, [batch, panels.end, panels.end]), panels.size

    def panel(start: Index, x: Tensor) -> list[Tensor]:
        block, known = a.box([0, start, start], [batch, size, size]), x.box([0, start, 0], [batch, size, count])
        row, column = grid(block)
        below = where(row > column, block, 0)

        def step(j: Tensor, done: Tensor) -> list[Tensor]:
            rest = known[:, j] - combined(below[:, j], done)
            return [done.put(s_[:, j], rest if unit else rest / block[:, j, j, None])]

        (done,) = panels.steps(start, step, zeros(x, size, count))
        x = x.put_box([0, start, 0], done)
        return [subtract_product(x, a.box([0, 0, start], [batch, n, size]), done, start + size, None)]

    return panels.each(panel, with_room(b, panels, axes=[1]))[0][:, :n]


def cholesky(a: Tensor) -> Tensor:
    """The lower factors of the lower triangles. From a pivot that is not positive on, the diagonal is NaN."""
    n, panels = a.shape[1], Panels(a.shape[1])

    def panel(start: Index, columns: Tensor) -> list[Tensor]:
        def step(j: Tensor, done: Tensor) -> list[Tensor]:
            k, at = start + j, arange(n, like=a)
            column = columns[:, k, :n] - combined(done[:, :, k].conj(), done)
            pivot = column[:, k, None].real
            root = tensors.sqrt(where(pivot > 0, pivot, math.nan))
            column = where(at > k, divided(column, root), where(at == k, root.astype(a.element), 0))
            return [done.put(s_[:, j], column)]

        (done,) = panels.steps(start, step, zeros(a, panels.size, n))
        rest = start + panels.size
        return [subtract_product(columns.put_box([0, start, 0], done), done.adjoint, done, rest, rest, upper=True)]

    factor = panels.each(panel, with_room(a.transposed, panels))[0][:, :n, :n].transposed
    row, column = grid(factor)
    return where(row >= column, factor, 0)


def lu(a: Tensor) -> list[Tensor]:
    """Both factors in one matrix, and the row from 0 that each step swapped in."""
    (batch, m, n), panels = a.shape, Panels(count := smallest(*a.shape[1:]))
    size = panels.size

    def panel(start: Index, a: Tensor, pivots: Tensor) -> list[Tensor]:
        """Its rows stay where they are until its end. `places` tells where the swaps have taken each."""
        columns = a.box([0, 0, start], [batch, m, size]).transposed

        def step(j: Tensor, lower: Tensor, upper: Tensor, places: Tensor, pivots: Tensor, rows: Tensor) -> list[Tensor]:
            k, at = start + j, arange(n, like=a)
            column = columns[:, j] - combined(upper[:, :, k], lower)
            sizes = where(places >= k, pivot_size(column), -1)
            chosen = where((places >= k) & ~(sizes < sizes.max(1)[:, None]), places, m).min(1)[:, None]
            row = where(places == chosen, arange(m, like=a), 0).max(1)[:, None]
            pivot = take_rows(column[:, :, None], row)[:, 0]
            left = tensors.take_along_axis(lower, tensors.broadcast_to(row[:, None], [batch, size, 1]), 2)[:, :, 0]
            right = take_rows(a, row)[:, 0, :n] - combined(left, upper)
            places = where(places == chosen, k, where(places == k, chosen, places))
            return [
                lower.put(s_[:, j], where(places > k, column / where(pivot == 0, 1, pivot), 0)),
                upper.put(s_[:, j], where(at == k, pivot, right)),
                places,
                pivots.put(s_[:, k, None], chosen),
                rows.put(s_[:, j, None], row),
            ]

        places = tensors.broadcast_to(arange(m, like=a), [batch, m])
        state = zeros(a, size, m), zeros(a, size, n), places, pivots, zeros(pivots, size)
        lower, upper, places, pivots, rows = panels.steps(start, step, *state)
        a = a.put_box([0, 0, start], where(arange(m, like=a) >= start, lower, columns).transposed)
        top = where(arange(n, like=a) >= arange(size, like=a)[:, None] + start, upper, take_rows(a, rows)[:, :, :n])
        displaced, a = a.box([0, start, 0], [batch, size, a.shape[2]]), a.put_box([0, start, 0], top)
        if m != size:
            places = pad_to(places, [batch, a.shape[1]]).box([0, start], [batch, size])
            at = arange(batch, like=a)[:, None], where(places < panels.stop(start), -1, places)
            a = tensors.scatter(a, at, [0, 1], displaced)
        lower = a.box([0, 0, start], [batch, m, size])
        return [subtract_product(a, lower, upper, start + size, start + size), pivots]

    packed, pivots = panels.each(panel, with_room(a, panels), tensors.constant(a.build, 0, "i4", [batch, count]))
    return [packed[:, :m, :n], pivots]


def solve_tridiagonal(below: Tensor, middle: Tensor, above: Tensor, b: Tensor) -> list[Tensor]:
    """The solutions, by elimination with partial pivoting, and the pivots.

    A row is held as its three entries from the diagonal on, followed by its right-hand sides.
    """
    batch, n, count = b.shape
    above = where(arange(n, like=b) < n - 1, above, 0)
    rows = concatenate([tensors.stack([below, middle, above], 2), b], 2)

    def advanced(row: Tensor) -> Tensor:
        return concatenate([tensors.pad_to(row[:, 1:3], [batch, 3]), row[:, 3:]], 1)

    def eliminate(k: Tensor, upper: Tensor, current: Tensor) -> list[Tensor]:
        following = rows[:, k + 1]
        swap = pivot_size(following[:, :1]) > pivot_size(current[:, :1])
        top, other = where(swap, following, current), where(swap, current, following)
        return [
            upper.put(s_[:, k], top),
            advanced(other - top * (other[:, :1] / where(top[:, :1] == 0, 1, top[:, :1]))),
        ]

    upper, last = repeat(n - 1, eliminate, rows, advanced(rows[:, 0]))
    upper = upper.put(s_[:, n - 1], last)

    def substitute(i: Tensor, x: Tensor) -> list[Tensor]:
        k = n - 1 - i
        row = upper[:, k]
        return [x.put(s_[:, k], (row[:, 3:] - row[:, 1:2] * x[:, k + 1] - row[:, 2:3] * x[:, k + 2]) / row[:, :1])]

    (x,) = repeat(n, substitute, tensors.constant(b.build, 0, b.element, [batch, n + 2, count]))
    return [x[:, :n], upper[:, :, 0]]
