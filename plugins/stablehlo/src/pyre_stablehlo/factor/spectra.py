"""Eigenvalues of Hermitian matrices and singular values, by Jacobi's rotations.

A step rotates each row of the upper half against its partner in the lower half, all at once. The rows then move as
the players of a round-robin tournament do, so that after a sweep every two have met and all are back in place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from pyre.ir import Size, i1, i32
from pyre.ir.sizes import ceiling, is_symbolic, largest, natural, smallest
from pyre_stablehlo import tensors
from pyre_stablehlo.factor import tridiagonal
from pyre_stablehlo.factor.matrices import diagonal, divided, grid, identity, norm, pivot_size, scaled, squared_size
from pyre_stablehlo.factor.reflections import Reflections, qr, tridiagonalize
from pyre_stablehlo.ops.lapack import phase_weights
from pyre_stablehlo.tensors import Tensor, concatenate, take_rows, where

_MOST_SWEEPS = 40  # convergence is quadratic, and takes about ten


class _Rotations:
    """The rotations that make each [[top, between], [conj(between), bottom]] diagonal, where `wanted`."""

    def __init__(self, top: Tensor, bottom: Tensor, between: Tensor, wanted: Tensor) -> None:
        size = where(wanted, abs(between), 1)
        ratio = (bottom - top) / (size * 2)
        tangent = where(wanted, tensors.copysign(1 / (abs(ratio) + tensors.sqrt(ratio * ratio + 1)), ratio), 0)
        secant = tensors.sqrt(tangent * tangent + 1)
        self.sine = scaled(divided(between, size), tangent / secant)[:, :, None]
        # 1 - cosine, which keeps a rotation by a tiny angle from stretching the rows.
        self.versine = (tangent * tangent / (secant * (secant + 1)))[:, :, None]

    def __call__(self, a: Tensor) -> Tensor:
        top, bottom = _halves(a)
        upper = top - (scaled(top, self.versine) + self.sine * bottom)
        return concatenate([upper, bottom + (self.sine.conj() * top - scaled(bottom, self.versine))], 1)


def _halves(a: Tensor) -> tuple[Tensor, Tensor]:
    return a[:, : a.shape[1] // 2], a[:, a.shape[1] // 2 :]


def _next_round(a: Tensor) -> Tensor:
    top, bottom = _halves(a)
    if (half := top.shape[1]) == 1:
        return a
    if is_symbolic(half):
        at = tensors.arange(2 * half, like=a)
        moved = where(at < half, at - 1, where(at < 2 * half - 1, at + 1, half - 1))
        return tensors.take(a, where(at < 2, at * half, moved), 1)
    return concatenate([top[:, :1], bottom[:, :1], top[:, 1:-1], bottom[:, 1:], top[:, -1:]], 1)


def _sweep_until_settled(step: Callable[..., Sequence[Tensor]], *state: Tensor) -> list[Tensor]:
    """`step` gives the next state and then which pairs it rotated. The last sweep is one that rotates none."""
    build, rounds = state[0].build, state[0].shape[1] - 1

    def one_round(k: Tensor, rotated: Tensor, *now: Tensor) -> list[Tensor]:
        *after, wanted = step(*now)
        return [rotated | wanted.any((0, 1)), *after]

    def sweep(count: Tensor, rotated: Tensor, *now: Tensor) -> list[Tensor]:
        return [count + 1, *tensors.repeat(rounds, one_round, tensors.constant(build, False, i1), *now)]

    start = tensors.constant(build, 0, i32), tensors.constant(build, True, i1)
    return tensors.while_loop(lambda count, rotated, *_: rotated & (count < _MOST_SWEEPS), sweep, *start, *state)[2:]


def _normalized(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices with elements below 2, the power of two that each was divided by, and which were finite."""
    most = pivot_size(a).max((1, 2), initial=0)
    integer, limits = f"i{most.dtype.itemsize}", np.finfo(most.dtype)
    unit = (most.maximum(limits.tiny).view(integer) & -(1 << limits.nmant)).view(most.element)
    return divided(a, unit[:, None, None]), unit[:, None], most < math.inf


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
    *bands, reflections = tridiagonalize(a)
    values = tridiagonal.eigenvalues(*bands) * unit
    if not has_vectors:
        return [values, finite]
    vectors = reflections.apply(tridiagonal.eigenvectors(*bands).transposed.astype(a.element))
    return [values, finite, vectors * _phases(vectors)]


def svd(a: Tensor, mode: str) -> list[Tensor]:
    """The descending singular values and which matrices were finite; then U and V^H, unless `mode` is "N"."""
    batch, height, width = a.shape
    wide, n, m = natural(width - height - 1), smallest(height, width), largest(height, width)
    columns, unit, finite = _normalized(_either(wide, a, a.adjoint, n, m))  # as rows, those of the tall one
    even, epsilon = 2 * ceiling(n, 2), float(np.finfo(a.dtype).eps)
    noise = (tensors.constant(a.build, m, unit.element) if is_symbolic(m) else m) ** 0.25 * epsilon

    def step(rows: Tensor) -> list[Tensor]:
        top, bottom = _halves(rows[:, :, :m])
        lengths, between = [squared_size(half).sum(2) for half in (top, bottom)], (top * bottom.conj()).sum(2)
        wanted = abs(between) > tensors.sqrt(lengths[0]) * tensors.sqrt(lengths[1]) * noise + epsilon**4
        return [_next_round(_Rotations(lengths[0], lengths[1], between, wanted)(rows)), wanted]

    rows = columns if mode == "N" else concatenate([columns, identity(a, n, n)], 2)
    (rows,) = _sweep_until_settled(step, tensors.pad_to(rows, [batch, even, rows.shape[2]]))
    values, order = tensors.sort(norm(rows[:, :n, :m]), descending=True)
    if mode == "N":
        return [values * unit, finite]
    rotated = take_rows(rows, order).adjoint
    # The columns are orthogonal now. QR normalizes them, and completes those that are zero or missing to a basis.
    packed, taus = qr(rotated[:, :m])
    long = Reflections.unpacked(packed, taus).apply(identity(a, m, m if mode == "A" else n), is_upper=True)
    leading, short = long[:, :, :n] * _direction(diagonal(packed))[:, None], rotated[:, m:]
    phases = _phases(_either(wide, leading, short, width, n))
    long, short = concatenate([leading * phases, long[:, :, n:]], 2), short * phases
    u = _either(wide, short, long, height, height if mode == "A" else n)
    return [values * unit, finite, u, _either(wide, long, short, width, width if mode == "A" else n).adjoint]


def _either(first: Size, a: Tensor, b: Tensor, rows: Size, columns: Size) -> Tensor:
    """`a` if `first` is 1, and `b` if it is 0. The chosen one's matrices have these sizes."""
    if not is_symbolic(first):
        return a if first else b
    a, b = (tensors.pad_to(x, [x.shape[0], rows, columns]) for x in (a, b))
    return where(tensors.constant(a.build, first, i1), a, b)
