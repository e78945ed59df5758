"""Convolutions as loop nests, in any layout, with groups, and with an image that may be spread out.

Spreading, as a transposed convolution does, puts holes between the image's elements. The outputs then fall into
phases that meet elements at the same taps, and each phase is a dense convolution with a part of the kernel.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from pyre.ir import Affine, Builder, Size, Type, Value, compact, i1
from pyre.ir.sizes import ceiling, is_symbolic, largest, typical
from pyre_std import structured
from pyre_std.numerics import native
from pyre_std.scalar import Scalar

T = TypeVar("T")
_FEW_NESTS, _MOST_NESTS = 2, 16  # each is a kernel to compile
_MOST_SURPLUS = 1.1  # of the outputs that are computed, over those that are wanted


@dataclass(frozen=True)
class Axis:
    """A spatial dimension, with `places` in the result. `spread` dilates the image, and `dilation` the kernel."""

    places: Size
    low: Size = 0
    high: Size = 0
    stride: int = 1
    dilation: int = 1
    spread: int = 1
    reversed: bool = False


class _Run(NamedTuple):
    """Phases that read the same elements, from `start` on. The first has so many `taps` from `tap` on."""

    phase: int
    phases: int
    taps: Size
    tap: int = 0
    start: int = 0


class _Sweep(NamedTuple):
    """Along one dimension, so many `windows` that give `period` outputs each, the first `skipped` of all in vain."""

    windows: Size
    padding: tuple[Size, Size, int]  # low, high and interior
    runs: list[_Run]
    stride: int
    dilation: int
    period: int = 1
    step: int = 1  # between the taps of a phase
    skipped: int = 0


def _whole(axis: Axis, size: Size, taps: Size) -> _Sweep:
    spread = size + largest(size - 1, 0) * (axis.spread - 1)
    high = axis.high + largest(-(axis.low + spread + axis.high), 0)  # the edges may crop more than there is
    return _Sweep(axis.places, (axis.low, high, axis.spread - 1), [_Run(0, 1, taps)], axis.stride, axis.dilation)


def _in_phases(axis: Axis, size: Size, taps: Size, *, aligned: bool) -> _Sweep:
    """Output `o` has tap `k` at `o * stride + k * dilation - low`, which is a hole unless `spread` divides it."""
    if axis.spread == 1:
        return _whole(axis, size, taps)
    common = math.gcd(axis.spread, axis.dilation)
    period, step = axis.spread // math.gcd(axis.spread, axis.stride), axis.spread // common
    skipped = (-1 - axis.low) % period if aligned and axis.stride == axis.dilation == 1 else 0
    runs: list[_Run] = []
    for phase in range(period):
        first = (phase - skipped) * axis.stride - axis.low
        tap = -first // common * pow(axis.dilation // common, -1, step) % step
        count = 0 if first % common else len(range(tap, taps, step))
        start = (first + tap * axis.dilation) // axis.spread if count else 0
        if runs and (runs[-1].taps, runs[-1].start) == (count, start):
            runs[-1] = runs[-1]._replace(phases=runs[-1].phases + 1)
        else:
            runs.append(_Run(phase, 1, count, tap, start))
    windows = largest(ceiling(skipped + axis.places, period), 1)
    stride, dilation = period * axis.stride // axis.spread, axis.dilation // common
    reached = [run.start + end * dilation for run in runs if run.taps for end in (0, run.taps - 1)] or [0]
    padding = -min(reached), max(reached) + (windows - 1) * stride + 1 - size, 0
    runs = [run._replace(start=run.start - min(reached)) for run in runs]
    return _Sweep(windows, padding, runs, stride, dilation, period, step, skipped)


def _arranged(axes: Sequence[int], items: Sequence[T]) -> list[T]:
    """The list that has each item at its axis."""
    return [items[list(axes).index(axis)] for axis in range(len(axes))]


@dataclass(frozen=True)
class Convolution:
    """`multiply` gets an element of `image` and one of `kernel`, and gives a `total`.

    The layouts have the dimension of the batch, of the features, and of each of `axes`. The kernel's begins with its
    input and its output features instead. With `holes_count`, a weight that is not finite spoils the holes too.
    """

    image: Value
    kernel: Value
    layouts: tuple[Sequence[int], Sequence[int], Sequence[int]]  # of the image, the kernel and the result
    axes: Sequence[Axis]
    total: Type
    multiply: Callable[[Scalar, Scalar], Scalar]
    padding: structured.Item = 0
    feature_groups: int = 1
    batch_groups: int = 1
    holes_count: bool = False

    def lower(self, build: Builder) -> Value:
        """The sums. Groups and phases get dimensions of their own, so that every index stays linear in the loops."""
        sweeps, (image_axes, _, result_axes) = self._sweeps(), self.layouts
        edges = [_arranged(image_axes, (0, 0, *(sweep.padding[side] for sweep in sweeps))) for side in range(3)]
        image, holes = structured.pad(build, self.image, self.padding, *edges), self._holes(build, sweeps)
        parts = list(itertools.product(*(sweep.runs for sweep in sweeps)))
        sums = structured.empty(build, self.total.with_shape(self._shape(sweeps, [s.period for s in sweeps])))
        for runs in parts:
            corner = self._laid_out(sweeps, 0, 0, 0, [(0, run.phase) for run in runs])
            sums = structured.insert_slice(build, self._nest(build, image, holes, sweeps, runs), sums, corner)
        whole, wanted, corner = (
            _arranged(result_axes, each)
            for each in (
                [self._batch, self._features, *(sweep.windows * sweep.period for sweep in sweeps)],
                [self._batch, self._features, *(axis.places for axis in self.axes)],
                [0, 0, *(sweep.skipped for sweep in sweeps)],
            )
        )
        return structured.extract_slice(build, structured.reshape(build, sums, whole), corner, wanted)

    @property
    def _groups(self) -> int:
        return self.feature_groups * self.batch_groups

    @property
    def _batch(self) -> Size:
        return self.image.type.sizes[self.layouts[0][0]] // self.batch_groups

    @property
    def _features(self) -> Size:
        return self.kernel.type.sizes[self.layouts[1][1]]

    @property
    def _taps(self) -> list[Size]:
        return [self.kernel.type.sizes[axis] for axis in self.layouts[1][2:]]

    def _sweeps(self) -> list[_Sweep]:
        """Aligned to the image, more phases share a nest, but some outputs at both ends are computed and cut off."""
        sizes = [self.image.type.sizes[axis] for axis in self.layouts[0][2:]]
        given = list(zip(self.axes, sizes, self._taps))
        if 0 not in sizes and not any(axis.spread > 1 and is_symbolic(axis.low, taps) for axis, _, taps in given):
            aligned, exact = ([_in_phases(*each, aligned=way) for each in given] for way in (True, False))
            computed, least = (typical(math.prod(s.windows * s.period for s in way)) for way in (aligned, exact))
            affordable = _FEW_NESTS if computed <= _MOST_SURPLUS * least else _MOST_NESTS
            for sweeps, most in ((exact, affordable), (aligned, _MOST_NESTS)):
                if math.prod(len(sweep.runs) for sweep in sweeps) <= most:
                    return sweeps
        return [_whole(*each) for each in given]

    def _laid_out(
        self, sweeps: Sequence[_Sweep], batch: T, group: T, feature: T, places: Sequence[Sequence[T]]
    ) -> list[T]:
        """One of these for each loop over the results. A place is a window and a phase."""
        spatial = (place[: 1 + (sweep.period > 1)] for place, sweep in zip(places, sweeps))
        roles = [[batch], [group, feature][self._groups == 1 :], *spatial]
        return [item for items in _arranged(self.layouts[2], roles) for item in items]

    def _shape(self, sweeps: Sequence[_Sweep], phases: Sequence[int]) -> list[Size]:
        places = [(sweep.windows, count) for sweep, count in zip(sweeps, phases)]
        return self._laid_out(sweeps, self._batch, self._groups, self._features // self._groups, places)

    def _nest(
        self, build: Builder, image: Value, holes: Value | None, sweeps: list[_Sweep], runs: Sequence[_Run]
    ) -> Value:
        (image_axes, kernel_axes, _), rank = self.layouts, len(sweeps)
        shape = self._shape(sweeps, [run.phases for run in runs])
        summed = [*(run.taps for run in runs), self.kernel.type.sizes[kernel_axes[0]]]
        *dims, input = structured.loops(len(shape) + len(summed))
        roles = self._laid_out(sweeps, 0, 1, 2, [(3 + i, 3 + rank + i) for i in range(rank)])
        batch, group, output, *places = (dims[roles.index(r)] if r in roles else Affine() for r in range(3 + 2 * rank))
        spatial, taps = [], []
        for axis, size, sweep, run, window, phase, step in zip(
            self.axes, self._taps, sweeps, runs, places, places[rank:], dims[len(shape) :]
        ):
            spatial.append(window * sweep.stride + step * sweep.dilation + run.start)
            tap = run.tap + step * sweep.step - phase * (axis.stride // axis.dilation * (run.phases > 1))
            taps.append(size - 1 - tap if axis.reversed else tap)
        if holes:
            at = [*(phase + run.phase for phase, run in zip(places[rank:], runs)), group, output]
            start = structured.view(build, holes, shape, at)
        else:
            start = structured.fill(build, 0, self.total.with_shape(shape))
        if 0 in (*shape, *summed):
            return start

        def read(value: Value, position: list[Affine], grouped: int) -> tuple[Value, structured.Position]:
            sizes = list(value.type.sizes)
            if self._groups > 1:
                position.insert(grouped, group)
                sizes[grouped : grouped + 1] = self._groups, sizes[grouped] // self._groups
            return structured.reshape(build, value, sizes), position

        def add(x: Scalar, weight: Scalar, *others: Scalar) -> Scalar:
            *is_present, total = others
            return total + self.multiply(x, is_present[0].select(weight, 0) if is_present else weight)

        reads = [
            read(image, _arranged(image_axes, [batch, input, *spatial]), image_axes[self.feature_groups > 1]),
            read(self.kernel, _arranged(kernel_axes, [input, output, *taps]), kernel_axes[1]),
        ]
        if any(sweep.padding[2] for sweep in sweeps) and not self.holes_count and not self._is_finite:
            present = structured.fill(
                build, True, i1.with_shape(self.image.type.sizes[axis] for axis in image_axes[2:])
            )
            reads.append((structured.pad(build, present, False, *zip(*(sweep.padding for sweep in sweeps))), spatial))
        return structured.generic(build, [*shape, *summed], reads, [(start, dims[: len(shape)])], add)[0]

    @property
    def _is_finite(self) -> bool:
        weights = self.kernel.constant
        return self.total.is_integer or (weights is not None and bool(np.isfinite(native(compact(weights))).all()))

    def _holes(self, build: Builder, sweeps: list[_Sweep]) -> Value | None:
        """For each phase and feature, what the skipped taps would add: NaN if a weight is not finite, and else 0."""
        skips = any(axis.spread > 1 and not sweep.padding[2] for axis, sweep in zip(self.axes, sweeps))
        if not (self.holes_count and skips) or self._is_finite:
            return None
        rank, zero = len(sweeps), Scalar.constant(build, 0, self.total)
        weights = structured.transpose(build, self.kernel, [*self.layouts[1][2:], *self.layouts[1][:2]])
        (zeros,) = structured.reduce(build, [weights], [rank], [zero], lambda w, sum: sum + w.convert(self.total) * 0)

        def add(at: list[Scalar], zero: Scalar, total: Scalar) -> Scalar:
            is_used = Scalar.constant(zero.build, True, i1)
            for axis, size, sweep, phase, tap in zip(self.axes, self._taps, sweeps, at, at[rank + 1 :]):
                if axis.spread > 1:
                    reach = phase * axis.stride + (size - 1 - tap if axis.reversed else tap) * axis.dilation
                    is_used &= reach % axis.spread == (sweep.skipped * axis.stride + axis.low) % axis.spread
            return total + is_used.select(0, zero)

        shape, dims = [*(sweep.period for sweep in sweeps), self._features], structured.loops(2 * rank + 1)
        start = structured.fill(build, 0, self.total.with_shape(shape)), dims[: rank + 1]
        reads = [(zeros, [*dims[rank + 1 :], dims[rank]])]
        (holes,) = structured.generic(build, [*shape, *self._taps], reads, [start], add, indexed=True)
        return structured.reshape(build, holes, [*shape[:-1], self._groups, self._features // self._groups])
