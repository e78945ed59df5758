"""Attention, and the rotation of its queries and keys."""

from __future__ import annotations

import math

from pyre import Error
from pyre.ir import Size, i32
from pyre.ir.sizes import is_symbolic
from pyre_onnx.heads import after, attend, check_rank, distances, merge_heads, rotate, split_heads
from pyre_onnx.rules import rule
from pyre_stablehlo.tensors import Tensor, arange, pad, positions, take


@rule("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 0,  # it is never less than f32
) -> tuple[Tensor, ...]:
    if (past_key is None) != (past_value is None) or qk_matmul_output_mode not in range(4):
        raise Error("needs both past keys and past values or neither, and a qk_matmul_output_mode from 0 to 3")
    q = split_heads(query, q_num_heads)
    k, v = after(past_key, split_heads(key, kv_num_heads)), after(past_value, split_heads(value, kv_num_heads))
    biases, allowed = list[Tensor](), list[Tensor]()
    if mask is not None:
        if mask.ndim:  # the keys beyond its end are masked
            mask = pad(mask, [(0, k.shape[2] - mask.shape[-1])], False if mask.type.is_bool else -math.inf)
        (allowed if mask.type.is_bool else biases).append(mask)
    start: Tensor | Size = 0 if past_key is None else past_key.shape[2]
    if lengths is not None:
        lengths = lengths.astype(i32).reshape([q.shape[0], 1, 1, 1])
        allowed.append(arange(k.shape[2], like=k) < lengths)
        start = lengths - q.shape[2]
    behind = distances(q, k, start)
    if is_causal or right_window_size >= 0:
        allowed.append(behind >= (0 if is_causal else -min(right_window_size, 1 << 30)))
    if left_window_size >= 0:
        allowed.append(behind <= min(left_window_size, 1 << 30))
    y, *stages = attend(q, k, v, scale=scale, softcap=softcap, biases=biases, allowed=allowed)
    y = merge_heads(y) if query.ndim == 3 else y
    return y.astype(q.element), k, v, stages[qk_matmul_output_mode].astype(q.element)


@rule("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = split_heads(x, num_heads)
    check_rank(cos, "table of cosines", 3 if position_ids is None else 2)
    turned = rotary_embedding_dim or heads.shape[3]
    if not is_symbolic(turned, cos.shape[-1]) and cos.shape[-1] != turned // 2:
        raise Error(f"needs {turned // 2} angles for each position to turn {turned} features, not {cos.shape[-1]}")
    if position_ids is not None:
        at = positions(position_ids, cos.shape[0], negative=False)
        cos, sin = take(cos, at), take(sin, at)
    y = rotate(heads, cos, sin, bool(interleaved))
    return merge_heads(y) if x.ndim == 3 else y
