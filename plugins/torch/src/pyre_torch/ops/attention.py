"""Scaled dot-product attention, and its gradients. Narrow floats are computed in f32."""

from __future__ import annotations

from pyre.ir import Size
from pyre_stablehlo.tensors import Attention, Tensor, arange, attention, constant, head_product
from pyre_torch.ops.random import thinned
from pyre_torch.rules import Node, Scalar, rule


def _grouped(x: Tensor, heads: Size) -> Tensor:
    """The rows of all heads that share one of `heads`, one after another."""
    return x.reshape([*x.shape[:-3], heads, x.shape[-3] // heads * x.shape[-2], x.shape[-1]])


def _scale(q: Tensor, scale: Scalar, node: Node) -> Tensor:
    dtype = q.widened().dtype
    return constant(q.build, q.shape[-1], dtype).rsqrt() if scale is None else node.tensor(scale, dtype)


def _attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float, is_causal: bool, scale: Scalar, node: Node
) -> Attention:
    masks = [] if mask is None else [mask]
    masks += [arange(q.shape[-2], like=q)[:, None] >= arange(k.shape[-2], like=k)] if is_causal else []
    return attention(
        q,
        k,
        v,
        scale=_scale(q, scale, node),
        biases=[each for each in masks if not each.type.is_bool],
        allowed=[each for each in masks if each.type.is_bool],
        thin=lambda weights: thinned(weights, dropout, node)[0] if dropout else weights,
    )


@rule("scaled_dot_product_attention")
def scaled_dot_product_attention(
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
    return _attend(q, k, v, mask, dropout, is_causal, scale, node).result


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
) -> tuple[Tensor, Tensor]:
    stages = _attend(q, k, v, attn_mask, dropout, is_causal, scale, node)
    return stages.result, stages.log_total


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
    node: Node,
) -> tuple[Tensor, Tensor, Tensor]:
    grad, q, k, v, result = (x.widened() for x in (grad, q, k, v, result))
    weights = (_attend(q, k, v, attn_mask, 0, is_causal, scale, node).masked - logarithms[..., None]).exp()
    changes = head_product(grad, v.transposed) - (grad * result).sum(-1, keepdims=True)
    slopes = weights * changes * _scale(q, scale, node)

    def gathered(matrix: Tensor, rows: Tensor) -> Tensor:
        return _grouped(matrix, k.shape[-3]).transposed @ _grouped(rows, k.shape[-3])

    return head_product(slopes, k), gathered(slopes, q), gathered(weights, grad)
