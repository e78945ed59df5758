"""Values between a tensor's elements."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from pyre import Error
from pyre.ir import Size
from pyre_stablehlo.tensors import Tensor, gather, where

T = TypeVar("T")
REACH = {"linear": 1, "cubic": 2}  # the distance from which an element has no weight


class Tap(NamedTuple):
    """An element along one axis, and its share in a value."""

    at: Tensor
    weight: Tensor


def chosen(table: Mapping[str, T], word: str, attribute: str) -> T:
    if word not in table:
        raise Error(f"{attribute} must be one of {', '.join(table)}, not '{word}'")
    return table[word]


def total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def weight_at(distance: Tensor, mode: str, a: float = -0.75) -> Tensor:
    """A triangle, or the cubic of Keys (1981)."""
    d = abs(distance)
    if mode == "linear":
        return (1 - d).maximum(0)
    return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0))


def taps_around(before: Tensor, fraction: Tensor, mode: str, a: float = -0.75) -> list[Tap]:
    """The neighbours of the point that is `fraction` past the element `before`."""
    return [Tap(before + k, weight_at(fraction - k, mode, a)) for k in range(1 - REACH[mode], 1 + REACH[mode])]


def taps_at(point: Tensor, size: Size, mode: str = "linear") -> list[Tap]:
    point = point.clip(-3, size + 2)  # so that it fits an integer
    return taps_around(point.floor().astype("int32"), point - point.floor(), mode)


def inside(at: Tensor, size: Size) -> Tensor:
    return (at >= 0) & (at < size)


def corners(x: Tensor, leading: Sequence[Tensor], taps: Sequence[Sequence[Tap]]) -> list[Tensor]:
    """The weighted elements that add up to each point's value, with the channels first. Outside `x`, they are 0.

    `x` has axes that `leading` indexes, then the channels, then an axis for each list of taps.
    """
    axes, sizes, terms = [i for i in range(x.ndim) if i != len(leading)], x.shape[len(leading) + 1 :], []
    for corner in itertools.product(*taps):
        elements = gather(x, [*leading, *(tap.at for tap in corner)], axes, 1)
        is_inside = functools.reduce(operator.and_, (inside(tap.at, size) for tap, size in zip(corner, sizes)))
        terms.append(where(is_inside, elements, 0) * functools.reduce(operator.mul, (tap.weight for tap in corner)))
    return terms


def as_floats(x: Tensor) -> Tensor:
    return x.widened() if x.type.is_float or x.type.is_complex else x.astype("f8" if x.type.bits > 16 else "f4")
