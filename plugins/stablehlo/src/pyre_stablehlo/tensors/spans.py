"""What Python's indices, slices and -1 mean where sizes are symbolic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest, natural, quotient, smallest

Axes = int | Iterable[int] | None  # None for all
_ENDLESS = 1 << 62  # exporters write an open end as the largest integer


@dataclass(frozen=True)
class Span:
    """The elements from `start` up to `stop`, in a dimension that is first reversed if `backward`."""

    start: Size
    stop: Size
    step: Size = 1
    backward: bool = False

    @property
    def count(self) -> Size:
        return ceiling(self.stop - self.start, self.step)

    @staticmethod
    def of(item: slice | Size, size: Size) -> Span:
        if not isinstance(item, slice):
            start = _from_start(item, size)
            if at_most(size, start) or at_most(start, -1):
                raise Error(f"the index {item} is out of range for a dimension of size {size}")
            return Span(start, start + 1)
        step = 1 if item.step is None else item.step
        if not step:
            raise Error("a slice cannot have the step 0")

        def edge(at: Size | None, default: Size, least: Size) -> Size:
            if at is None:
                return default
            if not is_symbolic(at) and abs(at := int(at)) >= _ENDLESS:
                return size if (at > 0) == (step > 0) else least
            at = _from_start(at, size)
            return smallest(largest(at if step > 0 else size - 1 - at, least), size)

        start = edge(item.start, 0, 0)
        return Span(start, edge(item.stop, size, start), abs(step), bool(step < 0))


def _from_start(at: Size, size: Size) -> Size:
    at = at if is_symbolic(at) else int(at)
    return at + size * (1 - natural(at))


def spelled_out(index: Any, rank: int) -> list[Any]:
    """The items of an index: one for each dimension, and None for each new one."""
    items = list(index) if isinstance(index, tuple) else [index]
    gap = next((i for i, item in enumerate(items) if item is ...), len(items))
    if (named := sum(item is not None and item is not ... for item in items)) > rank:
        raise Error(f"a tensor of rank {rank} cannot take {named} indices")
    items[gap : gap + 1] = [slice(None)] * (rank - named)
    return items


def axis_of(axis: int, rank: int) -> int:
    """The dimension that `axis` names, counting from the end if it is negative."""
    if not -rank <= axis < rank:
        raise Error(f"a tensor of rank {rank} has no axis {axis}")
    return int(axis) % rank


def axes_of(axes: Axes, rank: int) -> list[int]:
    given = range(rank) if axes is None else list(axes) if isinstance(axes, Iterable) else [axes]
    if len(set(found := [axis_of(axis, rank) for axis in given])) < len(found):
        raise Error(f"the axes {list(given)} name a dimension twice")
    return found


def sizes_of(shape: Iterable[Size]) -> tuple[Size, ...]:
    """The shape with Python's integers in place of numpy's."""
    sizes = tuple(size if is_symbolic(size) else int(size) for size in shape)
    if any(at_most(size, -1) for size in sizes):
        raise Error(f"the shape {list(sizes)} has a negative size")
    return sizes


def completed(shape: Sequence[Size], count: Size) -> tuple[Size, ...]:
    """The shape, with the size that makes it hold `count` elements in place of a -1."""
    rest = math.prod(sizes_of(size for size in shape if size != -1))
    if -1 not in shape:
        return sizes_of(shape)
    if list(shape).count(-1) > 1 or not rest:
        raise Error(f"the shape {list(shape)} does not tell what -1 stands for")
    missing = quotient(count, rest)
    return sizes_of(
        (count // largest(rest, 0) if missing is None else missing) if size == -1 else size for size in shape
    )
