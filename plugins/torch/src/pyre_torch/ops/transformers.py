"""The fused operators that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` use for inference."""

from __future__ import annotations

import math

from pyre_stablehlo.tensors import Tensor, softmax, split, where
from pyre_torch.ops.elementwise import gelu
from pyre_torch.ops.normalizations import layer_norm
from pyre_torch.ops.products import linear
from pyre_torch.rules import rule

_PADDING = 1  # the kind of mask that has a row for each member of the batch


@rule("_native_multi_head_attention")
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    weight: Tensor,
    bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None,
    needs_weights: bool,
    averages: bool,
    mask_kind: int | None,
) -> tuple[Tensor, Tensor | None]:
    q, k, v = (
        linear(x, *own).reshape([*x.shape[:2], heads, width // heads]).moveaxis(2, 1)
        for x, *own in zip((query, key, value), split(weight, [width] * 3), split(bias, [width] * 3))
    )
    scores = q @ k.transposed * (width // heads) ** -0.5
    if mask is not None:  # any number but 0 hides a key
        hides = mask[:, None, None] if mask_kind == _PADDING and mask.ndim == 2 else mask
        scores = where(hides.astype(bool), -math.inf, scores)
    shares = softmax(scores)
    y = linear((shares @ v).moveaxis(1, 2).reshape(query.shape).astype(query.element), out_weight, out_bias)
    return y, (shares.mean(1) if averages else shares) if needs_weights else None


@rule("_transformer_encoder_layer_fwd")
def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    weight: Tensor,
    bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    uses_gelu: bool,
    norms_first: bool,
    eps: float,
    *rest: Tensor,
) -> Tensor:
    norms, (first, first_bias, second, second_bias, mask, mask_kind) = (rest[:2], rest[2:4]), rest[4:]

    def attended(x: Tensor) -> Tensor:
        arguments = weight, bias, out_weight, out_bias, mask, False, False
        return multi_head_attention(x, x, x, width, heads, *arguments, mask_kind)[0]  # type: ignore[arg-type]

    def fed_forward(x: Tensor) -> Tensor:
        hidden = linear(x, first, first_bias)
        hidden = gelu(hidden, approximate="none") if uses_gelu else hidden.maximum(0)
        return linear(hidden.astype(x.element), second, second_bias)

    for block, (gain, shift) in zip((attended, fed_forward), norms):
        y = x.widened() + block(layer_norm(x, [width], gain, shift, eps)[0].astype(x.element) if norms_first else x)
        x = (y if norms_first else layer_norm(y, [width], gain, shift, eps)[0]).astype(x.element)
    return x
