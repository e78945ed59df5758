"""What all kinds of attention are made of. Heads are laid out as batch, head, position, feature."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from pyre import Error
from pyre.ir import Size, finfo
from pyre.ir.sizes import at_most, is_symbolic, largest
from pyre_stablehlo.tensors import Tensor, arange, broadcast_to, concatenate, constant, stack, where


def check_rank(x: Tensor, what: str, *ranks: int) -> None:
    if x.ndim not in ranks:
        raise Error(f"its {what} must have the rank {' or '.join(map(str, ranks))}, but is {x.type}")


def split_heads(x: Tensor, count: Size) -> Tensor:
    """Heads that stand side by side in the last dimension. A tensor of rank 4 is split already."""
    check_rank(x, "input", 3, 4)
    if x.ndim == 4:
        return x
    batch, length, width = x.shape
    if at_most(count, 0) or (not is_symbolic(width, count) and width % count):
        raise Error(f"cannot split {x.type} into {count} heads")
    return x.reshape([batch, length, count, width // largest(count, 1)]).transpose(0, 2, 1, 3)


def merge_heads(x: Tensor) -> Tensor:
    batch, count, length, width = x.shape
    return x.transpose(0, 2, 1, 3).reshape([batch, length, count * width])


def after(past: Tensor | None, x: Tensor) -> Tensor:
    """Keys or values, with those of earlier calls before them."""
    if past is None:
        return x
    check_rank(past, "past", 4)
    return concatenate([past, x], 2)


def distances(q: Tensor, k: Tensor, start: Tensor | Size) -> Tensor:
    """How far each key lies behind each query, if the first query has the position `start`."""
    return arange(q.shape[2], like=q)[:, None] + start - arange(k.shape[2], like=k)


class Stages(NamedTuple):
    """The result of attention, and the matrices on the way to it. Narrow floats are widened in all of them."""

    result: Tensor
    scores: Tensor
    capped: Tensor
    masked: Tensor
    weights: Tensor


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    softcap: float = 0,
    biases: Sequence[Tensor] = (),
    allowed: Sequence[Tensor] = (),
    sink: Tensor | None = None,
) -> Stages:
    """Several heads of `q` may share one of `k` and `v`. A query that may see no key gives zeros.

    `sink` is the score of one more key, whose value is zero.
    """
    (batch, count, length, width), groups, keys = q.shape, k.shape[1], k.shape[2]
    if groups == 0 or (not is_symbolic(count, groups) and count % groups):
        raise Error(f"cannot share {groups} heads of keys between {count} heads of queries")
    shared = 1 if count == groups else count // largest(groups, 1)

    def product(a: Tensor, b: Tensor) -> Tensor:
        rows = a.reshape([batch, groups, shared * length, a.shape[3]])
        return (rows @ broadcast_to(b, [batch, groups, *b.shape[2:]])).reshape([batch, count, length, b.shape[3]])

    scores = product(q.widened(), k.widened().transposed)
    if scale is None and is_symbolic(width):
        scores /= constant(q.build, width, scores.element).sqrt()
    else:
        scores *= max(width, 1) ** -0.5 if scale is None else scale
    masked = capped = (scores / softcap).tanh() * softcap if softcap > 0 else scores
    for bias in biases:
        bias = broadcast_to(bias.astype(scores.element), [batch, count, length, keys])
        masked = where(bias == -math.inf, bias, masked + bias)
    if allowed:
        seen = functools.reduce(operator.and_, (broadcast_to(each, scores.shape) for each in allowed))
        masked = where(seen, masked, -math.inf)
    top = masked.max(-1, keepdims=True).maximum(float(finfo(scores.dtype).min) if sink is None else sink)
    powers = (masked - top).exp()
    total = powers.sum(-1, keepdims=True)
    weights = powers / (total.maximum(1) if sink is None else total + (sink - top).exp())  # it is 0, or at least 1
    return Stages(product(weights, v.astype(scores.element)), scores, capped, masked, weights)


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """Turns pairs of the first features of each head. The angles are laid out as batch, position, pair."""
    check_rank(cos, "table of cosines", 3)
    check_rank(sin, "table of sines", 3)
    *outer, width = x.shape
    pairs = cos.shape[2]
    cos, sin = (broadcast_to(each.widened()[:, None], [*outer, pairs]) for each in (cos, sin))
    turning, rest = x.box([0] * 4, [*outer, 2 * pairs]), x.box([0, 0, 0, 2 * pairs], [*outer, width - 2 * pairs])
    axis = 4 if interleaved else 3
    halves = turning.widened().reshape([*outer, pairs, 2] if interleaved else [*outer, 2, pairs]).moveaxis(axis, 0)
    a, b = halves[0], halves[1]
    turned = stack([a * cos - b * sin, a * sin + b * cos], axis).reshape(turning.shape)
    return concatenate([turned.astype(x.element), rest], 3)
