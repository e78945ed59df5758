"""What all kinds of attention are made of. Heads are laid out as batch, head, position, feature."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import at_most, is_symbolic, largest
from pyre_stablehlo.tensors import (
    Attention,
    Tensor,
    arange,
    attention,
    broadcast_to,
    concatenate,
    stack,
)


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


def attend(
    q: Tensor, k: Tensor, v: Tensor, *, biases: Sequence[Tensor] = (), allowed: Sequence[Tensor] = (), **how: Any
) -> Attention:
    """A bias of negative infinity hides even a key that is NaN."""
    (batch, count, _, _), groups = q.shape, k.shape[1]
    if groups == 0 or (not is_symbolic(count, groups) and count % groups):
        raise Error(f"cannot share {groups} heads of keys between {count} heads of queries")
    k, v = (broadcast_to(x, [batch, groups, *x.shape[2:]]) for x in (k, v))
    seen = [bias.astype(q.widened().element) != -math.inf for bias in biases]
    return attention(q, k, v, biases=biases, allowed=[*allowed, *seen], **how)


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
