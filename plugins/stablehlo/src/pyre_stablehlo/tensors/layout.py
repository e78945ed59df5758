"""Counting, joining, cutting, repeating and padding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from pyre import Error
from pyre.ir import Builder, Size, i32, i64, tensor
from pyre.ir.sizes import at_most, ceiling, largest
from pyre_stablehlo.tensors.element_types import element_type
from pyre_stablehlo.tensors.indexing import take
from pyre_stablehlo.tensors.spans import axis_of, sizes_of
from pyre_stablehlo.tensors.tensor import Operand, Tensor, as_tensors, broadcast_to, emit, where

Pairs = Sequence[tuple[Size, Size]]


def arange(start: Size, stop: Size | None = None, step: int = 1, *, like: Tensor | Builder, dtype: Any = i32) -> Tensor:
    """As in numpy, for whole numbers. `like` tells the builder."""
    start, stop = (0, start) if stop is None else (start, stop)
    if not step:
        raise Error("a range cannot have the step 0")
    count = largest(ceiling(stop - start if step > 0 else start - stop, abs(step)), 0)
    element, is_plain = element_type(dtype), start == 0 and step == 1
    type = tensor(sizes_of([count]), element if is_plain or element is i32 else i64)
    (counts,) = emit(like.build if isinstance(like, Tensor) else like, "stablehlo.iota", dimension=0, type=type)
    return counts if is_plain else (counts * step + start).astype(element)


def concatenate(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    axis = axis_of(axis, parts[0].ndim)
    parts = [part for part in parts if part.shape[axis : axis + 1] != (0,)] or parts[:1]
    return parts[0].emit("stablehlo.concatenate", parts, dimension=axis) if parts[1:] else parts[0]


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([part.unsqueeze(axis) for part in parts], axis)


def split(x: Tensor, sizes: Sequence[Size], axis: int = 0) -> list[Tensor]:
    """Pieces of these sizes, one after another."""
    axis = axis_of(axis, x.ndim)
    return [
        x.box([start * (i == axis) for i in range(x.ndim)], [*x.shape[:axis], size, *x.shape[axis + 1 :]])
        for start, size in zip(accumulate(sizes_of(sizes), initial=0), sizes)
    ]


def tile(x: Tensor, repeats: Sequence[Size]) -> Tensor:
    x, repeats = x.unsqueeze(range(len(repeats) - x.ndim)), [*[1] * (x.ndim - len(repeats)), *sizes_of(repeats)]
    copies = broadcast_to(x, [size for pair in zip(repeats, x.shape) for size in pair], range(1, 2 * x.ndim, 2))
    return copies.reshape(count * size for count, size in zip(repeats, x.shape))


def _reflected(at: Tensor, size: Size) -> Tensor:
    period = largest(2 * size - 2, 1)
    at %= period
    return where(at < size, at, period - at)


_SOURCES: dict[str, Callable[[Tensor, Size], Tensor]] = {
    "edge": lambda at, size: at.clip(0, size - 1),
    "reflect": _reflected,
    "wrap": lambda at, size: at % largest(size, 1),
}


def pad(x: Tensor, widths: Pairs, value: Operand = 0, *, mode: str = "constant") -> Tensor:
    """`widths` has the elements to add before and after each of the last dimensions. A negative number crops."""
    widths = [*[(0, 0)] * (x.ndim - len(widths)), *((low, high) for low, high in widths)]
    if mode != "constant" and mode not in _SOURCES:
        raise Error(f"the mode of padding must be constant, edge, reflect or wrap, not '{mode}'")
    if mode == "constant" and set(widths) - {(0, 0)}:
        (low, high), filler = zip(*widths), as_tensors(x, value)[1].reshape(())
        return x.emit("stablehlo.pad", x, filler, low=low, high=high, interior=[0] * len(widths))
    for axis, (before, after) in enumerate(widths):
        if before or after:
            x = _extended(x, axis, before, after, _SOURCES[mode])
    return x


def _extended(x: Tensor, axis: int, before: Size, after: Size, source: Callable[[Tensor, Size], Tensor]) -> Tensor:
    size = x.shape[axis]

    def part(start: Size, stop: Size) -> Tensor:
        return take(x, source(arange(start, stop, like=x), size), axis)

    if at_most(0, before) and at_most(0, after):  # only the edges are gathered
        return concatenate([part(-before, 0), x, part(size, size + after)], axis)
    return part(-before, size + after)


def pad_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """`x` with zeros after its elements, up to `shape`."""
    return pad(x, [(0, new - old) for new, old in zip(shape, x.shape)])
