"""Triangular systems and the Cholesky, LU and QR factorizations, on stacks of matrices of the shape (batch, m, n).

A loop handles one row or column of every matrix at a time; masks stand in for the shrinking part that is left.
A large problem is first halved a few times, which turns most of its work into matrix products.
"""

from __future__ import annotations

import math

from numpy import s_

from pyre.ir import Builder, Patterns, Value, i32
from pyre.ir.sizes import is_symbolic, smallest, typical
from pyre_stablehlo import tensors
from pyre_stablehlo.ops.linear_algebra import Cholesky, TriangularSolve
from pyre_stablehlo.tensors import Tensor, arange, concatenate, full_like, repeat, take_rows, where

patterns = Patterns()

_SMALL = 64  # the size up to which a loop alone is as fast
_HALVINGS = 3  # each doubles the code


@patterns(Cholesky)
def decompose_cholesky(op: Cholesky, build: Builder) -> Value:
    given = Tensor(build, op.a)
    a = stacked(given, given.ndim - 2)
    factor = cholesky(a if op.lower else a.adjoint)
    failed = first_failure(~(diagonal(factor).real > 0))[:, None, None] > 0
    factor = where(failed, math.nan, factor if op.lower else factor.adjoint)
    return factor.reshape(given.shape).astype(given.element).value


@patterns(TriangularSolve)
def decompose_solve(op: TriangularSolve, build: Builder) -> Value:
    a, b = tensors.wrap(build, op.operands)
    matrices = (stacked(x, x.ndim - 2) for x in (a, b))
    x = solve_triangular(*matrices, left=op.left, lower=op.lower, unit=op.unit, transpose=op.transpose)
    return x.reshape(b.shape).astype(b.element).value


def stacked(x: Tensor, batch_rank: int) -> Tensor:
    """`x` with one batch dimension, and in at least single precision."""
    x = x.reshape([math.prod(x.shape[:batch_rank]), *x.shape[batch_rank:]])
    return x.widened()


def grid(a: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the column of each element, shaped to broadcast."""
    return arange(a.shape[-2], like=a)[:, None], arange(a.shape[-1], like=a)


def identity(like: Tensor, rows: int, columns: int) -> Tensor:
    ones = tensors.constant(like.build, 1, like.element, [like.shape[0], rows, columns])
    row, column = grid(ones)
    return where(row == column, ones, 0)


def diagonal(a: Tensor, offset: int = 0) -> Tensor:
    batch, m, n = a.shape
    if is_symbolic(m, n):
        at = arange(smallest(m, n - offset), like=a)
        return tensors.gather(a, [at, at + offset], [1, 2], 1)
    return a.reshape([batch, m * n])[:, offset :: n + 1][:, : min(m, n - offset)]


def first_failure(flags: Tensor) -> Tensor:
    """The position from 1 of the first flag that is set in each row, or 0."""
    size = flags.shape[-1]
    from_end = where(flags, size - arange(size, like=flags), 0).max(-1, initial=0)
    return where(from_end == 0, from_end, size + 1 - from_end)


def squared_size(x: Tensor) -> Tensor:
    return x.real * x.real + x.imag * x.imag if x.type.is_complex else x * x


def scaled(x: Tensor, factor: Tensor) -> Tensor:
    """The product with real factors."""
    return tensors.make_complex(x.real * factor, x.imag * factor) if x.type.is_complex else x * factor


def divided(x: Tensor, divisor: Tensor) -> Tensor:
    """The quotient by real divisors."""
    return tensors.make_complex(x.real / divisor, x.imag / divisor) if x.type.is_complex else x / divisor


def pivot_size(x: Tensor) -> Tensor:
    """The size by which LAPACK chooses pivots."""
    return abs(x.real) + abs(x.imag) if x.type.is_complex else abs(x)


def norm(x: Tensor) -> Tensor:
    """The length of each row, without overflow on the way."""
    largest = pivot_size(x).max(-1, initial=0)
    unit = where(largest == 0, 1, largest)
    return tensors.sqrt(squared_size(divided(x, unit[..., None])).sum(-1)) * unit


def solve_triangular(a: Tensor, b: Tensor, *, left: bool, lower: bool, unit: bool, transpose: str) -> Tensor:
    """Every form is a lower triangular system on the left, once transposed and reversed."""
    a, b = a.conj() if transpose == "ADJOINT" else a, b if left else b.transposed
    if (transpose != "NO_TRANSPOSE") == left:
        a, lower = a.transposed, not lower
    x = (
        _substitute(a, b, unit)
        if lower
        else tensors.flip(_substitute(tensors.flip(a, 1, 2), tensors.flip(b, 1), unit), 1)
    )
    return x if left else x.transposed


def _substitute(a: Tensor, b: Tensor, unit: bool, halvings: int = _HALVINGS) -> Tensor:
    n = a.shape[-1]
    if typical(n) > _SMALL and halvings:
        half = n // 2
        top = _substitute(a[:, :half, :half], b[:, :half], unit, halvings - 1)
        rest = b[:, half:] - a[:, half:, :half] @ top
        return concatenate([top, _substitute(a[:, half:, half:], rest, unit, halvings - 1)], 1)

    def step(k: Tensor, x: Tensor) -> list[Tensor]:
        row = b[:, k, None] - where(arange(n, like=a) < k, a[:, k, None], 0) @ x
        return [x.put(s_[:, k, None], row if unit else row / a[:, k, k, None, None])]

    return repeat(n, step, full_like(b, 0))[0]


def cholesky(a: Tensor, halvings: int = _HALVINGS) -> Tensor:
    """The lower factors of the lower triangles. From a pivot that is not positive on, the diagonal is NaN."""
    n = a.shape[-1]
    if typical(n) > _SMALL and halvings:
        half = n // 2
        first = cholesky(a[:, :half, :half], halvings - 1)
        beside = _substitute(first, a[:, half:, :half].adjoint, False, halvings - 1)
        second = cholesky(a[:, half:, half:] - beside.adjoint @ beside, halvings - 1)
        return concatenate([tensors.pad_to(first, [a.shape[0], half, n]), concatenate([beside.adjoint, second], 2)], 1)
    columns = a.transposed  # so that the loop reads and writes contiguous rows

    def step(k: Tensor, done: Tensor) -> list[Tensor]:
        column, at = columns[:, k] - (done[:, None, :, k].conj() @ done)[:, 0], arange(n, like=a)
        pivot = column[:, k, None].real
        root = tensors.sqrt(where(pivot > 0, pivot, math.nan))
        return [done.put(s_[:, k], where(at > k, divided(column, root), where(at == k, root.astype(a.element), 0)))]

    return repeat(n, step, full_like(a, 0))[0].transposed


def lu(a: Tensor, halvings: int = _HALVINGS) -> list[Tensor]:
    """Both factors in one matrix, the row from 0 that each step swapped in, and the order that the rows end in."""
    batch, m, n = a.shape
    if typical(count := smallest(m, n)) > _SMALL and halvings:
        half = count // 2
        left, pivots, order = lu(a[:, :, :half], halvings - 1)
        right = take_rows(a[:, :, half:], order)
        upper = _substitute(left[:, :half], right[:, :half], True, halvings - 1)
        rest, more_pivots, more_order = lu(right[:, half:] - left[:, half:] @ upper, halvings - 1)
        rows = concatenate([left[:, :half], upper], 2), concatenate([take_rows(left[:, half:], more_order), rest], 2)
        order = concatenate([order[:, :half], take_rows(order[:, half:, None], more_order)[:, :, 0]], 1)
        return [concatenate(rows, 1), concatenate([pivots, more_pivots + half], 1), order]

    def step(k: Tensor, a: Tensor, pivots: Tensor, order: Tensor) -> list[Tensor]:
        row, column = grid(a)
        sizes = where(row[:, 0] >= k, pivot_size(a[:, :, k]), 0)
        chosen = first_failure((row[:, 0] >= k) & ~(sizes < sizes.max(1)[:, None]))[:, None] - 1

        def swapped(x: Tensor) -> Tensor:
            return where(row == k, take_rows(x, chosen), where(row == chosen[:, :, None], x[:, k, None], x))

        top, below = take_rows(a, chosen), swapped(a[:, :, k, None])
        pivot = top[:, :, k, None]
        below, a = below / where(pivot == 0, 1, pivot), swapped(a)
        a = where((row > k) & (column >= k), where(column == k, below, a - below * top), a)
        return [a, pivots.put(s_[:, k, None], chosen), swapped(order[:, :, None])[:, :, 0]]

    pivots = tensors.constant(a.build, 0, i32, [batch, count])
    return repeat(count, step, a, pivots, tensors.broadcast_to(arange(m, like=a), [batch, m]))


def _reflect(vector: Tensor, tau: Tensor, c: Tensor) -> Tensor:
    """(1 - tau v v^H) c"""
    return c - (vector * tau[:, None])[:, :, None] * (vector.conj()[:, None] @ c)


def qr(a: Tensor) -> list[Tensor]:
    """R with Householder's vectors below it, and their factors, in LAPACK's convention."""
    batch, m, n = a.shape
    count = smallest(m, n)

    def step(k: Tensor, a: Tensor, taus: Tensor) -> list[Tensor]:
        (_, column), at = grid(a), arange(m, like=a)
        x = where(at >= k, a[:, :, k], 0)
        alpha = x[:, k]
        beta = tensors.copysign(norm(x), -alpha.real)
        needless = ~((at > k) & (x != 0)).any(1) & (alpha.imag == 0)
        beta, tau = beta.astype(a.element), where(needless, 0, divided(beta.astype(a.element) - alpha, beta))
        vector = where(at == k, 1, x / where(needless, 1, alpha - beta)[:, None])
        packed = where(at > k, vector, where(at == k, where(needless, alpha, beta)[:, None], a[:, :, k]))
        a = where(column > k, _reflect(vector, tau.conj(), a), where(column == k, packed[:, :, None], a))
        return [a, taus.put(s_[:, k], tau)]

    return repeat(count, step, a, tensors.constant(a.build, 0, a.element, [batch, count]))


def apply_q(packed: Tensor, taus: Tensor, c: Tensor, *, adjoint: bool = False) -> Tensor:
    """Q c or Q^H c, for the Q that `qr` stored."""
    count = taus.shape[1]

    def step(i: Tensor, c: Tensor) -> list[Tensor]:
        k, at = i if adjoint else count - 1 - i, arange(c.shape[1], like=c)
        vector = where(at == k, 1, where(at > k, packed[:, :, k], 0))
        return [_reflect(vector, taus[:, k].conj() if adjoint else taus[:, k], c)]

    return repeat(count, step, c)[0]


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
