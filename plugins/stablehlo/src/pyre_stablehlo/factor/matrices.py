"""Small things that all factorizations need."""

from __future__ import annotations

import math

import numpy as np

from pyre.ir import Size
from pyre.ir.sizes import is_symbolic, smallest
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import Tensor, arange, where


def zeros(like: Tensor, *shape: Size) -> Tensor:
    """So many for each matrix."""
    return tensors.constant(like.build, 0, like.element, [like.shape[0], *shape])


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


def unit_for(size: Tensor) -> Tensor:
    """A power of two near it, whose reciprocal is a normal number too."""
    limits = np.finfo(size.dtype)
    bits = size.clip(limits.tiny, 1 / limits.tiny).view(f"i{size.dtype.itemsize}")
    return (bits & -(1 << limits.nmant)).view(size.element)


def combined(factors: Tensor, rows: Tensor) -> Tensor:
    """The sum of the rows of each matrix, each times its factor."""
    return tensors.einsum("bk,bkn->bn", factors, rows)


def applied(a: Tensor, x: Tensor) -> Tensor:
    """The product of each matrix with its vector."""
    return tensors.einsum("bmk,bk->bm", a, x)
