"""Sliding windows: convolutions, pools and running totals. Images are laid out as batch, channels, space."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import ceiling, is_symbolic, largest, natural, typical
from pyre_stablehlo.ops.convolution import ConvDimensions
from pyre_stablehlo.ops.windows import Window
from pyre_stablehlo.tensors.control import as_size
from pyre_stablehlo.tensors.element_types import element_type
from pyre_stablehlo.tensors.indexing import scatter, take
from pyre_stablehlo.tensors.layout import Pairs, arange, pad
from pyre_stablehlo.tensors.spans import axis_of
from pyre_stablehlo.tensors.tensor import Tensor, constant, flip, reducer, spread, where

Steps = Sequence[int] | None
_CHUNK, _MANY_CHUNKS = 32, 32
_COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def _window(rank: int, strides: Steps, padding: Pairs | None, dilations: Steps, spacing: Steps = None) -> Window:
    if any(given is not None and len(given) != rank for given in (strides, padding, dilations, spacing)):
        raise Error(f"needs strides, padding and dilations for {rank} dimensions")
    steps = [None if given is None else tuple(map(int, given)) for given in (strides, spacing, dilations)]
    if any(step < 1 for given in steps for step in given or ()):
        raise Error("needs strides and dilations of at least 1")
    return Window.of(rank, steps[0], tuple((low, high) for low, high in padding or ()), *steps[1:])


def _check_images(x: Tensor, kernel: Tensor, groups: int) -> None:
    if not 2 <= x.ndim == kernel.ndim or groups < 1 or (not is_symbolic(n := kernel.shape[0]) and n % groups):
        raise Error(f"cannot convolve {x.type} with {kernel.type} in {groups} groups")


def _convolve(x: Tensor, kernel: Tensor, window: Window, groups: int, dtype: Any) -> Tensor:
    spaced_sizes = [(size - 1) * step + 1 if size else 0 for size, step in zip(x.shape[2:], window.base_dilations)]
    dense = replace(window, base_dilations=(1,) * len(spaced_sizes))
    shape = [x.shape[0], kernel.shape[0], *dense.count(tuple(spaced_sizes), kernel.shape[2:])]
    fields: dict[str, Any] = {"padding": window.padding, "lhs_dilation": window.base_dilations}
    if is_symbolic(*(edge for pair in window.padding for edge in pair)):
        spaced = spread(x, [1, 1, *window.base_dilations]) if set(window.base_dilations) != {1} else x
        x, fields = pad(spaced, window.padding), {}
    image = tuple(range(x.ndim))
    return x.emit(
        "stablehlo.convolution",
        x,
        kernel,
        numbers=ConvDimensions.of(image, (1, 0, *image[2:]), image),
        strides=window.strides,
        rhs_dilation=window.dilations,
        feature_groups=groups,
        batch_groups=1,
        type=x.type.with_shape(shape).with_element(element_type(dtype or x.element)),
        **fields,
    )


def conv(
    x: Tensor,
    kernel: Tensor,
    *,
    strides: Steps = None,
    padding: Pairs | None = None,
    dilations: Steps = None,
    groups: int = 1,
    dtype: Any = None,
) -> Tensor:
    """The kernel is laid out as output channels, input channels of a group, space. The sums are made in `dtype`."""
    _check_images(x, kernel, groups)
    return _convolve(x, kernel, _window(x.ndim - 2, strides, padding, dilations), groups, dtype)


def conv_transpose(
    x: Tensor,
    kernel: Tensor,
    *,
    strides: Steps = None,
    padding: Pairs | None = None,
    dilations: Steps = None,
    groups: int = 1,
    dtype: Any = None,
) -> Tensor:
    """The transpose of `conv` with the same arguments. So `padding` crops the result, and a negative one extends it.

    A symbolic size that has a stride must not be 0.
    """
    _check_images(x, kernel, groups)
    forward, (inputs, outputs, *taps) = _window(x.ndim - 2, strides, padding, dilations), kernel.shape
    for size, step in zip(x.shape[2:], forward.strides):
        if step > 1 and is_symbolic(filled := natural(size - 1)):
            x.build.op(
                "size.require", condition=filled, message="a transposed convolution needs an input that is not empty"
            )
    grouped = kernel.reshape([groups, inputs // groups, outputs, *taps]).moveaxis(1, 2)
    turned = flip(grouped.reshape([groups * outputs, inputs // groups, *taps]), *range(2, x.ndim))
    reaches = [(size - 1) * step for size, step in zip(taps, forward.dilations)]
    edges = [(reach - low, reach - high) for reach, (low, high) in zip(reaches, forward.padding)]
    return _convolve(x, turned, _window(x.ndim - 2, None, edges, dilations, strides), groups, dtype)


def pool(
    x: Tensor,
    kind: str,
    sizes: Sequence[Size],
    *,
    strides: Steps = None,
    padding: Pairs | None = None,
    dilations: Steps = None,
) -> Tensor:
    """The sum, prod, max or min of each window over the last dimensions. Padding takes no part in it."""
    if kind not in _COMBINERS or len(sizes) > x.ndim:
        raise Error(f"cannot take the {kind} of windows of the shape {list(sizes)} in {x.type}")
    window, (start, body) = _window(len(sizes), strides, padding, dilations), reducer(x, _COMBINERS[kind])
    ones = (1,) * (x.ndim - len(sizes))
    return x.emit(
        "stablehlo.reduce_window",
        [x],
        [start],
        sizes=(*ones, *sizes),
        strides=ones + window.strides,
        dilations=ones + window.dilations,
        padding=((0, 0),) * len(ones) + window.padding,
        body=body(),
    )


def pooled_positions(x: Tensor, y: Tensor, windows: Sequence[Tensor]) -> Tensor:
    """Where in its flat image each window of `x` first has its element of `y`, or else its last NaN.

    For each of the last dimensions, `windows` has a row of positions for each window. Padding is out of range.
    """
    first = x.ndim - len(windows)
    taps, end = range(first + 1, first + 2 * len(windows), 2), math.prod(x.shape[first:])
    flat, found, inside = constant(x.build, 0, "i4"), x, constant(x.build, True, bool)
    for tap, at, size in zip(taps, windows, x.shape[first:]):
        found, at = take(found, at, tap - 1), at.unsqueeze(range(2, taps[-1] - tap + 2))
        flat, inside = flat * size + at, inside & (at >= 0) & (at < size)
    best = where(inside, where(found.isnan(), ~flat, where(found == y.unsqueeze(taps), flat, end)), end).min(taps)
    return where(best < 0, ~best, best)


def cumulative(x: Tensor, kind: str, axis: int, *, reverse: bool = False) -> Tensor:
    """The sum, prod, max or min of each element and all before it, or with `reverse`, all after it."""
    axis = axis_of(axis, x.ndim)
    length, after = largest(x.shape[axis], 1), x.ndim - axis - 1
    edges = (0, length - 1) if reverse else (length - 1, 0)
    return pool(x, kind, [length, *[1] * after], padding=[edges, *[(0, 0)] * after])


def _how_many(chosen: Tensor) -> Size:
    return as_size(chosen.astype("int32").sum())


def _compacted(chosen: Tensor, count: Size) -> Tensor:
    """The positions of the elements that are true, which are so many."""
    places = where(chosen, cumulative(chosen.astype("int32"), "sum", 0) - 1, -1)
    return scatter(constant(chosen.build, 0, "int32", [count]), [places], [0], arange(chosen.size, like=chosen))


def nonzero(x: Tensor) -> list[Tensor]:
    """For each dimension, the positions of the elements that are not zero. Their number is a new symbol."""
    if x.ndim and (known := x.value.constant) is not None:
        return [constant(x.build, at, "int32") for at in known.astype(bool).nonzero()]
    chosen = x.astype(bool).reshape([x.size])
    if typical(x.size) < _MANY_CHUNKS * _CHUNK:
        found = _compacted(chosen, _how_many(chosen))
    else:  # vectors pass over the chunks that have none
        chunks = pad(chosen, [(0, -x.size % _CHUNK)]).reshape([ceiling(x.size, _CHUNK), _CHUNK])
        is_busy = chunks.any(1)
        busy = _compacted(is_busy, _how_many(is_busy))
        found = _compacted(take(chunks, busy).reshape([busy.size * _CHUNK]), _how_many(chosen))
        found = take(busy, found / _CHUNK) * _CHUNK + found.fmod(_CHUNK)
    places = []
    for size in x.shape[:0:-1]:
        places.append(found.fmod(largest(size, 1)))
        found /= largest(size, 1)
    return [found, *reversed(places)][: x.ndim]
