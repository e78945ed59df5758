"""Lowers dot_general and convolution, each to a fill and one nest that multiplies and adds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pyre.ir import Affine, Builder, Value, compact, i1
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest, smallest, typical
from pyre_stablehlo.lower.nests import lowering, nest, padded
from pyre_stablehlo.ops.convolution import Convolution
from pyre_stablehlo.ops.dot import Contraction, DotGeneral
from pyre_stablehlo.ops.shapes import Reverse
from pyre_stablehlo.ops.windows import Window
from pyre_std import structured
from pyre_std.numerics import native
from pyre_std.scalar import Scalar
from pyre_std.structured import Position

T = TypeVar("T")
_MOST_PHASES = 16  # each is a kernel to compile
_MOST_SURPLUS = 1.1  # of the outputs that whole periods have, over those that are wanted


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


class _Sweep(NamedTuple):
    """Along one dimension, so many `windows` that give `period` outputs each, the first `skipped` in vain."""

    windows: int
    padding: tuple[int, int, int]  # low, high and interior
    period: int = 1
    skipped: int = 0


def _sweeps_by_period(window: Window, sizes: list[int], taps: list[int], places: list[int]) -> list[_Sweep]:
    """Those that meet no holes, if each period of the outputs reads the same elements. Otherwise none."""
    sweeps = []
    for axis, (low, high) in enumerate(window.padding):
        if (period := window.base_dilations[axis]) == 1:
            sweeps.append(_Sweep(places[axis], (low, high, 0)))
        elif window.strides[axis] == window.dilations[axis] == 1 and taps[axis] % period == 0:
            first, skipped = divmod(period - 1 - low, period)
            count = largest(ceiling(skipped + places[axis], period), 1)
            end = first + count - 1 + taps[axis] // period
            sweeps.append(_Sweep(count, (-first, end - sizes[axis], 0), period, skipped))
        else:
            return []
    return sweeps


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
    """Skips the holes of a dilated input: each phase of the output is a dense convolution with a part of the kernel.

    Phases that all take as many taps share one nest.
    """
    numbers, window, type = op.numbers, op.window, op.result.type
    if math.prod(window.base_dilations) == 1 or 0 in op.lhs.type.sizes + op.rhs.type.sizes:
        return None
    if is_symbolic(*window.pads[0], *(op.rhs.type.sizes[axis] for axis in numbers.kernel[2:])):
        return None  # only the run can tell which taps meet holes
    weights = op.rhs.constant
    finite = op.accumulator.is_integer or (weights is not None and np.isfinite(native(compact(weights))).all())
    tensors = (op.lhs, numbers.input), (op.rhs, numbers.kernel), (op.result, numbers.output)
    spatial = [[value.type.sizes[axis] for axis in axes[2:]] for value, axes in tensors]
    are_many = math.prod(window.base_dilations) > _MOST_PHASES
    if finite and (sweeps := _sweeps_by_period(window, *spatial)):
        computed = math.prod(sweep.windows * sweep.period for sweep in sweeps)
        if are_many or typical(computed) <= _MOST_SURPLUS * typical(math.prod(spatial[2])):
            return _convolve(op, build, sweeps)
    if are_many or (not finite and type.is_integer):
        return None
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
    if 0 in op.rhs.type.sizes:
        return structured.fill(build, 0, op.result.type)
    places = (op.result.type.sizes[axis] for axis in op.numbers.output[2:])
    return _convolve(op, build, list(map(_Sweep, places, zip(*op.window.pads))))


def _convolve(op: Convolution, build: Builder, sweeps: Sequence[_Sweep]) -> Value:
    """Groups and periods get dimensions of their own, so that every index stays linear in the loops."""
    numbers, window, groups = op.numbers, op.window, op.feature_groups * op.batch_groups
    inputs, features, *sizes = (op.rhs.type.sizes[axis] for axis in numbers.kernel)
    padding = [_arranged(numbers.input, (0, 0, *(sweep.padding[side] for sweep in sweeps))) for side in range(3)]
    shape: list[int] = []

    def loop(extent: int, *, needed: bool = True) -> Affine:
        shape.extend([extent] * needed)
        return Affine.dim(len(shape) - 1) if needed else Affine()

    places = {}
    for role in _arranged(numbers.output, range(len(numbers.output))):
        if role == 0:
            batch = loop(op.result.type.sizes[numbers.output_batch_dimension])
        elif role == 1:
            group, output = loop(groups, needed=groups > 1), loop(features // groups)
        else:
            sweep = sweeps[role - 2]
            places[role - 2] = loop(sweep.windows), loop(sweep.period, needed=sweep.period > 1)
    summed = [*(size // sweep.period for size, sweep in zip(sizes, sweeps)), inputs]
    *steps, input = structured.loops(len(shape) + len(summed))[len(shape) :]
    spatial, taps = [], []
    for axis, (step, sweep) in enumerate(zip(steps, sweeps)):
        place, phase = places[axis]
        spatial.append(place * window.strides[axis] + step * window.dilations[axis])
        tap = step * sweep.period + (sweep.period - 1) - phase
        taps.append(sizes[axis] - 1 - tap if op.reversal and op.reversal[axis] else tap)

    def read(value: Value, position: list[Affine], grouped: int) -> tuple[Value, Position]:
        if groups > 1:
            position.insert(grouped, group)
        return structured.reshape(build, value, _split(value.type.sizes, grouped, groups)), position

    lhs = padded(build, op.lhs, 0, *padding)
    reads = [
        read(lhs, _arranged(numbers.input, [batch, input, *spatial]), numbers.input[op.feature_groups > 1]),
        read(op.rhs, _arranged(numbers.kernel, [input, output, *taps]), numbers.kernel_output_feature_dimension),
    ]
    wanted = op.result.type.sizes
    whole = [*(wanted[axis] for axis in numbers.output[:2]), *(sweep.windows * sweep.period for sweep in sweeps)]
    sums = structured.reshape(
        build, _sum_of_products(op, build, shape, summed, reads), _arranged(numbers.output, whole)
    )
    return structured.extract_slice(
        build, sums, _arranged(numbers.output, [0, 0, *(s.skipped for s in sweeps)]), wanted
    )


def _split(shape: Sequence[int], axis: int, groups: int) -> Sequence[int]:
    return shape if groups == 1 else (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
