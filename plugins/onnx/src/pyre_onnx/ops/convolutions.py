"""Convolutions, and the sum of overlapping blocks."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import agree, is_symbolic, largest, natural
from pyre_onnx.integer_products import conv
from pyre_onnx.interpolation import total
from pyre_onnx.operands import check, sizes
from pyre_onnx.rules import rule
from pyre_onnx.windows import SAME, Numbers, Window, along, counted, keywords, padded, spatial, windows
from pyre_stablehlo.tensors import Tensor, arange, broadcast_to, constant, conv_transpose, corners, scatter, taps_at


def _windows(
    x: Tensor, w: Tensor, kernel_shape: Numbers, strides: Numbers, dilations: Numbers, pads: Numbers
) -> list[Window]:
    kernel = spatial(w)
    if kernel_shape and (len(kernel_shape) != len(kernel) or not all(map(agree, kernel_shape, kernel))):
        raise Error(f"kernel_shape is {kernel_shape}, but the weights are {w.type}")
    return windows(len(spatial(x)), kernel, strides, dilations, pads)


def _with_bias(sums: Tensor, bias: Tensor | None) -> Tensor:
    return sums if bias is None else sums + along(bias.astype(sums.element).reshape(sums.shape[1:2]), 1, sums.ndim)


def _sum_type(x: Tensor) -> Any:
    return "f4" if x.type.is_float and x.type.bits < 32 else x.element


def conv_window(
    x: Tensor,
    w: Tensor,
    /,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
    **others: Any,
) -> dict[str, Any]:
    """The attributes of a convolution as keywords for the builder's `conv`."""
    if others:
        raise Error(f"a convolution has no attribute {next(iter(others))}")
    placed = padded(_windows(x, w, kernel_shape, strides, dilations, pads), spatial(x), auto_pad)
    for window, size in zip(placed, spatial(x)):
        if is_symbolic(size):  # ONNX Runtime needs this too, and it makes the sizes that follow simple
            check(
                x,
                natural(size + window.low + window.high - window.span),
                "a size of {0} has no room for the kernel",
                size,
            )
    return keywords(placed) | {"groups": group}


@rule("Conv")
def convolution(x: Tensor, w: Tensor, b: Tensor | None = None, **attributes: Any) -> Tensor:
    return _with_bias(conv(x, w, dtype=_sum_type(x), **conv_window(x, w, **attributes)), b).astype(x.element)


@rule("ConvTranspose")
def transposed_convolution(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    output_padding: Numbers = None,
    output_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    placed = padded(_windows(x, w, kernel_shape, strides, dilations, pads), spatial(x), auto_pad)
    rank = len(placed)
    wanted = counted(output_shape[2:] if output_shape and len(output_shape) == x.ndim else output_shape, rank, "shape")
    for i, (window, size, extra) in enumerate(zip(placed, spatial(x), counted(output_padding, rank, "output_padding"))):
        if output_shape or auto_pad in SAME:
            whole = window.covered(size) + window.low + window.high + extra
            excess = whole - (wanted[i] if output_shape else size * window.stride)
            window = window.centered(largest(excess, 0), auto_pad)
            extra += largest(-excess, 0)
        placed[i] = replace(window, high=window.high - extra)
    return _with_bias(conv_transpose(x, w, groups=group, dtype=_sum_type(x), **keywords(placed)), b).astype(x.element)


def _grid(placed: Sequence[Window], image: Sequence[Size], like: Tensor) -> list[Tensor]:
    """For each spatial axis, the position of each tap and each window, with both of those flat."""
    rank, places = len(placed), [window.positions(size, like) for window, size in zip(placed, image)]
    taps, counts = [at.shape[1] for at in places], [at.shape[0] for at in places]
    spread = [broadcast_to(at.transposed, [*taps, *counts], [i, rank + i]) for i, at in enumerate(places)]
    return [at.reshape([math.prod(taps), math.prod(counts)]) for at in spread]


@rule("DeformConv")
def deformable_convolution(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    offset_group: int = 1,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    placed = _windows(x, w, kernel_shape, strides, dilations, pads)
    if not placed or min(group, offset_group) < 1:
        raise Error("needs a spatial axis, and at least one group of each kind")
    (batch, channels, *image), grid = x.shape, _grid(placed, spatial(x), x)
    taps, count = grid[0].shape
    shifts = offset.widened().reshape([batch, offset_group, taps, len(image), count])
    points = [taps_at(at.astype(shifts.element) + shifts[:, :, :, i], image[i]) for i, at in enumerate(grid)]
    leading = [along(arange(size, like=x), axis, 4) for axis, size in enumerate([batch, offset_group])]
    samples = total(
        corners(x.widened().reshape([batch, offset_group, channels // offset_group, *image]), leading, points)
    )
    if mask is not None:
        samples *= mask.widened().reshape([batch, offset_group, taps, count])
    columns = samples.moveaxis(0, 2).reshape([batch, group, channels // group * taps, count])
    sums = w.widened().reshape([group, w.shape[0] // group, w.shape[1] * taps]) @ columns
    return _with_bias(sums.reshape([batch, w.shape[0], *map(Window.count, placed, image)]), b).astype(x.element)


@rule("Col2Im")
def columns_to_image(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> Tensor:
    image = sizes(image_shape)
    if x.ndim != 3 or not image:
        raise Error(f"needs columns of rank 3 and an image's shape, not {x.type} and {image}")
    grid = _grid(windows(len(image), sizes(block_shape), strides, dilations, pads), image, x)
    blocks = x.widened().reshape([x.shape[0], x.shape[1] // grid[0].shape[0], *grid[0].shape])
    blank = constant(x.build, 0, blocks.element, [*blocks.shape[:2], *image])
    return scatter(blank, grid, range(2, blank.ndim), blocks, 2, combine=operator.add).astype(x.element)
