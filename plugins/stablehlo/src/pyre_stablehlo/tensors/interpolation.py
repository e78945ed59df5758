"""Values between a tensor's elements. A tap is a position along one axis, and its share in a value."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

from pyre.ir import Size
from pyre_stablehlo.tensors.indexing import gather
from pyre_stablehlo.tensors.tensor import Tensor, where

Tap = tuple[Tensor, Tensor]
_REACH = {"linear": 1, "cubic": 2}  # the distance from which an element has no weight


def tap_weight(distance: Tensor, mode: str, a: float = -0.75) -> Tensor:
    """A triangle, or the cubic of Keys (1981)."""
    d = abs(distance)
    if mode == "linear":
        return (1 - d).maximum(0)
    return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0))


def taps_at(point: Tensor, size: Size, mode: str = "linear") -> list[Tap]:
    point = point.clip(-3, size + 2)  # so that it fits an integer
    before, fraction = point.floor().astype("int32"), point - point.floor()
    return [(before + k, tap_weight(fraction - k, mode)) for k in range(1 - _REACH[mode], 1 + _REACH[mode])]


def corners(x: Tensor, leading: Sequence[Tensor], taps: Sequence[Sequence[Tap]]) -> list[Tensor]:
    """The weighted elements that add up to each point's value, with the channels first. Outside `x`, they are 0.

    `x` has axes that `leading` indexes, then the channels, then an axis for each list of taps.
    """
    sizes, terms = x.shape[len(leading) + 1 :], []
    images = x.reshape([*x.shape[: len(leading) + 1], math.prod(sizes)])  # so that all channels share one offset
    for corner in itertools.product(*taps):
        places, weights = zip(*corner)
        is_inside = functools.reduce(operator.and_, ((at >= 0) & (at < size) for at, size in zip(places, sizes)))
        offset = functools.reduce(operator.add, (at * math.prod(sizes[i + 1 :]) for i, at in enumerate(places)))
        elements = where(is_inside, gather(images, [*leading, offset], [*range(len(leading)), -1], 1), 0)
        terms.append(elements * functools.reduce(operator.mul, weights))
    return terms
