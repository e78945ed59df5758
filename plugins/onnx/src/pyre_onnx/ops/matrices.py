"""Products of matrices, and determinants."""

from __future__ import annotations

import math

from pyre import Error
from pyre.ir.sizes import zero
from pyre_onnx.integer_products import matmul
from pyre_onnx.operands import check
from pyre_onnx.rules import rule
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    argmax,
    broadcast_to,
    constant,
    einsum,
    gather,
    repeat,
    where,
)


@rule("MatMul")
def product(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b)


@rule("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if not a.ndim or b.ndim != 2:
        raise Error(f"cannot multiply {a.type} by {b.type}")
    wide = "float32" if a.type.is_float and a.type.bits < 32 else None
    y = matmul(a.transposed if transA and a.ndim > 1 else a, b.transposed if transB else b, dtype=wide)
    if a.type.is_integer and (alpha % 1 or beta % 1):
        y = y.astype("float64")
    y = y if alpha == 1 else y * alpha
    if c is not None and beta:
        y += broadcast_to(c.astype(y.element) if beta == 1 else c.astype(y.element) * beta, y.shape)
    return y.astype(a.element)


@rule("Einsum")
def einsum_(first: Tensor, *others: Tensor, equation: str) -> Tensor:
    wide = "float32" if first.type.is_float and first.type.bits < 32 else None
    return einsum(equation, first, *others, dtype=wide).astype(first.element)


@rule("Det")
def determinant(x: Tensor) -> Tensor:
    """The product of the pivots of Gaussian elimination, each of which is the largest of its column."""
    if x.ndim < 2 or not x.type.is_float:
        raise Error(f"needs matrices of floats, but has {x.type}")
    batch, n = math.prod(x.shape[:-2]), x.shape[-1]
    check(x, zero(x.shape[-2] - n), "needs square matrices, not ones of {0} by {1}", x.shape[-2], n)
    rows = arange(n, like=x)

    def eliminate(k: Tensor, a: Tensor, total: Tensor) -> list[Tensor]:
        chosen = argmax(where(rows >= k, abs(a[:, :, k]), -1), 1)
        top = gather(a, [arange(batch, like=x), chosen], [0, 1])
        a, pivot = where((rows == chosen[:, None])[:, :, None], a[:, k, None], a), top[:, k]
        factors = where(rows > k, a[:, :, k] / where(pivot == 0, 1, pivot)[:, None], 0)
        return [a - factors[:, :, None] * top[:, None], total * where(chosen == k, pivot, -pivot)]

    a = x.widened().reshape([batch, n, n])
    return repeat(n, eliminate, a, constant(x.build, 1, a.element, [batch]))[1].reshape(x.shape[:-2]).astype(x.element)
