"""Matrix products and convolutions: one generic that sums products, then one that adds the bias and rounds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from pyre.ir import Affine, Builder, Patterns, Value, i1
from pyre.ir.sizes import is_symbolic
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_std.structured import Position, loops
from pyre_tosa.lower.scalars import accumulator, centred, parameter
from pyre_tosa.ops.linear import Matmul
from pyre_tosa.ops.windows import Conv2d, Conv3d, Convolution, DepthwiseConv2d, Forward, Phases, TransposeConv2d

patterns = Patterns()


def _contract(
    build: Builder,
    op: Matmul | Convolution,
    shape: Sequence[int],
    summed: Sequence[int],
    *reads: tuple[Value, Position],
) -> Value:
    """Sum the products of two reads, less the op's zero points. The loops are `shape`, then `summed`.

    A third read tells which products count.
    """
    element, (first_zp, second_zp) = accumulator(op.element), op.operands[-2:]

    def multiply_add(a: Scalar, b: Scalar, *others: Scalar) -> Scalar:
        *counts, total = others
        a, b = centred(a, first_zp, element), centred(b, second_zp, element)
        return total + a * (counts[0].select(b, 0) if counts else b)

    zeros = structured.fill(build, 0, element.with_shape(shape))
    return structured.generic(build, (*shape, *summed), reads, [(zeros, loops(len(shape)))], multiply_add)[0]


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


def _padded(build: Builder, op: Convolution, pad: Sequence[int]) -> Value:
    point = parameter(build, op.input_zp, op.input.type.element)
    return structured.pad(build, op.input, point, [0, *pad[::2], 0], [0, *pad[1::2], 0])


def _window(steps: Sequence[Affine], taps: Sequence[Affine], stride: Sequence[int], gaps: Sequence[int]) -> Position:
    return [step * by + tap * gap for step, tap, by, gap in zip(steps, taps, stride, gaps)]


def _convolve(
    build: Builder,
    op: Convolution,
    x: Value,
    weight: Value,
    shape: Sequence[int],
    stride: Sequence[int] = (1, 1),
    dilation: Sequence[int] = (1, 1),
    present: Value | None = None,
) -> Value:
    """`present` tells which pixels of `x` count."""
    dims = loops(2 * len(shape) - 1)
    (n, *steps, output), (*taps, input) = dims[: len(shape)], dims[len(shape) :]
    pixel = _window(steps, taps, stride, dilation)
    reads = [(x, (n, *pixel, input)), (weight, (output, *taps, input)), *([(present, pixel)] if present else [])]
    return _contract(build, op, shape, weight.type.sizes[1:], *reads)


@patterns(Conv2d, Conv3d)
def lower_convolution(op: Forward, build: Builder) -> Value:
    x = _padded(build, op, op.pad)
    return _with_bias(build, op, _convolve(build, op, x, op.weight, op.result.type.sizes, op.stride, op.dilation))


@patterns(DepthwiseConv2d)
def lower_depthwise(op: DepthwiseConv2d, build: Builder) -> Value:
    sizes, (height, width, channels, multiplier) = op.result.type.sizes, op.weight.type.sizes
    outputs = (channels, multiplier) if multiplier != 1 else (channels,)  # the usual case needs no reshape after it
    n, y, x, *output, ky, kx = loops(5 + len(outputs))
    image = _padded(build, op, op.pad), (n, *_window((y, x), (ky, kx), op.stride, op.dilation), output[0])
    weight = structured.reshape(build, op.weight, (height, width, *outputs)), (ky, kx, *output)
    total = _contract(build, op, (*sizes[:3], *outputs), (height, width), image, weight)
    return _with_bias(build, op, structured.reshape(build, total, sizes))


@patterns(TransposeConv2d)
def lower_transposed(op: TransposeConv2d, build: Builder) -> Value:
    """Phases with equally many weights share one convolution, so at most four compute no product in vain."""
    batch, *image, _ = op.input.type.sizes
    channels, height, width, _ = op.weight.type.sizes
    if is_symbolic(height, width):
        return _with_bias(build, op, _convolve_spread(build, op))
    rows, columns = op.phases(image, (height, width))
    blocks = [
        [_convolve_phases(build, op, rows, columns, row, column) for column in _alike_phases(columns, width)]
        for row in _alike_phases(rows, height)
    ]
    total = structured.concat(build, [structured.concat(build, parts, 4) for parts in blocks], 3)
    total = structured.transpose(build, total, (0, 1, 3, 2, 4, 5))
    total = structured.reshape(build, total, (batch, rows.steps * rows.count, columns.steps * columns.count, channels))
    total = structured.extract_slice(build, total, (0, rows.skip, columns.skip, 0), op.result.type.sizes)
    return _with_bias(build, op, total)


def _convolve_spread(build: Builder, op: TransposeConv2d) -> Value:
    """One convolution, of an input with gaps between its pixels: a kernel of unknown size has no fixed phases."""
    point, kernel = parameter(build, op.input_zp, op.input.type.element), op.weight.type.sizes[1:3]
    edges = ([length - 1 + pad for length, pad in zip(kernel, op.out_pad[side::2])] for side in (0, 1))
    padding, present = [*edges, [step - 1 for step in op.stride]], None
    spread = structured.pad(build, op.input, point, *([0, *amounts, 0] for amounts in padding))
    if op.element.is_float:  # a gap times an infinite weight would be NaN
        pixels = structured.fill(build, True, i1.with_shape(op.input.type.sizes[1:3]))
        present = structured.pad(build, pixels, False, *padding)
    weight = structured.flip(build, op.weight, (1, 2))
    return _convolve(build, op, spread, weight, op.result.type.sizes, present=present)


def _alike_phases(phases: Phases, kernel: int) -> Iterator[tuple[range, int]]:
    """The runs of phases that have equally many weights, each with that number."""
    taps, longer = divmod(kernel, phases.count)
    if longer:
        yield range(longer), taps + 1
    yield range(longer, phases.count), taps


def _convolve_phases(
    build: Builder,
    op: TransposeConv2d,
    rows: Phases,
    columns: Phases,
    row: tuple[range, int],
    column: tuple[range, int],
) -> Value:
    """The results of some phases, as [N, row step, column step, row phase, column phase, OC]."""
    (row_phases, height), (column_phases, width) = row, column
    channels, _, _, depth = op.weight.type.sizes
    image, outputs = (
        (op.input.type.sizes[0], rows.steps, columns.steps),
        (len(row_phases), len(column_phases), channels),
    )
    if not height or not width:
        return structured.fill(build, 0, accumulator(op.element).with_shape(image + outputs))
    py, px, output, ky, kx, input = loops(6)
    y = (height - 1 - ky) * rows.count + py + row_phases.start
    x = (width - 1 - kx) * columns.count + px + column_phases.start
    weight = structured.view(build, op.weight, (*outputs, height, width, depth), (output, y, x, input))
    weight = structured.reshape(build, weight, (math.prod(outputs), height, width, depth))
    padded = _padded(build, op, (*rows.pad(height), *columns.pad(width)))
    return structured.reshape(
        build, _convolve(build, op, padded, weight, (*image, math.prod(outputs))), image + outputs
    )
