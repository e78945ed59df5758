"""Pools over windows and over whole images."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import at_most, largest
from pyre_onnx.operands import sizes
from pyre_onnx.rules import Node, rule
from pyre_onnx.windows import SAME, Numbers, Window, along, keywords, padded, spatial, windows
from pyre_stablehlo.tensors import Tensor, arange, constant, pool, pooled_positions, positions, scatter


def _windows(
    x: Tensor,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = None,
    kernel_shape: Sequence[int] = (),
    pads: Numbers = None,
    strides: Numbers = None,
    **others: Any,
) -> list[Window]:
    if others:
        raise Error(f"a pool has no attribute {next(iter(others))}")
    placed = padded(windows(len(spatial(x)), kernel_shape, strides, dilations, pads), spatial(x), auto_pad)
    return list(map(Window.rounded_up, placed, spatial(x))) if ceil_mode and auto_pad not in SAME else placed


def _pool(x: Tensor, kind: str, placed: Sequence[Window]) -> Tensor:
    return pool(x, kind, [window.taps for window in placed], **keywords(placed))


def _space(x: Tensor) -> range:
    return range(2, 2 + len(spatial(x)))


def _norm(x: Tensor, p: int, add_up: Callable[[Tensor], Tensor]) -> Tensor:
    if p <= 0:
        raise Error(f"p must be positive, not {p}")
    size = abs(x.widened())
    norm = add_up(size) if p == 1 else add_up(size * size).sqrt() if p == 2 else add_up(size**p) ** (1 / p)
    return norm.astype(x.element)


@rule("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(_space(x), keepdims=True)


@rule("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(_space(x), keepdims=True)


@rule("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return _norm(x, p, lambda powers: powers.sum(_space(x), keepdims=True))


@rule("LpPool")
def lp_pool(x: Tensor, *, p: int = 2, **attributes: Any) -> Tensor:
    return _norm(x, p, lambda powers: _pool(powers, "sum", _windows(x, **attributes)))


@rule("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int = 0, ceil_mode: int = 0, **attributes: Any) -> Tensor:
    placed = _windows(x, ceil_mode=ceil_mode, **attributes)
    sums, counts = _pool(x.widened(), "sum", placed), list[Any]()
    for axis, window, given in zip(_space(x), placed, _windows(x, **attributes)):
        size = x.shape[axis]
        if count_include_pad:  # but not what rounding up has added
            size, window = size + given.low + given.high, replace(window, low=0, high=window.high - given.high)
        if at_most(window.low, 0) and at_most(window.high, 0):
            counts.append(window.taps)
        else:
            counts.append(along(_pool(constant(x.build, 1, sums.element, [size]), "sum", [window]), axis, x.ndim))
    return (sums / math.prod(counts)).astype(x.element)


@rule("MaxPool")
def max_pool(x: Tensor, *, node: Node, storage_order: int = 0, **attributes: Any) -> tuple[Tensor, ...]:
    placed = _windows(x, **attributes)
    y = _pool(x, "max", placed)
    if node.outputs < 2:
        return (y,)
    image = spatial(x)
    at = pooled_positions(x, y, [window.positions(size, x) for window, size in zip(placed, image)]).astype("i8")
    planes = arange(x.shape[0] * x.shape[1], like=x, dtype="i8").reshape(x.shape[:2]) * math.prod(image)
    return y, along(planes, 0, x.ndim) + (_column_major(at, image) if storage_order else at)


def _column_major(at: Tensor, image: Sequence[Size]) -> Tensor:
    turned = at * 0
    for size in reversed(image):
        turned, at = turned * size + at.fmod(largest(size, 1)), at / largest(size, 1)
    return turned


@rule("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    placed = windows(len(spatial(x)), kernel_shape, strides, None, pads)
    shape = [*x.shape[:2], *map(Window.covered, placed, spatial(x))] if output_shape is None else sizes(output_shape)
    blank = constant(x.build, 0, x.element, [math.prod(shape)])
    return scatter(blank, [positions(indices, blank.size, negative=False)], [0], x).reshape(shape)
