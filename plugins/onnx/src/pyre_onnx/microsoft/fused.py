"""Chains of operators that ONNX Runtime's optimiser joins into one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyre_onnx.heads import check_rank
from pyre_onnx.microsoft.domain import microsoft, standard
from pyre_onnx.ops.normalizations import layer_normalization
from pyre_stablehlo.tensors import Tensor, arange, constant, full_like, positions, take


def _sum(x: Tensor, *others: Tensor | None) -> Tensor:
    """In f32, if they are narrower."""
    return sum((other.widened() for other in others if other is not None), x.widened())


@microsoft("Gelu", "BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return standard("Gelu", _sum(x, bias)).astype(x.element)


@microsoft("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return standard("Gelu", _sum(x, bias), approximate="tanh").astype(x.element)


@microsoft("QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return (x.widened() * (alpha * x.widened()).sigmoid()).astype(x.element)


@microsoft("SkipLayerNormalization")
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = _sum(x, skip, bias)
    y, mean, inverse = layer_normalization(total, gamma, beta, epsilon=epsilon)
    return y.astype(x.element), mean, inverse, total.astype(x.element)


@microsoft("SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    total = _sum(x, skip, bias)
    inverse = ((total * total).mean(-1, keepdims=True) + epsilon).rsqrt()
    return (
        (total * inverse * gamma.widened()).astype(x.element),
        full_like(inverse, 0),
        inverse,
        total.astype(x.element),
    )


@microsoft("EmbedLayerNormalization")
def embed_layer_normalization(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    places: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, ...]:
    def rows(table: Tensor, at: Tensor) -> Tensor:
        check_rank(table, "table", 2)
        return take(table, positions(at, table.shape[0], negative=False))

    check_rank(ids, "input", 2)
    at = arange(ids.shape[1], like=ids) if position_ids is None else position_ids
    kinds = None if segments is None or segment_ids is None else rows(segments, segment_ids)
    total = _sum(rows(words, ids), rows(places, at), kinds)
    lengths = constant(ids.build, 0, "int32", ids.shape[:1]) if mask is None else (mask == 1).astype("int32").sum(1)
    y = layer_normalization(total, gamma, beta, epsilon=epsilon)[0]
    return y.astype(words.element), lengths, total.astype(words.element)


@microsoft("FusedConv")
def fused_conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    z: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    y = standard("Conv", x, w, b, **attributes)
    y = y if z is None else y + z
    if activation in ("", "Clip"):
        return y.clip(*activation_params[:2])
    own: dict[str, Any] = dict(zip(("alpha", "beta"), activation_params))
    return standard(activation, y, **own)


@microsoft("FusedGemm")
def fused_gemm(a: Tensor, *others: Tensor | None, activation: str = "", **attributes: Any) -> Tensor:
    own = {
        name: attributes.pop(key) for name in ("alpha", "beta", "gamma") if (key := f"activation_{name}") in attributes
    }
    y = standard("Gemm", a, *others, **attributes)
    return standard(activation, y, **own) if activation else y


@microsoft("FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, batch_inside: int, transposed: int) -> Tensor:
        x = x.moveaxis(0, -2) if batch_inside else x
        return x.transposed if transposed and x.ndim > 1 else x

    product = arranged(a, transBatchA, transA).widened() @ arranged(b, transBatchB, transB).widened()
    return (product * alpha).astype(a.element)
