"""Reads the inputs that steer an operator, such as axes and sizes. Older operator sets give them as attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import is_symbolic
from pyre_stablehlo.tensors import Tensor, as_size, axis_of, cond, constant, elements, positions, require, where

Ints = Tensor | Sequence[int]
Entry = Size | Tensor  # a number or a symbolic size, or else a scalar that only the run can tell

NEEDS_SIZE = "a rank cannot depend on a dynamic size"  # by these words a session knows to compile for the size
_MOST_CASES = 70  # of axes that come from data, each of which is compiled


class Misfit(Error):
    """An operator cannot take these sizes. In a branch, that matters only to a call that gets there."""


def is_known(x: Tensor | Sequence[Any]) -> bool:
    """Whether it holds plain numbers."""
    return not isinstance(x, Tensor) or (x.known is not None and not is_symbolic(*x.known.flat))


def known(x: Tensor | Sequence[Any], what: str) -> list[Any]:
    """Numbers that the program's structure depends on, so that they cannot wait for the call."""
    if not isinstance(x, Tensor):
        return list(x)
    if (array := x.known) is None or is_symbolic(*array.flat):
        raise Error(f"its {what} must be known while compiling, and cannot be computed in a call")
    return array.reshape(-1).tolist()


def entries(x: Ints) -> list[Entry]:
    """Each element, as far as it is known."""
    if not isinstance(x, Tensor):
        return list(x)
    if is_symbolic(x.size):
        raise Error(f"the length of a list of axes or sizes must be fixed, and is {x.size}")
    if x.known is not None and x.type.is_integer:
        return x.known.reshape(-1).tolist()
    return [each if each.known is None else as_size(each) for each in elements(x.astype(np.int64))]


def sizes(x: Ints) -> list[Size]:
    """Numbers or symbolic sizes. One that comes from data is a new symbol, and must not be negative."""
    return [as_size(entry) if isinstance(entry, Tensor) else entry for entry in entries(x)]


def scalar(entry: Entry, like: Tensor) -> Tensor:
    return entry if isinstance(entry, Tensor) else constant(like.build, entry, np.int64)


def check(like: Tensor, condition: Size, message: str, *shown: Size) -> None:
    """A condition on sizes must be 1: now, or else in each call. `{0}` in the message is the first of `shown`."""
    if is_symbolic(condition):
        like.build.op("size.require", condition=condition, message=message, shown=shown)
    elif not condition:
        raise Misfit(message.format(*shown))


def axes_of(axes: Ints, rank: int) -> list[int]:
    found = [axis_of(int(axis), rank) for axis in known(axes, "axes")]
    if len(set(found)) < len(found):
        raise Error(f"the axes {found} name a dimension twice")
    return found


def for_axes(axes: Ints, rank: int, body: Callable[[list[int]], Tensor]) -> Tensor:
    """`body` of the axes, whose order must not matter. If they come from data, a branch chooses among all sets."""
    if not isinstance(axes, Tensor) or is_known(axes) or math.comb(rank, int(axes.size)) > _MOST_CASES:
        return body(axes_of(axes, rank))
    if axes.size > rank:
        raise Error(f"a tensor of rank {rank} does not have {axes.size} axes")
    bits = 1 << positions(axes.astype(np.int64), rank)
    chosen = bits.sum()
    require(((bits.reshape([-1, 1]) == bits.reshape([-1])).astype(np.int32).sum(1)) == 1, "an axis is named twice")

    def choose(first: tuple[int, ...], *others: tuple[int, ...]) -> list[Tensor]:
        if not others:
            return [body(list(first))]
        return cond(chosen == sum(1 << axis for axis in first), lambda: choose(first), lambda: choose(*others))

    return choose(*combinations(range(rank), axes.size))[0]


def by_axis(x: Tensor, axes: Ints, given: Sequence[Entry], default: int) -> list[Entry]:
    """An entry for each dimension of `x`, from one for each of `axes`."""
    if len(given) != len(places := entries(axes)):
        raise Error(f"needs a number for each of {len(places)} axes, but has {len(given)}")
    if is_known(axes):
        found = dict(zip(axes_of(axes, x.ndim), given))
        return [found.get(axis, default) for axis in range(x.ndim)]
    chosen = [scalar(default, x)] * x.ndim
    for place, entry in zip(places, given):
        at = positions(scalar(place, x), x.ndim)
        chosen = [where(at == axis, entry, old) for axis, old in enumerate(chosen)]
    return [*chosen]


def one_of(options: dict[str, Any], name: str, what: str) -> Any:
    """What an attribute's text stands for."""
    if name not in options:
        raise Error(f"its {what} must be one of {', '.join(options)}, not '{name}'")
    return options[name]
