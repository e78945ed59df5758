"""Products of matrices. Narrow floats are summed in f32."""

from __future__ import annotations

from pyre_stablehlo.tensors import Tensor, einsum, matmul
from pyre_torch.ops.elementwise import scaled
from pyre_torch.ops.operands import wide
from pyre_torch.rules import Scalar, rule


@rule("mm", "bmm", "mv", "dot", "matmul")
def product(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b, dtype=wide(a.dtype))


def _plus(y: Tensor, bias: Tensor, beta: Scalar, alpha: Scalar) -> Tensor:
    if not isinstance(beta, Tensor) and beta == 0:  # even a NaN in the bias is then left out
        return scaled(y, alpha)
    return scaled(y, alpha) + scaled(bias.astype(y.element), beta)


@rule("addmm", "addmv", "baddbmm")
def product_with_bias(bias: Tensor, a: Tensor, b: Tensor, *, beta: Scalar, alpha: Scalar) -> Tensor:
    return _plus(product(a, b), bias, beta, alpha)


@rule("addbmm")
def sum_of_products(bias: Tensor, a: Tensor, b: Tensor, *, beta: Scalar, alpha: Scalar) -> Tensor:
    return _plus(product(a, b).sum(0), bias, beta, alpha)


@rule("linear")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = product(x, weight.transposed if weight.ndim > 1 else weight)
    return y if bias is None else _plus(y, bias, 1, 1)


@rule("_int_mm")
def integer_product(a: Tensor, b: Tensor) -> Tensor:
    return matmul(a, b, dtype="i4")


@rule("_weight_int8pack_mm")
def product_with_bytes(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    return product(x.widened(), (weight.astype("f4") * scales.astype("f4")[:, None]).transposed)


@rule("_trilinear")
def trilinear(a: Tensor, b: Tensor, c: Tensor, *dims: list[int]) -> Tensor:
    """`dims` has the dimensions that each operand lacks, and then those to sum over."""
    rank = a.ndim + len(dims[0])
    *terms, result = ("".join(chr(ord("a") + i) for i in range(rank) if i not in gone) for gone in dims[:4])
    return einsum(f"{','.join(terms)}->{result}", a, b, c, dtype=wide(a.dtype))
