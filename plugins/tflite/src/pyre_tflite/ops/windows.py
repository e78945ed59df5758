"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyre import Error
from pyre.ir import Type, f32, i16, i32
from pyre_tflite.quantized import WIDE, accumulator, activated, real, rescale
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor, concatenate

_SAME = 0
_MOST_GROUPS = 1 << 10  # TOSA has none, so each is a convolution of its own


def _pair(node: Node, option: str) -> list[int]:
    return [node.positive(option.format(side)) for side in "hw"]


def _padding(node: Node, size: int, window: int, stride: int) -> tuple[int, int]:
    """The amounts before and after an axis at which the last window ends. The second is negative if it stops short."""
    steps = -(-size // stride) if node["padding"] == _SAME else (size - window) // stride + 1
    if steps < 1:
        raise Error(f"its window of {window} does not fit in {size}")
    total = (steps - 1) * stride + window - size
    return max(total, 0) // 2, total - max(total, 0) // 2


def _sliding(node: Node, x: Tensor, window: Sequence[int]) -> tuple[Tensor, dict[str, Any]]:
    """The part of the image that the windows reach, and the op's `pad` and `stride`."""
    stride, pad = _pair(node, "stride_{}"), []
    for axis, size, length, step in zip((1, 2), x.ranked(4)[1:], window, stride):
        before, after = _padding(node, size, length, step)
        x = x.part(axis, 0, size + after) if after < 0 else x
        pad += [before, max(after, 0)]
    return x, {"pad": pad, "stride": stride}


def _dilated(node: Node, x: Tensor, kernel: Sequence[int]) -> tuple[Tensor, dict[str, Any]]:
    dilation = _pair(node, "dilation_{}_factor")
    x, fields = _sliding(node, x, [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation)])
    return x, {**fields, "dilation": dilation}


def sums(
    name: str, x: Tensor, weights: Tensor, bias: Tensor | None, total: Type, points: Sequence[int], **fields: Any
) -> Tensor:
    """A convolution of TOSA, with the zero points of its input and of its weights."""
    emitter, total = x.emitter, f32 if x.element.is_float else total
    bias = emitter.single(0, total) if bias is None else bias.reshape(-1).astype(total)
    zeros = (emitter.single(point, y.element) for point, y in zip(points, (x, weights)))
    return x.apply(name, weights, bias, *zeros, element=total, acc_type=WIDE if x.element is i16 else total, **fields)


def factors(x: Tensor, weights: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None, tuple[int, int]]:
    """The weights, the bias and the zero points. Beside floats, quantized weights are the reals that they stand for."""
    if x.element.is_float:
        return real(weights), bias and real(bias), (0, 0)
    return weights, bias, (x.zero_point, weights.zero_point)


def finished(node: Node, total: Tensor, x: Tensor, weights: Tensor) -> Tensor:
    """The sums of products of `x` and the weights as the output stores them, after its activation."""
    if not x.element.is_float:
        total = rescale(total, x.scale * weights.parameters.scales / node.out.scale, node.out)
    return activated(node, total)


@rule("CONV_2D")
def conv(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs, *kernel, inputs = weights.ranked(4)
    (image, fields), total = _dilated(node, x, kernel), accumulator(x, bias)
    filters, bias, points = factors(x, weights, bias)
    if not inputs or x.shape[3] % inputs or not (groups := x.shape[3] // inputs) or outputs % groups:
        raise Error(f"it cannot convolve {x.value.type} with {weights.value.type}")
    if groups > _MOST_GROUPS:
        raise Error(f"it has {groups} groups, and may have {_MOST_GROUPS}")
    share = outputs // groups
    parts = [
        sums(
            "conv2d",
            image.part(3, group * inputs, inputs),
            filters.part(0, group * share, share),
            bias and bias.reshape(outputs).part(0, group * share, share),
            total,
            points,
            **fields,
        )
        for group in range(groups)
    ]
    return finished(node, concatenate(parts, 3) if groups > 1 else parts[0], x, weights)


@rule("DEPTHWISE_CONV_2D")
def depthwise_conv(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    kernel = weights.ranked(4)[1:3]
    (image, fields), total = _dilated(node, x, kernel), accumulator(x, bias)
    filters, bias, points = factors(x, weights, bias)
    filters = filters.reshape(*kernel, x.shape[3], -1)
    return finished(node, sums("depthwise_conv2d", image, filters, bias, total, points, **fields), x, weights)


@rule("TRANSPOSE_CONV")
def transpose_conv(node: Node, shape: Tensor, weights: Tensor, x: Tensor, bias: Tensor | None = None) -> Tensor:
    """It undoes the shapes of a convolution from its output to its input."""
    wanted = node.out.shape if len(node.out.shape) == 4 else shape.integers("shape", 4)
    stride, out_pad = _pair(node, "stride_{}"), []
    for size, goal, length, step in zip(x.ranked(4)[1:3], wanted[1:], weights.ranked(4)[1:], stride):
        before, _ = _padding(node, goal, length, step)
        out_pad += [-before, goal + before - (size - 1) * step - length]
    filters, bias, points = factors(x, weights, bias)
    total = WIDE if x.element is i16 else i32
    return finished(
        node, sums("transpose_conv2d", x, filters, bias, total, points, stride=stride, out_pad=out_pad), x, weights
    )


@rule("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
def pool(node: Node, x: Tensor) -> Tensor:
    """Integers are pooled as they are stored, so a mean rounds away from 0 and not from the zero point."""
    kernel = [node.positive("filter_height"), node.positive("filter_width")]
    x, fields = _sliding(node, x, kernel)

    def mean(x: Tensor) -> Tensor:
        zero, total = node.emitter.single(0, x.element), f32 if x.element.is_float else i32
        return x.apply("avg_pool2d", zero, zero, kernel=kernel, acc_type=total, **fields)

    if node.operator.kind == "MAX_POOL_2D":
        return activated(node, x.apply("max_pool2d", kernel=kernel, **fields))
    return activated(node, mean(x * x).apply("math.sqrt") if node.operator.kind == "L2_POOL_2D" else mean(x))
