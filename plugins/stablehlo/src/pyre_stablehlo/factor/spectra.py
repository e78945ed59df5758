"""Eigenvalues of Hermitian matrices and singular values, from those of a tridiagonal matrix."""

from __future__ import annotations

import math

import numpy as np

from pyre.ir import Size, i1
from pyre.ir.sizes import is_symbolic, largest, natural, smallest
from pyre_stablehlo import tensors
from pyre_stablehlo.factor import tridiagonal
from pyre_stablehlo.factor.matrices import diagonal, divided, grid, identity, pivot_size, scaled, unit_for, zeros
from pyre_stablehlo.factor.reflections import Reflections, bidiagonalize, qr, tridiagonalize
from pyre_stablehlo.ops.lapack import phase_weights
from pyre_stablehlo.tensors import Tensor, concatenate, flip, where


def _normalized(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices with elements of about 1, the power of two that each was divided by, and which were finite."""
    most = pivot_size(a).max((1, 2), initial=0)
    unit = unit_for(most)[:, None]
    return scaled(a, 1 / unit[:, None]), unit, most < math.inf


def _direction(x: Tensor) -> Tensor:
    """x / |x|, or 1."""
    return where(x == 0, 1, divided(x, abs(x)))


def _phases(vectors: Tensor) -> Tensor:
    """The factor that brings each column to its standard multiple."""
    size = vectors.shape[1]
    at = tensors.arange(size, like=vectors).astype(vectors.element) if is_symbolic(size) else np.arange(size)
    return _direction((vectors * phase_weights(at)[:, None]).sum(1)).conj()[:, None]


def eigh(a: Tensor, *, has_vectors: bool) -> list[Tensor]:
    """The ascending eigenvalues that the lower triangles give, and which were finite; then the eigenvectors."""
    row, column = grid(a)
    a, unit, finite = _normalized(where(row > column, a, where(row == column, a.real.astype(a.element), a.adjoint)))
    on, beside, reflections = tridiagonalize(a)
    if not has_vectors:
        return [tridiagonal.eigenvalues(on, beside) * unit, finite]
    values, rows = tridiagonal.eigenpairs(on, beside)
    vectors = reflections.apply(rows.transposed.astype(a.element))
    return [values * unit, finite, vectors * _phases(vectors)]


def svd(a: Tensor, mode: str) -> list[Tensor]:
    """The descending singular values and which matrices were finite; then U and V^H, unless `mode` is "N".

    They are the upper half of the eigenvalues of `[[0, B^T], [B, 0]]`, which is tridiagonal with its rows shuffled.
    """
    batch, height, width = a.shape
    wide, n, m = natural(width - height - 1), smallest(height, width), largest(height, width)
    tall, unit, finite = _normalized(_either(wide, a.adjoint, a, m, n))
    on, above, q, p = bidiagonalize(tall)
    bands = zeros(on, 2 * n), tensors.stack([on, above], 2).reshape([batch, 2 * n])
    values = flip(tridiagonal.eigenvalues(*bands, skipped=n), 1).maximum(0) * unit  # bisection gets small ones right
    if mode == "N":
        return [values, finite]
    halves = flip(tridiagonal.eigenpairs(*bands)[1][:, n:], 1).reshape([batch, n, n, 2]).transpose(3, 0, 2, 1)
    both = _orthonormal(halves.reshape([2 * batch, n, n])).astype(a.element).reshape([2, batch, n, n])
    long = tensors.pad_to(both[1], [batch, m, m if mode == "A" else n])
    row, column = grid(long)
    long, short = q.apply(where((row == column) & (row >= n), 1, long)), p.apply(both[0])
    phases = _phases(_either(wide, long[:, :, :n], short, width, n))
    long, short = concatenate([long[:, :, :n] * phases, long[:, :, n:]], 2), short * phases
    u = _either(wide, short, long, height, height if mode == "A" else n)
    return [values, finite, u, _either(wide, long, short, width, width if mode == "A" else n).adjoint]


def _orthonormal(columns: Tensor) -> Tensor:
    """The smaller a singular value, the less orthogonal its vectors come out, and the more they may be moved."""
    packed, taus = qr(columns)
    basis = Reflections.unpacked(packed, taus).apply(identity(columns, *columns.shape[1:]), is_upper=True)
    return basis * _direction(diagonal(packed))[:, None]


def _either(first: Size, a: Tensor, b: Tensor, rows: Size, columns: Size) -> Tensor:
    """`a` if `first` is 1, and `b` if it is 0. The chosen one's matrices have these sizes."""
    if not is_symbolic(first):
        return a if first else b
    a, b = (tensors.pad_to(x, [x.shape[0], rows, columns]) for x in (a, b))
    return where(tensors.constant(a.build, first, i1), a, b)
