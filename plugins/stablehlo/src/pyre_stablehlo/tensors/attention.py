"""Scaled dot-product attention. The last axes of its operands are head, position and feature."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyre.ir import finfo
from pyre.ir.sizes import is_symbolic, largest
from pyre_stablehlo.tensors.tensor import Operand, Tensor, broadcast_to, constant, where


class Attention(NamedTuple):
    """Its result, and the matrices on the way to it. Narrow floats are widened in all of them."""

    result: Tensor
    scores: Tensor
    capped: Tensor
    masked: Tensor
    weights: Tensor
    log_total: Tensor  # of each row's exponentials, or 0 if it has none


def head_product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, where several heads of `a` may share one of `b`."""
    if min(a.ndim, b.ndim) < 3 or a.shape[-3] in (1, b.shape[-3]):
        return a @ b
    (*outer, count, length, width), groups = a.shape, b.shape[-3]
    y = a.reshape([*outer, groups, count // largest(groups, 1) * length, width]) @ b
    return y.reshape([*y.shape[:-3], count, length, b.shape[-1]])


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: Operand | None = None,
    softcap: float = 0,
    biases: Sequence[Tensor] = (),
    allowed: Sequence[Tensor] = (),
    sink: Tensor | None = None,
    thin: Callable[[Tensor], Tensor] = lambda weights: weights,
) -> Attention:
    """A query that may see no key gives zeros. `sink` is the score of one more key, whose value is zero."""
    scores, width = head_product(q.widened(), k.widened().transposed), q.shape[-1]
    if scale is None:
        scale = constant(q.build, width, scores.element).rsqrt() if is_symbolic(width) else max(width, 1) ** -0.5
    scores *= scale
    masked = capped = (scores / softcap).tanh() * softcap if softcap > 0 else scores
    for bias in biases:
        masked += broadcast_to(bias.astype(scores.element), scores.shape)
    if allowed:
        seen = functools.reduce(operator.and_, (broadcast_to(each, scores.shape) for each in allowed))
        masked = where(seen, masked, -math.inf)
    top = masked.max(-1, keepdims=True).maximum(float(finfo(scores.dtype).min) if sink is None else sink)
    powers = (masked - top).exp()
    total = powers.sum(-1, keepdims=True)
    total = total if sink is None else total + (sink - top).exp()  # it is 0, or at least 1
    weights = powers / total.maximum(1)
    result = head_product(thin(weights), v.astype(scores.element))
    return Attention(result, scores, capped, masked, weights, where(total == 0, 0, top + total.log()))
