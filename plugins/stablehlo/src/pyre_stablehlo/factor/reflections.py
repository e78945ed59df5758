"""Householder's reflections `1 - tau v v^H`: the QR factorization, and the reductions to two or three diagonals.

Their vectors are kept as rows. Some of them in turn take `c` to `c - vectors^T (weights c)`, which is two products.
"""

from __future__ import annotations

from typing import NamedTuple

from numpy import s_

from pyre.ir import Size
from pyre.ir.sizes import at_most, smallest
from pyre_stablehlo.factor.blocks import Index, Panels, product_from, subtract_product, with_room
from pyre_stablehlo.factor.matrices import (
    applied,
    combined,
    divided,
    grid,
    pivot_size,
    scaled,
    squared_size,
    unit_for,
    zeros,
)
from pyre_stablehlo.tensors import Tensor, arange, concatenate, flip, pad_to, repeat, where


class Reflections(NamedTuple):
    """Q is their product, from the first to the last."""

    vectors: Tensor
    taus: Tensor

    @staticmethod
    def unpacked(packed: Tensor, taus: Tensor) -> Reflections:
        """Those that `qr` stored."""
        columns = packed.box([0, 0, 0], [*packed.shape[:2], taus.shape[1]]).transposed
        k, at = grid(columns)
        return Reflections(where(at == k, 1, where(at > k, columns, 0)), taus)

    def apply(self, c: Tensor, *, adjoint: bool = False, is_upper: bool = False) -> Tensor:
        """Q c or Q^H c. With `is_upper`, c has only zeros below its diagonal."""
        (batch, m, n), panels = c.shape, Panels(self.taus.shape[1])
        all_vectors, all_taus = pad_to(self.vectors, [batch, panels.end, m]), pad_to(self.taus, [batch, panels.end])

        def panel(start: Index, c: Tensor) -> list[Tensor]:
            vectors = all_vectors.box([0, start, 0], [batch, panels.size, m])
            taus = all_taus.box([0, start], [batch, panels.size])
            vectors, taus = (vectors, taus.conj()) if adjoint else (flip(vectors, 1), flip(taus, 1))
            overlaps = vectors.conj() @ vectors.transposed

            def step(j: Tensor, weights: Tensor) -> list[Tensor]:
                return [weights.put(s_[:, j], _weight(vectors[:, j], taus[:, j, None], overlaps[:, j], weights))]

            (weights,) = repeat(panels.size, step, zeros(c, panels.size, m))
            return [_reflect(c, vectors, weights, n, start, start if is_upper else 0)]

        return panels.each(panel, with_room(c, panels), backward=not adjoint)[0][:, :m, :n]


def _weight(vector: Tensor, tau: Tensor, overlaps: Tensor, earlier: Tensor) -> Tensor:
    return (vector.conj() - combined(overlaps, earlier)) * tau


def _reflect(c: Tensor, vectors: Tensor, weights: Tensor, n: Size, top: Index, first: Index) -> Tensor:
    """Reflect the columns from `first` up to `n`. The vectors start with `top` zeros."""
    if isinstance(first, int) and at_most(n, first):
        return c
    return subtract_product(c, vectors.transposed, product_from(weights, c, n, top, first), top, first)


def _reflection(x: Tensor, k: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """LAPACK's v and tau, whose adjoint leaves of `x[k:]` only a real first element; and that element."""
    at, first = arange(x.shape[1], like=x), x[:, k, None]
    tail = where(at > k, pivot_size(x), 0).max(1)[:, None]
    unit, needless = unit_for(tail.maximum(pivot_size(first))), (tail == 0) & (first.imag == 0)
    x, alpha = where(at >= k, scaled(x, 1 / unit), 0), scaled(first, 1 / unit)
    beta = squared_size(x).sum(1)[:, None].sqrt().copysign(-alpha.real)
    gap = beta.astype(x.element) - alpha
    vector = where(at == k, 1, x * where(needless, 0, -1 / gap))
    return vector, where(needless, 0, divided(gap, beta)), where(needless, first.real, beta * unit)


def qr(a: Tensor) -> list[Tensor]:
    """R with the vectors below it, and their factors, in LAPACK's convention."""
    (batch, m, n), panels = a.shape, Panels(count := smallest(*a.shape[1:]))

    def panel(start: Index, a: Tensor, taus: Tensor) -> list[Tensor]:
        def step(j: Tensor, columns: Tensor, vectors: Tensor, weights: Tensor, taus: Tensor) -> list[Tensor]:
            k, at = start + j, arange(m, like=a)
            column = columns[:, j] - combined(applied(weights, columns[:, j]), vectors)
            vector, tau, beta = _reflection(column, k)
            weight = _weight(vector, tau.conj(), applied(vectors, vector.conj()), weights)
            return [
                columns.put(s_[:, j], where(at > k, vector, where(at == k, beta.astype(a.element), column))),
                vectors.put(s_[:, j], vector),
                weights.put(s_[:, j], weight),
                taus.put(s_[:, k, None], tau),
            ]

        columns, none = a.box([0, 0, start], [batch, m, panels.size]).transposed, zeros(a, panels.size, m)
        columns, vectors, weights, taus = panels.steps(start, step, columns, none, none, taus)
        a = a.put_box([0, 0, start], columns.transposed)
        return [_reflect(a, vectors, weights, n, start, panels.stop(start)), taus]

    packed, taus = panels.each(panel, with_room(a, panels), zeros(a, count))
    return [packed[:, :m, :n], taus]


def tridiagonalize(a: Tensor) -> tuple[Tensor, Tensor, Reflections]:
    """The real diagonal of Q^H a Q, the elements beside it with a zero after them, and Q. `a` is Hermitian."""
    (batch, n, _), panels = a.shape, Panels(a.shape[1])

    def panel(start: Index, a: Tensor, vectors: Tensor, *rest: Tensor) -> list[Tensor]:
        """A step takes `v w^H + w v^H` from the matrix. `pairs` has the panel's v and w, until its end does that."""

        def step(j: Tensor, pairs: Tensor, taus: Tensor, diagonal: Tensor, beside: Tensor) -> list[Tensor]:
            k, rows = start + j, pairs.reshape([batch, 2 * panels.size, n])
            column = a[:, k, :n].conj() - combined(_partners(rows[:, :, k]).conj(), rows)
            v, tau, beta = _reflection(where(arange(n, like=a) > k, column, 0), k + 1)
            image = product_from(v.conj()[:, None], a, n, start, start)[:, 0].conj() - combined(
                _partners(applied(rows.conj(), v)), rows
            )
            image = where(arange(n, like=a) > k, image * tau, 0)
            w = image - v * (tau * (image.conj() * v).sum(1)[:, None] * 0.5)
            return [
                pairs.put(s_[:, 0, j], v).put(s_[:, 1, j], w),
                taus.put(s_[:, k, None], tau),
                diagonal.put(s_[:, k], column[:, k].real),
                beside.put(s_[:, k, None], beta),
            ]

        pairs, *found = panels.steps(start, step, zeros(a, 2, panels.size, n), *rest)
        rows, done = pairs.reshape([batch, 2 * panels.size, n]), start + panels.size
        a = subtract_product(a, rows.transposed, _partners(rows).conj(), done, done)
        return [a, vectors.put_box([0, start, 0], pairs[:, 0]), *found]

    state = with_room(a, panels), zeros(a, panels.end, n), zeros(a, n), zeros(a.real, n), zeros(a.real, n)
    _, vectors, taus, diagonal, beside = panels.each(panel, *state)
    return diagonal, beside, Reflections(vectors[:, :n], taus)


def _partners(x: Tensor) -> Tensor:
    """With the halves of its second dimension swapped."""
    batch, count, *others = x.shape
    return flip(x.reshape([batch, 2, count // 2, *others]), 1).reshape(x.shape)


def bidiagonalize(a: Tensor) -> tuple[Tensor, Tensor, Reflections, Reflections]:
    """The real diagonal of Q^H a P, the elements above it with a zero after them, Q and P. `a` is not wide."""
    (batch, m, n), panels = a.shape, Panels(a.shape[2])
    size = panels.size

    def panel(start: Index, a: Tensor, us: Tensor, vs: Tensor, numbers: Tensor) -> list[Tensor]:
        """The matrix stands for `a - left^T right` until the panel's end."""
        columns = a.box([0, 0, start], [batch, m, size]).transposed

        def step(j: Tensor, left: Tensor, right: Tensor, numbers: Tensor) -> list[Tensor]:
            k, at = start + j, arange(n, like=a)
            u, first, diagonal = _reflection(columns[:, j] - combined(right[:, :, k], left), k)
            y = product_from(u.conj()[:, None], a, n, start, start)[:, 0] - combined(applied(left, u.conj()), right)
            left, right = left.put(s_[:, j], u), right.put(s_[:, j], where(at > k, y * first.conj(), 0))
            row = a[:, k, :n] - combined(left[:, :, k], right)
            v, second, above = _reflection(where(at > k, row.conj(), 0), k + 1)
            x = applied(a[:, :m, :n], v) - combined(applied(right, v), left)
            found = concatenate([first, second, diagonal.astype(a.element), above.astype(a.element)], 1)
            return [
                left.put(s_[:, size + j], where(arange(m, like=a) > k, x * second, 0)),
                right.put(s_[:, size + j], v.conj()),
                numbers.put(s_[:, :, k], found),
            ]

        left, right, numbers = panels.steps(start, step, zeros(a, 2 * size, m), zeros(a, 2 * size, n), numbers)
        us, vs = us.put_box([0, start, 0], left[:, :size]), vs.put_box([0, start, 0], right[:, size:].conj())
        return [subtract_product(a, left.transposed, right, start + size, start + size), us, vs, numbers]

    state = with_room(a, panels), zeros(a, panels.end, m), zeros(a, panels.end, n), zeros(a, 4, n)
    _, us, vs, numbers = panels.each(panel, *state)
    q, p = Reflections(us[:, :n], numbers[:, 0]), Reflections(vs[:, :n], numbers[:, 1])
    return numbers[:, 2].real, numbers[:, 3].real, q, p
