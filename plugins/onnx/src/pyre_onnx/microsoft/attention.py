"""The kinds of attention that optimised exports of transformers have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyre import Error
from pyre.ir import Size, i32
from pyre.ir.sizes import largest, zero
from pyre_onnx.heads import after, attend, check_rank, distances, merge_heads, rotate, split_heads
from pyre_onnx.microsoft.domain import checked, microsoft, refuse
from pyre_onnx.microsoft.quantized import matmul_to_float
from pyre_onnx.operands import check
from pyre_stablehlo.tensors import (
    Attention,
    Tensor,
    arange,
    as_size,
    broadcast_to,
    constant,
    pad,
    positions,
    require,
    scatter,
    split,
    stack,
    take,
    where,
)


def _unpadded(mask: Tensor, batch: Size, keys: Size) -> Tensor:
    """Which keys count, by a mask of ones, by each row's end, or by all ends and then all starts."""
    check_rank(mask, "mask", 1, 2, 3)
    if mask.ndim > 1:
        return (mask > 0).unsqueeze(range(1, 5 - mask.ndim))
    fits = largest(zero(mask.size - batch), zero(mask.size - 2 * batch))
    check(mask, fits, "needs one or two numbers in its mask for each of {0} rows, not {1} in all", batch, mask.size)
    at, edges = (
        arange(keys, like=mask),
        pad(mask.astype(i32), [(0, 2 * batch - mask.size)]).reshape([2, batch, 1, 1, 1]),
    )
    return (at < edges[0]) & (at >= edges[1])


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    first: Size | None,
    filler: float,
    scale: float,
) -> Attention:
    """Causal attention gives the position of its `first` query. The last sees all keys, as in ONNX Runtime."""
    biases = [] if bias is None else [bias]
    if mask is not None:
        biases.append(where(_unpadded(mask, q.shape[0], k.shape[2]), 0, constant(q.build, filler, "float32")))
    allowed = []
    if first is not None:
        is_last = arange(q.shape[2], like=q)[:, None] == q.shape[2] - 1
        allowed.append((distances(q, k, first) >= 0) | is_last)
    return attend(q, k, v, scale=scale or None, biases=biases, allowed=allowed)


@microsoft("Attention")
def attention(
    x: Tensor, weights: Tensor, bias: Tensor | None = None, *others: Tensor | None, **attributes: Any
) -> tuple[Tensor, ...]:
    return checked(_self_attention, x @ weights if bias is None else x @ weights + bias, *others, **attributes)


@microsoft("QAttention")
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    projected = matmul_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return checked(_self_attention, projected, mask, past, **attributes)


def _self_attention(
    projected: Tensor,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    mask_filter_value: float = -10000,
    scale: float = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> tuple[Tensor, ...]:
    refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    check_rank(projected, "input", 3)
    if len(widths := qkv_hidden_sizes or [projected.shape[2] // 3] * 3) != 3:
        raise Error(f"needs three qkv_hidden_sizes, not {len(widths)}")
    q, k, v = (split_heads(part, num_heads) for part in split(projected, widths, 2))
    if past is not None:
        k, v = after(past[0], k), after(past[1], v)
    first = k.shape[2] - q.shape[2] if unidirectional else None
    y = _attend(q, k, v, mask, attention_bias, first, mask_filter_value, scale).result
    return merge_heads(y).astype(q.element), *([stack([k, v])] if k.shape == v.shape else [])


@microsoft("MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    mask_filter_value: float = -10000,
    scale: float = 0,
) -> tuple[Tensor, ...]:
    refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    parts = []
    for x in (x for x in (query, key, value) if x is not None):
        packed = x.ndim == 5  # as batch, position, head, part, feature
        parts += [x[:, :, :, i].moveaxis(1, 2) for i in range(x.shape[3])] if packed else [split_heads(x, num_heads)]
    if len(parts) != 3:
        raise Error("needs queries, keys and values, either apart or packed")
    if bias is not None:
        shapes = [(x.shape[1], 1, x.shape[3]) for x in parts]
        pieces = split(bias, [count * width for count, _, width in shapes])
        biased = 1 if key is not None and key.ndim == 4 else 3  # keys and values that are split have had theirs
        parts[:biased] = [x + piece.reshape(shape) for x, piece, shape in zip(parts[:biased], pieces, shapes)]
    q, k, v = parts[0], after(past_key, parts[1]), after(past_value, parts[2])
    first = k.shape[2] - parts[1].shape[2] if unidirectional else None
    stages = _attend(q, k, v, mask, attention_bias, first, mask_filter_value, scale)
    return merge_heads(stages.result).astype(q.element), k, v, stages.masked.astype(q.element)


def _cached(past: Tensor | None, x: Tensor, starts: Tensor, room: Size) -> Tensor:
    """A cache of `room` positions, in which each row has its past up to its start, then `x`, and then zeros."""
    batch, count, length, width = x.shape
    if past is None:
        cache = constant(x.build, 0, x.element, [batch, count, room, width])
    else:
        past = past.reshape([batch, count, past.shape[2], width])
        is_kept = arange(past.shape[2], like=x)[:, None] < starts[:, :, None, None]
        cache = pad(where(is_kept, past, 0), [(0, room - past.shape[2]), (0, 0)])
    places = [arange(batch, like=x)[:, None], starts + arange(length, like=x)]
    return scatter(cache, places, [0, 2], x.moveaxis(1, 2))


@microsoft("GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    causal: int = 1,
    qk_output: int = 0,
    sliding_window_cache: int = 0,
    qk_norm_epsilon: float = 0,  # these three are about the other inputs
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
) -> tuple[Tensor, ...]:
    """Each row has its own length, and is padded on the right."""
    refuse(qk_output=qk_output, sliding_window_cache=sliding_window_cache)
    refuse(**dict(zip(("k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"), others)))
    if key is None or value is None:
        q, k, v = split(split_heads(query, num_heads + 2 * kv_num_heads), [num_heads, kv_num_heads, kv_num_heads], 1)
    else:
        q, k, v = split_heads(query, num_heads), split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    for past in (past_key, past_value):
        if past is not None:
            check_rank(past, "past", 4)
    (batch, _, length, _), total = q.shape, as_size(total_length)
    room = total if past_key is None else largest(total, past_key.shape[2])
    ends = last_positions.astype(i32).reshape([batch, 1]) + 1
    starts = where(constant(q.build, total, i32) == length, 0, ends - length)  # a first prompt may be padded
    require((starts >= 0) & (starts + length <= room) & (ends <= room), "seqlens_k does not fit the total length")
    if do_rotary:
        if cos is None or sin is None:
            raise Error("needs tables of cosines and sines for do_rotary")
        at = starts + arange(length, like=q) if position_ids is None else _positions(position_ids, length)
        at = positions(at, cos.shape[0], negative=False)
        q, k = (rotate(x, take(cos, at), take(sin, at), bool(rotary_interleaved)) for x in (q, k))
    k, v = _cached(past_key, k, starts, room), _cached(past_value, v, starts, room)
    behind = distances(q, k, starts[:, :, None, None])
    allowed = [arange(room, like=k) < ends[:, :, None, None], *([behind >= 0] if causal else [])]
    if local_window_size >= 0:
        allowed.append(behind < local_window_size)
    biases = [] if attention_bias is None else [pad(attention_bias, [(0, room - attention_bias.shape[-1])])]
    if head_sink is None and smooth_softmax == 1:
        head_sink = constant(q.build, 0, q.element, [num_heads])
    sink = None if head_sink is None else head_sink.widened().reshape([num_heads, 1, 1])
    y = attend(q, k, v, scale=scale or None, softcap=softcap, biases=biases, allowed=allowed, sink=sink).result
    return merge_heads(y).astype(q.element), k, v


def _positions(ids: Tensor, length: Size) -> Tensor:
    """A single id is that of the first position."""
    if ids.ndim < 2:
        return ids.reshape([1, 1]) + arange(length, like=ids, dtype=ids.element)
    return broadcast_to(ids, [ids.shape[0], length])


@microsoft("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1,  # ONNX Runtime ignores it
) -> Tensor:
    refuse(is_packed_batching=is_packed_batching)
    check_rank(x, "input", 3, 4)
    check_rank(cos, "table of cosines", 2)
    heads = split_heads(x, num_heads or x.shape[-1] // largest(2 * cos.shape[1], 1))
    at = positions(_positions(position_ids, heads.shape[2]), cos.shape[0], negative=False)
    pairs = (rotary_embedding_dim or heads.shape[3]) // 2
    cos, sin = (take(table.box([0, 0], [table.shape[0], pairs]), at) for table in (cos, sin))
    y = rotate(heads, cos, sin, bool(interleaved))
    return merge_heads(y) if x.ndim == 3 else y
