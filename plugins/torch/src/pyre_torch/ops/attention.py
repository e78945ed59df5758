"""Scaled dot-product attention, and its gradients. Narrow floats are computed in f32."""

from __future__ import annotations

import math

from pyre.ir import Size, finfo
from pyre_stablehlo.tensors import Tensor, arange, constant, softmax, where
from pyre_torch.ops.random import thinned
from pyre_torch.rules import Node, Scalar, rule


def _grouped(x: Tensor, heads: Size) -> Tensor:
    """The rows of all heads that share one of `heads`, one after another."""
    return x.reshape([*x.shape[:-3], heads, x.shape[-3] // heads * x.shape[-2], x.shape[-1]])


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Several heads of `a` may share one of `b`."""
    if min(a.ndim, b.ndim) < 3 or a.shape[-3] in (1, b.shape[-3]):
        return a @ b
    y = _grouped(a, b.shape[-3]) @ b
    return y.reshape([*y.shape[:-3], *a.shape[-3:-1], b.shape[-1]])


def _scale(q: Tensor, scale: Scalar) -> Tensor:
    if scale is None:
        return constant(q.build, q.shape[-1], q.element).rsqrt()
    return scale.astype(q.element) if isinstance(scale, Tensor) else constant(q.build, scale, q.element)


def _scores(q: Tensor, k: Tensor, mask: Tensor | None, is_causal: bool, scale: Scalar) -> Tensor:
    scores = _product(q, k.transposed) * _scale(q, scale)
    if mask is not None:
        scores = where(mask, scores, -math.inf) if mask.type.is_bool else scores + mask.astype(q.element)
    if is_causal:
        scores = where(arange(q.shape[-2], like=q)[:, None] >= arange(k.shape[-2], like=k), scores, -math.inf)
    return scores


@rule("scaled_dot_product_attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: Scalar,
    enable_gqa: bool,
    node: Node,
) -> Tensor:
    weights = softmax(_scores(q.widened(), k.widened(), mask, is_causal, scale), -1, masked=mask is not None)
    return _product(thinned(weights, dropout, node)[0] if dropout else weights, v.widened())


@rule("_scaled_dot_product_flash_attention_for_cpu")
def attention_for_cpu(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: Scalar,
    node: Node,
) -> tuple[Tensor, Tensor | None]:
    if not node.uses(1):
        return attention(q, k, v, attn_mask, dropout, is_causal, scale=scale, enable_gqa=True, node=node), None
    scores = _scores(q.widened(), k.widened(), attn_mask, is_causal, scale)
    top = scores.max(-1, keepdims=True).maximum(float(finfo(scores.dtype).min))
    powers = (scores - top).exp()
    total = powers.sum(-1, keepdims=True)  # 0 for a query that may see no key, and otherwise at least 1
    return _product(powers / total.maximum(1), v.widened()), where(total == 0, 0, top + total.log())


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    result: Tensor,
    logarithms: Tensor,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None,
    scale: Scalar,
) -> tuple[Tensor, Tensor, Tensor]:
    grad, q, k, v, result = (x.widened() for x in (grad, q, k, v, result))
    weights = (_scores(q, k, attn_mask, is_causal, scale) - logarithms[..., None]).exp()
    slopes = weights * (_product(grad, v.transposed) - (grad * result).sum(-1, keepdims=True)) * _scale(q, scale)

    def gathered(matrix: Tensor, rows: Tensor) -> Tensor:
        return _grouped(matrix, k.shape[-3]).transposed @ _grouped(rows, k.shape[-3])

    return _product(slopes, k), gathered(slopes, q), gathered(weights, grad)
