"""Cutting and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest, natural, zero
from pyre_onnx.operands import Entry, Ints, by_axis, check, entries, one_of, scalar, sizes
from pyre_onnx.rules import Node, rule
from pyre_stablehlo import tensors
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    as_size,
    axis_of,
    broadcast_to,
    concatenate,
    flip,
    require,
    take,
    where,
)

_END = np.iinfo(np.int64).max
_FAR = 999_999_999  # exporters write an open end as this, or as any larger number


def _along(x: Tensor, axis: int, item: Any) -> Tensor:
    return x[(*[slice(None)] * axis, item)]


def _part(x: Tensor, axis: int, start: Entry, count: Size) -> Tensor:
    """Unlike a slice, it must fit."""
    return x.box([start if i == axis else 0 for i in range(x.ndim)], [*x.shape[:axis], count, *x.shape[axis + 1 :]])


@rule("Slice")
def slice_(x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None) -> Tensor:
    count = len(entries(starts))
    axes, steps = range(count) if axes is None else axes, [1] * count if steps is None else steps
    columns = (by_axis(x, axes, entries(given), default) for given, default in ((starts, 0), (ends, _END), (steps, 1)))
    for axis, (start, end, step) in enumerate(zip(*columns)):
        if isinstance(start, Tensor) or isinstance(end, Tensor) or isinstance(step, Tensor) or is_symbolic(step):
            x = _computed_slice(x, axis, *(scalar(entry, x) for entry in (start, end, step)))
        elif (start, end, step) != (0, _END, 1):
            start, end = (_opened(x, x.shape[axis], edge) for edge in (start, end))
            if step < 0 and at_most(start, -2):  # unlike Python's, it starts at the first element at the latest
                start = largest(start + x.shape[axis], 0) if start > -_END else 0
            x = _along(x, axis, slice(start, end, step))
    return x


def _opened(x: Tensor, size: Size, edge: Size) -> Size:
    """An edge so far away that it is meant as none."""
    if is_symbolic(edge) or not is_symbolic(size) or abs(edge) < _FAR:
        return edge
    if abs(edge) < _END // 2:
        check(x, natural(abs(edge) - 1 - size), f"a dimension of size {{0}} is too long for the edge {edge}", size)
    return _END if edge > 0 else -_END


def _computed_slice(x: Tensor, axis: int, start: Tensor, end: Tensor, step: Tensor) -> Tensor:
    require(step != 0, "a slice cannot have the step 0")
    size, back = x.shape[axis], (step < 0).astype(np.int64)
    start, end = (where(edge < 0, edge + size, edge) for edge in (start, end))
    start, end = start.clip(0, size - back), end.clip(-back, size - back)
    span, stride = (end - start) * (1 - 2 * back), abs(step.maximum(-_END))
    count = as_size(where(span > 0, (span - 1) / stride + 1, 0))
    if step.known == 1:
        return _part(x, axis, start, count)
    return take(x, start + arange(count, like=x, dtype=np.int64) * step, axis)


@rule("Split")
def split_(
    x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int | None = None, node: Node
) -> tuple[Tensor, ...]:
    size, count = x.shape[axis_of(axis, x.ndim)], node.outputs if num_outputs is None else num_outputs
    if split is None or not (lengths := sizes(split)):
        if count < 1:
            raise Error(f"cannot split into {count} pieces")
        each = size // count if num_outputs is None else ceiling(size, count)
        lengths = [*[each] * (count - 1), each if num_outputs is None else size - each * (count - 1)]
    check(x, zero(sum(lengths) - size), "its pieces have {0} elements in all, and the axis {1}", sum(lengths), size)
    return tuple(tensors.split(x, lengths, axis))


@rule("Pad")
def pad(
    x: Tensor,
    pads: Ints,
    value: Tensor | float | None = None,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    one_of(dict.fromkeys(("constant", "reflect", "edge", "wrap")), mode, "mode")
    given, axes = entries(pads), range(x.ndim) if axes is None else axes
    halves = given[: len(given) // 2], given[len(given) // 2 :]
    filler = 0 if value is None or (isinstance(value, Tensor) and value.size == 0) else value
    widths: list[tuple[Size, Size]] = []
    for axis, (low, high) in enumerate(zip(*(by_axis(x, axes, half, 0) for half in halves))):
        if isinstance(low, Tensor) or isinstance(high, Tensor):
            x, low, high = _computed_pad(x, axis, scalar(low, x), scalar(high, x), mode, filler), 0, 0
        widths.append((low, high))
    if mode == "constant":
        return tensors.pad(x, widths, filler)
    x = tensors.pad(x, [(-largest(-low, 0), -largest(-high, 0)) for low, high in widths])
    for axis, (low, high) in enumerate(widths):
        if (low, high) != (0, 0):
            x = _extended(x, axis, largest(low, 0), largest(high, 0), mode)
    return x


def _computed_pad(x: Tensor, axis: int, low: Tensor, high: Tensor, mode: str, filler: Tensor | float) -> Tensor:
    """A gather, which needs one symbol. What a negative width cuts off is not there to be repeated."""
    count = as_size(low + high + x.shape[axis])
    kept = low.minimum(0) + high.minimum(0) + x.shape[axis]
    at = arange(count, like=x, dtype=np.int64) - low.maximum(0)
    if mode == "constant":
        inside = ((at >= 0) & (at < kept)).reshape([count, *[1] * (x.ndim - axis - 1)])
        return where(
            inside, take(x, at - low.minimum(0), axis), filler.reshape(()) if isinstance(filler, Tensor) else filler
        )
    require((kept > 0) | (scalar(count, x) == 0), f"cannot pad an empty dimension in the mode {mode}")
    period = (2 * kept - 2 if mode == "reflect" else kept).maximum(1)
    at = at.clip(0, kept - 1) if mode == "edge" else at % period
    return take(x, where(at < kept, at, period - at) - low.minimum(0), axis)


def _extended(x: Tensor, axis: int, low: Size, high: Size, mode: str) -> Tensor:
    """Pieces of `x` go on both sides. Only padding that may be longer than `x` needs a gather."""
    size, most = x.shape[axis], largest(low, high)
    check(x, 1 - zero(size) * (1 - zero(most)), f"cannot pad an empty dimension in the mode {mode}")
    if is_symbolic(most) or not (
        mode == "edge" or (mode == "reflect" and is_symbolic(size)) or at_most(most + 1, size)
    ):
        return tensors.pad(x, [(low, high), *[(0, 0)] * (x.ndim - axis - 1)], mode=mode)
    if mode == "reflect":
        check(x, natural(size - 1 - most) if most else 1, f"cannot reflect {most} elements of {{0}}", size)

    def piece(count: int, is_after: bool) -> Tensor:
        if mode == "edge":
            edge = _part(x, axis, size - 1 if is_after else 0, 1)
            return broadcast_to(edge, [*x.shape[:axis], count, *x.shape[axis + 1 :]])
        if mode == "wrap":
            return _part(x, axis, 0 if is_after else size - count, count)
        return flip(_part(x, axis, size - 1 - count if is_after else 1, count), axis)

    return concatenate([*([piece(low, False)] if low else []), x, *([piece(high, True)] if high else [])], axis)


@rule("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    if x.ndim < 2:
        raise Error(f"needs matrices, but has {x.type}")
    rows, columns = x.shape[-2:]
    above = arange(columns, like=x) - arange(rows, like=x)[:, None]
    diagonal = 0 if k is None else k.reshape(()).astype(np.int64).clip(-rows, columns).astype(above.element)
    return where(above >= diagonal if upper else above <= diagonal, x, 0)
