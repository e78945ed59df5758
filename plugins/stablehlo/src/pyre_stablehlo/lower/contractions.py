"""Lowers dot_general and convolution, each to a fill and one nest that multiplies and adds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pyre.ir import Affine, Builder, Value, compact, i1
from pyre.ir.sizes import at_most, ceiling, is_symbolic, smallest
from pyre_stablehlo.lower.nests import lowering, nest, padded
from pyre_stablehlo.ops.convolution import Convolution
from pyre_stablehlo.ops.dot import Contraction, DotGeneral
from pyre_stablehlo.ops.shapes import Reverse
from pyre_std import structured
from pyre_std.numerics import native
from pyre_std.scalar import Scalar
from pyre_std.structured import Position

T = TypeVar("T")
_MOST_PHASES = 16  # each is a kernel to compile


def _sum_of_products(
    op: Contraction, build: Builder, shape: Sequence[int], summed: Sequence[int], reads: list[tuple[Value, Position]]
) -> Value:
    """A tensor of `shape`. The loops are its dimensions, followed by those that are summed over."""
    wide = op.accumulator

    def body(a: Scalar, b: Scalar, total: Scalar) -> list[Scalar]:
        return [total + a.convert(wide) * b.convert(wide)]

    zeros = structured.fill(build, 0, wide.with_shape(shape))
    (totals,) = nest(build, [*shape, *summed], reads, [(zeros, structured.loops(len(shape)))], body)
    return structured.convert(build, totals, op.product)


def _arranged(axes: Sequence[int], items: Sequence[T]) -> list[T]:
    """The list that has each item at its axis."""
    return [items[axes.index(axis)] for axis in range(len(axes))]


@lowering(DotGeneral)
def lower_dot_general(op: DotGeneral, build: Builder) -> Value:
    numbers, shape = op.numbers, op.result.type.sizes
    summed = [op.lhs.type.sizes[axis] for axis in numbers.contracting[0]]
    dims = structured.loops(len(shape) + len(summed))
    batch, start = dims[: len(numbers.batching[0])], len(numbers.batching[0])
    reads: list[tuple[Value, Position]] = []
    for side, operand in enumerate(op.operands):
        free = numbers.free(side, operand.type.rank)
        axes = numbers.batching[side] + free + numbers.contracting[side]
        reads.append((operand, _arranged(axes, batch + dims[start : start + len(free)] + dims[len(shape) :])))
        start += len(free)
    return _sum_of_products(op, build, shape, summed, reads)


class _Steps(NamedTuple):
    """A `range` whose end may be symbolic."""

    start: int
    stop: int
    step: int = 1

    @property
    def length(self) -> int:
        return ceiling(self.stop - self.start, self.step)


class _Phase(NamedTuple):
    """Along one dimension, the outputs of a convolution that meet the elements of a dilated input at the same taps."""

    outputs: _Steps
    taps: range  # empty if all of them meet holes
    stride: int
    dilation: int
    padding: tuple[int, int]


def _phases(size: int, taps: int, places: int, stride: int, low: int, base: int, dilation: int) -> list[_Phase]:
    """Output `o` has tap `k` at `o * stride + k * dilation - low`, which is a hole unless `base` divides it."""
    period, step, phases = base // math.gcd(base, stride), base // math.gcd(base, dilation), []
    for output in (output for output in range(period) if not at_most(places, output)):
        outputs, phase = _Steps(output, places, period), None
        for tap in range(min(step, taps)):
            first, hole = divmod(output * stride + tap * dilation - low, base)
            if not hole:
                used = range(tap, taps, step)
                last = ((output + (outputs.length - 1) * period) * stride + used[-1] * dilation - low) // base
                padding = -first, last + 1 - size
                phase = _Phase(outputs, used, period * stride // base, step * dilation // base, padding)
        phases.append(phase or _Phase(outputs, range(0), 1, 1, (0, 0)))
    return phases


@lowering(Convolution)
def lower_transposed_convolution(op: Convolution, build: Builder) -> Value | None:
    """Skips the holes of a dilated input: each phase of the output is a dense convolution with a part of the kernel."""
    numbers, window, type = op.numbers, op.window, op.result.type
    if not 1 < math.prod(window.base_dilations) <= _MOST_PHASES or 0 in op.lhs.type.sizes + op.rhs.type.sizes:
        return None
    if is_symbolic(*window.pads[0], *(op.rhs.type.sizes[axis] for axis in numbers.kernel[2:])):
        return None  # only the run can tell which taps meet holes
    weights = op.rhs.constant
    finite = op.accumulator.is_integer or (weights is not None and np.isfinite(native(compact(weights))).all())
    if not finite and type.is_integer:
        return None
    tensors = (op.lhs, numbers.input), (op.rhs, numbers.kernel), (op.result, numbers.output)
    spatial = [[value.type.sizes[axis] for axis in axes[2:]] for value, axes in tensors]
    choices = list(map(_phases, *spatial, window.strides, window.pads[0], window.base_dilations, window.dilations))
    kernel = op.rhs
    if flipped := [axis for axis, flag in zip(numbers.kernel[2:], op.reversal or ()) if flag]:
        kernel = build(Reverse, kernel, dimensions=flipped)
    zeros = None if finite else _times_zero(op, build, kernel)

    def box(axes: Sequence[int], whole: Value, spans: Iterable[_Steps | range]) -> list[_Steps]:
        spatial = (_Steps(span.start, span.stop, span.step) for span in spans)
        return _arranged(axes, [*(_Steps(0, whole.type.sizes[axis]) for axis in axes[:2]), *spatial])

    result = structured.empty(build, type)
    for phases in itertools.product(*choices):
        outputs, used, strides, dilations, padding = map(list, zip(*phases))
        outputs, taps = box(numbers.output, op.result, outputs), box(numbers.kernel, op.rhs, used)
        shaped = type.with_shape(r.length for r in outputs)
        if all(used):
            part = structured.extract_slice(
                build, kernel, [r.start for r in taps], [r.length for r in taps], [r.step for r in taps]
            )
            fields = {"strides": strides, "rhs_dilation": dilations, "padding": padding, "numbers": numbers}
            groups = {"feature_groups": op.feature_groups, "batch_groups": op.batch_groups}
            dense = build(Convolution, op.lhs, part, **fields, **groups, type=shaped)
        else:
            dense = structured.fill(build, 0, shaped)
        if zeros:
            holes = _at_holes(build, zeros, used)
            holes = structured.broadcast(build, holes, shaped.sizes, [numbers.output_feature_dimension])
            dense = structured.elementwise(build, [dense, holes], shaped, lambda x, hole: x + hole.convert(type))
        corner = [smallest(r.start, r.stop) for r in outputs]
        result = structured.insert_slice(build, dense, result, corner, [r.step for r in outputs])
    return result


def _times_zero(op: Convolution, build: Builder, kernel: Value) -> Value:
    """What each tap of each output feature adds where it meets a hole: NaN if a weight is not finite, and else 0."""
    axes, wide = op.numbers.kernel, op.accumulator
    ordered, zero = structured.transpose(build, kernel, axes), Scalar.constant(build, 0, wide)
    return structured.reduce(build, [ordered], [0], [zero], lambda weight, total: total + weight.convert(wide) * 0)[0]


def _at_holes(build: Builder, zeros: Value, used: Sequence[range]) -> Value:
    """For each output feature, the sum of `zeros` over the taps that a phase does not use."""

    def add(at: list[Scalar], zero: Scalar, total: Scalar) -> Scalar:
        is_used = Scalar.constant(zero.build, all(used), i1)
        for tap, taps in zip(at[1:], used):
            is_used &= tap % taps.step == taps.start
        return total + is_used.select(0, zero)

    return structured.reduce(build, [zeros], range(1, zeros.type.rank), [0], add, indexed=True)[0]


@lowering(Convolution)
def lower_convolution(op: Convolution, build: Builder) -> Value:
    """Groups get a dimension of their own, so that every index stays linear in the loops."""
    numbers, window, groups = op.numbers, op.window, op.feature_groups * op.batch_groups
    inputs, _, *sizes = (op.rhs.type.sizes[axis] for axis in numbers.kernel)
    padding = [_arranged(numbers.input, (0, 0, *amounts)) for amounts in window.pads]
    shape = _split(op.result.type.sizes, numbers.output_feature_dimension, groups)
    if 0 in op.rhs.type.sizes:
        return structured.fill(build, 0, op.result.type)
    lhs, rhs = padded(build, op.lhs, 0, *padding), op.rhs

    dims = list(structured.loops(len(shape) + len(sizes) + 1))
    group = dims.pop(numbers.output_feature_dimension) if groups > 1 else None
    batch, output, *places = (dims[axis] for axis in numbers.output)
    *taps, input = dims[len(numbers.output) :]
    spatial = [
        at * stride + tap * step for at, stride, tap, step in zip(places, window.strides, taps, window.dilations)
    ]
    for axis, flipped in enumerate(op.reversal or ()):
        taps[axis] = sizes[axis] - 1 - taps[axis] if flipped else taps[axis]

    def read(value: Value, position: list[Affine], grouped: int) -> tuple[Value, Position]:
        if group is not None:
            position.insert(grouped, group)
        return structured.reshape(build, value, _split(value.type.sizes, grouped, groups)), position

    reads = [
        read(lhs, _arranged(numbers.input, [batch, input, *spatial]), numbers.input[op.feature_groups > 1]),
        read(rhs, _arranged(numbers.kernel, [input, output, *taps]), numbers.kernel_output_feature_dimension),
    ]
    return structured.reshape(build, _sum_of_products(op, build, shape, [*sizes, inputs], reads), op.result.type.sizes)


def _split(shape: Sequence[int], axis: int, groups: int) -> Sequence[int]:
    return shape if groups == 1 else (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
