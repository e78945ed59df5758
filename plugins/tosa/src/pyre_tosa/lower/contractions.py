"""Matrix products and convolutions: one generic that sums products, then one that adds the bias and rounds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyre.ir import Builder, Patterns, Value
from pyre_std import algorithms, structured
from pyre_std.scalar import Scalar
from pyre_std.structured import Position, loops
from pyre_tosa.lower.scalars import accumulator, centred, parameter
from pyre_tosa.ops.linear import Matmul
from pyre_tosa.ops.windows import Conv2d, Conv3d, Convolution, DepthwiseConv2d, Forward, TransposeConv2d

patterns = Patterns()


def _multiply(op: Matmul | Convolution, a: Scalar, b: Scalar) -> Scalar:
    element, (first_zp, second_zp) = accumulator(op.element), op.operands[-2:]
    return centred(a, first_zp, element) * centred(b, second_zp, element)


def _contract(
    build: Builder,
    op: Matmul | Convolution,
    shape: Sequence[int],
    summed: Sequence[int],
    *reads: tuple[Value, Position],
) -> Value:
    """Sum the products of two reads. The loops are `shape`, then `summed`."""
    zeros = structured.fill(build, 0, accumulator(op.element).with_shape(shape)), loops(len(shape))
    return structured.generic(build, (*shape, *summed), reads, [zeros], lambda a, b, sum: sum + _multiply(op, a, b))[0]


@patterns(Matmul)
def lower_matmul(op: Matmul, build: Builder) -> Value:
    n, h, w, c = loops(4)
    type = op.result.type
    total = _contract(build, op, type.sizes, op.a.type.sizes[2:], (op.a, (n, h, c)), (op.b, (n, c, w)))
    return structured.convert(build, total, type.element)


def _with_bias(build: Builder, op: Convolution, total: Value) -> Value:
    type = op.result.type
    return structured.elementwise(
        build, [total, op.bias], type, lambda x, bias: (x + bias.convert(x.type)).convert(type)
    )


def _convolve(build: Builder, op: Convolution, axes: Sequence[algorithms.Axis]) -> Value:
    *_, last = spatial = range(1, len(axes) + 1)
    image, kernel = (0, last + 1, *spatial), (last + 1, 0, *spatial)
    point = parameter(build, op.input_zp, op.input.type.element)
    sums = algorithms.Convolution(
        op.input, op.weight, (image, kernel, image), axes, accumulator(op.element), partial(_multiply, op), point
    )
    return _with_bias(build, op, sums.lower(build))


@patterns(Conv2d, Conv3d)
def lower_convolution(op: Forward, build: Builder) -> Value:
    places = op.result.type.sizes[1:]
    return _convolve(build, op, list(map(algorithms.Axis, places, op.pad[::2], op.pad[1::2], op.stride, op.dilation)))


@patterns(DepthwiseConv2d)
def lower_depthwise(op: DepthwiseConv2d, build: Builder) -> Value:
    sizes, (height, width, channels, multiplier) = op.result.type.sizes, op.weight.type.sizes
    outputs = (channels, multiplier) if multiplier != 1 else (channels,)  # the usual case needs no reshape after it
    n, y, x, *output, ky, kx = loops(5 + len(outputs))
    point = parameter(build, op.input_zp, op.input.type.element)
    pixel = [step * by + tap * gap for step, tap, by, gap in zip((y, x), (ky, kx), op.stride, op.dilation)]
    image = structured.pad(build, op.input, point, [0, *op.pad[::2], 0], [0, *op.pad[1::2], 0]), (n, *pixel, output[0])
    weight = structured.reshape(build, op.weight, (height, width, *outputs)), (ky, kx, *output)
    total = _contract(build, op, (*sizes[:3], *outputs), (height, width), image, weight)
    return _with_bias(build, op, structured.reshape(build, total, sizes))


@patterns(TransposeConv2d)
def lower_transposed(op: TransposeConv2d, build: Builder) -> Value:
    given = zip(op.result.type.sizes[1:], op.weight.type.sizes[1:], op.out_pad[::2], op.out_pad[1::2], op.stride)
    axes = [
        algorithms.Axis(places, taps - 1 + low, taps - 1 + high, spread=stride, reversed=True)
        for places, taps, low, high, stride in given
    ]
    return _convolve(build, op, axes)
