"""Convolutions, and their gradients. Narrow floats are summed in f32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyre.ir import Size
from pyre_stablehlo.tensors import Tensor, conv, conv_transpose
from pyre_torch.ops.operands import along, each_axis, wide
from pyre_torch.rules import rule

Numbers = Sequence[int]


def _window(w: Tensor, strides: Numbers, padding: Numbers, dilations: Numbers, groups: int) -> dict[str, Any]:
    rank = w.ndim - 2
    steps = {"strides": each_axis(strides, rank), "dilations": each_axis(dilations, rank)}
    return {**steps, "padding": [(n, n) for n in each_axis(padding, rank)], "groups": groups, "dtype": wide(w.dtype)}


def _extended(window: dict[str, Any], extras: Sequence[Size]) -> dict[str, Any]:
    """For a transposed convolution, whose result gets this much more at its end."""
    return window | {"padding": [(low, high - extra) for (low, high), extra in zip(window["padding"], extras)]}


@rule("convolution", "_convolution")
def convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    strides: Numbers,
    padding: Numbers,
    dilations: Numbers,
    transposed: bool,
    output_padding: Numbers,
    groups: int,
    *_: bool,
) -> Tensor:
    window = _window(w, strides, padding, dilations, groups)
    if transposed:
        y = conv_transpose(x, w, **_extended(window, each_axis(output_padding, w.ndim - 2)))
    else:
        y = conv(x, w, **window)
    return y if bias is None else y + along(bias.astype(y.element), 1, y.ndim)


def _unreached(x: Tensor, w: Tensor, y: Tensor, window: dict[str, Any]) -> list[Size]:
    """How many elements of the padded `x` lie beyond the last window."""
    axes = zip(x.shape[2:], w.shape[2:], y.shape[2:], window["strides"], window["dilations"], window["padding"])
    return [n + sum(edges) - (count - 1) * step - (taps - 1) * gap - 1 for n, taps, count, step, gap, edges in axes]


def _kernel_gradient(x: Tensor, w: Tensor, grad: Tensor, window: dict[str, Any]) -> Tensor:
    """A convolution in which the batch and the channels have changed places, and so have strides and dilations."""
    (batch, channels, *image), groups = x.shape, window["groups"]
    images = x.reshape([batch, groups, channels // groups, *image]).transpose(2, 1, 0, *range(3, x.ndim + 1))
    turned = _extended(window, _unreached(x, w, grad, window))
    turned |= {"strides": window["dilations"], "dilations": window["strides"]}
    return conv(images.reshape([channels // groups, groups * batch, *image]), grad.moveaxis(0, 1), **turned).moveaxis(
        0, 1
    )


@rule("convolution_backward")
def convolution_backward(
    grad: Tensor,
    x: Tensor,
    w: Tensor,
    bias_sizes: Numbers | None,
    strides: Numbers,
    padding: Numbers,
    dilations: Numbers,
    transposed: bool,
    output_padding: Numbers,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    window = _window(w, strides, padding, dilations, groups)
    large, small = (grad, x) if transposed else (x, grad)
    fitting = _extended(window, _unreached(large, w, small, window))
    return (
        (conv if transposed else conv_transpose)(grad, w, **fitting) if wanted[0] else None,
        _kernel_gradient(large, w, small, window) if wanted[1] else None,
        grad.widened().sum([0, *range(2, grad.ndim)]) if wanted[2] else None,
    )
