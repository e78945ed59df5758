"""Cholesky factors and triangular systems."""

from __future__ import annotations

import numpy as np

from pyre.ir import Array, Attr, Bool, Choice, Constraint, Operand, Pure, Type, compatible_shapes
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import Arithmetic, differ
from pyre_stablehlo.ops.constraints import FloatOrComplexTensor

Matrices = Constraint(
    "a tensor of floats or complex numbers of rank 2 or more",
    lambda type: FloatOrComplexTensor.accepts(type) and type.rank >= 2,
)


def doubles(array: Array) -> Array:
    """`array` in double precision."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)


def cholesky(a: Array) -> tuple[Array, Array]:
    """The lower factors of `a`'s lower triangles, and the number from 1 of each first pivot that is not positive."""
    factor, failure = np.tril(doubles(a)), np.zeros(a.shape[:-2], np.int32)
    for k in range(a.shape[-1] if a.size else 0):
        column = factor[..., k:, k] - (factor[..., k:, :k] @ adjoint(factor[..., k : k + 1, :k]))[..., 0]
        pivot = column[..., :1].real
        factor[..., k:, k] = column / np.sqrt(pivot)
        factor[..., k, k] = np.sqrt(pivot[..., 0])
        failure = np.where((failure == 0) & ~(pivot[..., 0] > 0), k + 1, failure)
    return factor, failure


def solve_triangular(a: Array, b: Array, *, left: bool, lower: bool, unit: bool, transpose: str) -> Array:
    """The x of `op(a) @ x = b`, or of `x @ op(a) = b`. Only one triangle of `a` is read."""
    a, x = doubles(a.conj() if transpose == "ADJOINT" else a), doubles(b if left else b.swapaxes(-1, -2))
    if (transpose != "NO_TRANSPOSE") == left:
        a, lower = a.swapaxes(-1, -2), not lower
    order = range(a.shape[-1] if b.size else 0)
    for k in order if lower else reversed(order):
        known = slice(k) if lower else slice(k + 1, None)
        x[..., k, :] -= (a[..., k : k + 1, known] @ x[..., known, :])[..., 0, :]
        if not unit:
            x[..., k, :] /= a[..., k, k, None]
    return x if left else x.swapaxes(-1, -2)


@stablehlo.op("cholesky", Pure)
class Cholesky(Arithmetic):
    """The triangular factor of each matrix, with zeros opposite. One that is not positive definite gives NaNs."""

    a = Operand(Matrices)  # C2
    lower = Attr(Bool, default=False)
    syntax = "$a {{, lower = $lower}} attr-dict : short-signature"

    def infer(self, a: Type) -> Type:
        if differ(*a.shape[-2:]):  # C3
            raise self.error(f"needs square matrices, but has {a}", self.a)
        return self.like(a)  # C1

    def evaluate(self, a: Array) -> Array:
        factor, failure = cholesky(a if self.lower else adjoint(doubles(a)))
        return np.where(failure[..., None, None] > 0, np.nan, factor if self.lower else adjoint(factor))


@stablehlo.op("triangular_solve", Pure)
class TriangularSolve(Arithmetic):
    """Solve `op(a) @ x = b` or `x @ op(a) = b`, for triangular matrices `a`."""

    a = Operand(Matrices)
    b = Operand(Matrices)
    left = Attr(Bool, "left_side")
    lower = Attr(Bool)
    unit = Attr(Bool, "unit_diagonal")
    transpose = Attr(Choice("stablehlo transpose", "NO_TRANSPOSE TRANSPOSE ADJOINT"), "transpose_a")

    def infer(self, a: Type, b: Type) -> Type:
        self.check_elements(a, b)  # C1
        if not compatible_shapes(a.with_shape(a.shape[:-2]), b.with_shape(b.shape[:-2])):  # C2, C3
            raise self.error(f"needs the same batch dimensions in {a} and {b}")
        if differ(*a.shape[-2:]):  # C3
            raise self.error(f"needs square matrices, but has {a}", self.a)
        if differ(a.shape[-1], b.shape[-2 if self.left else -1]):  # C3
            raise self.error(f"needs {a.shape[-1]} {'rows' if self.left else 'columns'} in {b}", self.b)
        return self.like(b)  # C4

    def evaluate(self, a: Array, b: Array) -> Array:
        return solve_triangular(a, b, left=self.left, lower=self.lower, unit=self.unit, transpose=self.transpose)
