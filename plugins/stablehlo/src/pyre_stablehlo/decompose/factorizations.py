"""`cholesky` and `triangular_solve`, as loops."""

from __future__ import annotations

import math

from pyre.ir import Builder, Value
from pyre_stablehlo import tensors
from pyre_stablehlo.factor.elimination import cholesky, solve_triangular
from pyre_stablehlo.factor.matrices import diagonal, first_failure, stacked
from pyre_stablehlo.ops.linear_algebra import Cholesky, TriangularSolve
from pyre_stablehlo.tensors import Tensor, where


def decompose_cholesky(op: Cholesky, build: Builder) -> Value:
    given = Tensor(build, op.a)
    a = stacked(given, given.ndim - 2)
    factor = cholesky(a if op.lower else a.adjoint)
    failed = first_failure(~(diagonal(factor).real > 0))[:, None, None] > 0
    factor = where(failed, math.nan, factor if op.lower else factor.adjoint)
    return factor.reshape(given.shape).astype(given.element).value


def decompose_solve(op: TriangularSolve, build: Builder) -> Value:
    a, b = tensors.wrap(build, op.operands)
    matrices = (stacked(x, x.ndim - 2) for x in (a, b))
    x = solve_triangular(*matrices, left=op.left, lower=op.lower, unit=op.unit, transpose=op.transpose)
    return x.reshape(b.shape).astype(b.element).value
