"""Convolutions and pools: a window that slides over the spatial axes, between the batch and the channels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pyre.ir import (
    Array,
    Attr,
    Bool,
    I64Array,
    IntegerType,
    Operand,
    Pure,
    Shape,
    Type,
    TypeAttr,
    bf16,
    f16,
    f32,
    i8,
    i16,
    i32,
)
from pyre.ir.sizes import agree, fits, stretches
from pyre_tosa.ops.arithmetic import apply_scale, centred, extreme, limits, neutral, reciprocal_scale, wide
from pyre_tosa.ops.base import NanMode, TensorOp, tosa
from pyre_tosa.ops.types import NUMBER, Single, Tensor, number

Tap = tuple[tuple[int, ...], tuple[slice, ...], tuple[slice, ...]]
UNEVEN = "pyre.uneven"  # marks an op of MLIR 19 with dynamic sizes, whose stride may leave rows over
_LARGEST = (1 << 31) - 1  # the specification holds a window's numbers as i32


def taps(
    steps: Sequence[int],
    sizes: Sequence[int],
    kernel: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    before: Sequence[int],
) -> Iterator[Tap]:
    """For each place in the kernel: that place, the window's steps at which it is inside the image, and where.

    The slices take in the batch axis. No padding is ever stored.
    """
    axes = []
    for count, size, length, step, gap, pad in zip(steps, sizes, kernel, stride, dilation, before):
        places = []
        for k in range(max(0, (pad - (count - 1) * step) // gap), min(length, (size + pad) // gap + 1)):
            offset = k * gap - pad
            first, last = max(0, -(offset // step)), min(count - 1, (size - 1 - offset) // step)
            if first <= last:
                places.append((k, slice(first, last + 1), slice(first * step + offset, last * step + offset + 1, step)))
        axes.append(places)
    for combination in itertools.product(*axes):
        at, within, where = zip(*combination)
        yield at, (slice(None), *within), (slice(None), *where)


class Sliding(TensorOp):
    """The geometry that convolutions and pools share."""

    stride = Attr(I64Array)
    spatial: ClassVar[int] = 2

    def check_list(self, key: str, least: int, per_axis: int = 1) -> None:
        values = self.attrs[key]
        if len(values) != per_axis * self.spatial:
            raise self.error(f"needs {per_axis * self.spatial} entries in '{key}', not {len(values)}")
        if min(values) < least or max(values) > _LARGEST:
            raise self.error(f"needs each entry of '{key}' to be from {least} to {_LARGEST}, but has {list(values)}")

    def verify(self) -> None:
        super().verify()
        self.check_list("stride", 1)

    def steps(self, sizes: Shape, kernel: Shape, pad: Sequence[int], dilation: Sequence[int]) -> Shape:
        """How many places the window takes along each spatial axis. It must end exactly at the padded edge."""
        counts: list[int | None] = []
        for axis, (size, length, step) in enumerate(zip(sizes, kernel, self.stride)):
            if size is None or length is None:
                counts.append(None)
                continue
            padded, window = pad[2 * axis] + size + pad[2 * axis + 1], (length - 1) * dilation[axis] + 1
            where = f"dimension {axis + 1}, of padded size {padded}"
            if not fits(window, padded):
                raise self.error(f"has a window of {window}, which does not fit in {where}")
            if UNEVEN not in self.attrs and not agree((padded - window) % step, 0):
                raise self.error(f"has a window of {window} and a stride of {step}, which do not end evenly in {where}")
            counts.append((padded - window) // step + 1)
        return tuple(counts)

    def check_accumulator(self, given: Type, listed: dict[Type, tuple[Type, ...]]) -> None:
        """An input type that the specification does not list may take any accumulator of its kind."""
        source = number(self.operands[0].type)
        if source in listed and given not in listed[source]:
            raise self.error(f"needs acc_type {' or '.join(map(str, listed[source]))} for {source}, not {given}")
        if not NUMBER.accepts(given) or given.is_float != source.is_float:
            raise self.error(f"cannot accumulate {source} in {given}")


_FLOAT_ACCUMULATORS: dict[Type, tuple[Type, ...]] = {f16: (f16, f32), bf16: (f32,), f32: (f32,)}


class Convolution(Sliding):
    """Sums of products of (input - input_zp) and (weight - weight_zp), plus a bias for each output channel."""

    input = Operand(Tensor(NUMBER, 4))
    weight = Operand(Tensor(NUMBER, 4))
    bias = Operand(Tensor(NUMBER, 1))
    input_zp = Operand(Single())
    weight_zp = Operand(Single())
    acc_type = Attr(TypeAttr)
    local_bound = Attr(Bool, default=False)  # it only tightens the error bound, which a direct sum meets anyway
    alike = ("input input_zp", "weight weight_zp", "bias result")

    def verify(self) -> None:
        super().verify()
        source, weights = number(self.input.type), number(self.weight.type)
        if len({source.is_float, weights.is_float, self.element.is_float}) > 1:
            raise self.error(f"cannot give {self.element} from an input of {source} and weights of {weights}")
        self.check_accumulator(self.acc_type, {i8: (i32,), i16: (IntegerType(48),), **_FLOAT_ACCUMULATORS})
        self.check_zero_point("input_zp")
        self.check_zero_point("weight_zp")

    def kernel(self, weight: Shape) -> Shape:
        return weight[1:-1]

    def channels(self, x: Shape, weight: Shape) -> int | None:
        """The number of output channels."""
        self.agree("the input channels", x[-1], weight[-1])
        return weight[0]

    def image(self, sizes: Shape, kernel: Shape) -> Shape:
        """The spatial sizes of the result."""
        raise NotImplementedError

    def shape(self, *operands: Shape) -> Shape:
        x, weight, (biases,), _, _ = operands
        channels = self.channels(x, weight)
        if not stretches(biases, channels):
            raise self.error(f"has {channels} output channels, so needs 1 or {channels} biases, not {biases}")
        return x[0], *self.image(x[1:-1], self.kernel(weight)), channels

    def evaluate(self, x: Array, weight: Array, bias: Array, input_zp: Array, weight_zp: Array) -> Array:
        sizes: tuple[int, ...] = self.shape(x.shape, weight.shape, bias.shape, (1,), (1,))  # type: ignore[assignment]
        x, weight = centred((x, input_zp), (weight, weight_zp))
        total = np.zeros(sizes, x.dtype)
        self.accumulate(total, x, weight)
        return self.convert(total.astype(wide(bias).dtype, copy=False) + wide(bias))

    def accumulate(self, total: Array, x: Array, weight: Array) -> None:
        raise NotImplementedError


class Forward(Convolution):
    """A convolution whose window slides over the input."""

    pad = Attr(I64Array)
    dilation = Attr(I64Array)

    def verify(self) -> None:
        super().verify()
        self.check_list("pad", 0, per_axis=2)
        self.check_list("dilation", 1)

    def image(self, sizes: Shape, kernel: Shape) -> Shape:
        return self.steps(sizes, kernel, self.pad, self.dilation)

    def taps(self, total: Array, x: Array, kernel: Sequence[int]) -> Iterator[Tap]:
        return taps(total.shape[1:-1], x.shape[1:-1], kernel, self.stride, self.dilation, self.pad[::2])

    def accumulate(self, total: Array, x: Array, weight: Array) -> None:
        for at, within, where in self.taps(total, x, weight.shape[1:-1]):
            total[within] += np.tensordot(x[where], np.moveaxis(weight, 0, -2)[at], (-1, -1))


@tosa.op("conv2d", Pure)
class Conv2d(Forward):
    """Convolve [N, H, W, IC] with weights [OC, KH, KW, IC]."""


@tosa.op("conv3d", Pure)
class Conv3d(Forward):
    """Convolve [N, D, H, W, IC] with weights [OC, KD, KH, KW, IC]."""

    input = Operand(Tensor(NUMBER, 5))
    weight = Operand(Tensor(NUMBER, 5))
    spatial = 3


@tosa.op("depthwise_conv2d", Pure)
class DepthwiseConv2d(Forward):
    """Convolve each channel of [N, H, W, C] by itself with weights [KH, KW, C, M], into M channels."""

    def kernel(self, weight: Shape) -> Shape:
        return weight[:2]

    def channels(self, x: Shape, weight: Shape) -> int | None:
        channels = self.agree("the input channels", x[-1], weight[2])
        return None if channels is None or weight[3] is None else channels * weight[3]

    def accumulate(self, total: Array, x: Array, weight: Array) -> None:
        for at, within, where in self.taps(total, x, weight.shape[:2]):
            total[within] += (x[where][..., None] * weight[at]).reshape(total[within].shape)


@dataclass(frozen=True)
class Phases:
    """One axis of a transposed convolution, seen as `count` ordinary ones whose results interleave.

    Phase `r` has the weights `r`, `r + count` and so on, in reverse. Each phase gives `steps` results, from step
    `first` on. Of the interleaved results, `size` are kept after the first `skip`.
    """

    count: int
    taps: int  # of the phase that has most
    first: int
    overhang: int  # steps past the last input
    steps: int
    skip: int
    size: int

    def pad(self, taps: int) -> tuple[int, int]:
        """The padding of the input, for a phase with this many weights."""
        return taps - 1 - self.first, self.overhang


@tosa.op("transpose_conv2d", Pure)
class TransposeConv2d(Convolution):
    """Spread each pixel of [N, H, W, IC] over a window of the result, by weights [OC, KH, KW, IC].

    A positive `out_pad` enlarges the result, and a negative one crops it.
    """

    out_pad = Attr(I64Array)

    def verify(self) -> None:
        super().verify()
        self.check_list("out_pad", -_LARGEST, per_axis=2)

    def image(self, sizes: Shape, kernel: Shape) -> Shape:
        found: list[int | None] = []
        for axis, (size, length, step) in enumerate(zip(sizes, kernel, self.stride)):
            pads = self.out_pad[2 * axis : 2 * axis + 2]
            if not fits(1 - min(pads), length):
                raise self.error(f"has the out_pad {min(pads)}, which must be above -{length} for a kernel of {length}")
            found.append(None if size is None or length is None else (size - 1) * step + sum(pads) + length)
            if not fits(1, found[-1]):
                raise self.error(f"crops dimension {axis + 1} to the size {found[-1]}")
        return tuple(found)

    def phases(self, sizes: Sequence[int], kernel: Sequence[int]) -> Iterator[Phases]:
        """For the height and the width of an image of these sizes."""
        for size, length, stride, before, after in zip(
            sizes, kernel, self.stride, self.out_pad[::2], self.out_pad[1::2]
        ):
            count = 1 if size == 1 else stride
            (first, skip), overhang = divmod(-before, count), (length + after - 1) // count
            kept = (size - 1) * count + before + after + length
            yield Phases(count, -(-length // count), first, overhang, size + overhang - first, skip, kept)

    def accumulate(self, total: Array, x: Array, weight: Array) -> None:
        crop = [-pad for pad in self.out_pad[::2]]
        for at, where, within in taps(x.shape[1:3], total.shape[1:3], weight.shape[1:3], self.stride, (1, 1), crop):
            total[within] += np.tensordot(x[where], np.moveaxis(weight, 0, -2)[at], (-1, -1))


class Pool(Sliding):
    """Combine the elements in each window of [N, H, W, C]. Padding takes no part."""

    input = Operand(Tensor(NUMBER, 4))
    kernel = Attr(I64Array)
    pad = Attr(I64Array)

    def verify(self) -> None:
        super().verify()
        self.check_list("kernel", 1)
        self.check_list("pad", 0, per_axis=2)
        if any(pad >= self.kernel[i // 2] for i, pad in enumerate(self.pad)):
            raise self.error(f"needs 'pad' {list(self.pad)} to be less than 'kernel' {list(self.kernel)}")

    def shape(self, *operands: Shape) -> Shape:
        x = operands[0]
        return x[0], *self.steps(x[1:3], self.kernel, self.pad, (1, 1)), x[3]

    def filled(self, x: Array, value: float) -> Array:
        """An array of the result's shape, with the dtype of `x`."""
        return np.full(self.shape(x.shape), value, x.dtype)  # type: ignore[type-var]

    def taps(self, total: Array, x: Array) -> Iterator[Tap]:
        return taps(total.shape[1:3], x.shape[1:3], self.kernel, self.stride, (1, 1), self.pad[::2])


@tosa.op("max_pool2d", Pure)
class MaxPool2d(Pool):
    """The greatest element of each window."""

    nan_mode = Attr(NanMode, default="PROPAGATE")
    alike = ("input result",)

    def evaluate(self, x: Array) -> Array:
        x = wide(x) if self.element.is_float else x
        best, greater = (
            self.filled(x, neutral("maximum", self.nan_mode, self.element)),
            extreme("maximum", self.nan_mode),
        )
        for _, within, where in self.taps(best, x):
            best[within] = greater(best[within], x[where])
        return self.convert(best)


@tosa.op("avg_pool2d", Pure)
class AvgPool2d(Pool):
    """The mean of each window."""

    input_zp = Operand(Single())
    output_zp = Operand(Single())
    acc_type = Attr(TypeAttr)
    alike = ("input input_zp output_zp result",)

    def verify(self) -> None:
        super().verify()
        self.check_accumulator(self.acc_type, {i8: (i32,), i16: (i32,), **_FLOAT_ACCUMULATORS})
        self.check_zero_point("input_zp")
        self.check_zero_point("output_zp")

    def distinct(self, steps: Sequence[int]) -> list[int]:
        """`steps`, with 1 for an axis without padding: its windows all hold equally many pixels."""
        return [count if any(self.pad[2 * axis : 2 * axis + 2]) else 1 for axis, count in enumerate(steps)]

    def spans(self, sizes: Sequence[int], steps: Sequence[int]) -> Iterator[tuple[Array, Array]]:
        """Where the windows start and stop in an image of these sizes, for its height and its width."""
        for size, count, length, step, before in zip(sizes, steps, self.kernel, self.stride, self.pad[::2]):
            start = np.arange(count) * step - before
            yield np.maximum(start, 0), np.minimum(start + length, size)

    def counts(self, sizes: Sequence[int], steps: Sequence[int]) -> Array:
        """How many pixels of an image of these sizes each window holds. It broadcasts to [OH, OW]."""
        return np.outer(*(stop - start for start, stop in self.spans(sizes, self.distinct(steps))))

    def sums(self, x: Array) -> Array:
        """It loops over the windows or over the places in one, whichever are fewer."""
        total = self.filled(x, 0)
        sizes, steps = x.shape[1:3], total.shape[1:3]
        if math.prod(steps) < math.prod(self.kernel):
            axes = (enumerate(map(slice, *span)) for span in self.spans(sizes, steps))
            for (i, rows), (j, columns) in itertools.product(*axes):
                total[:, i, j] = x[:, rows, columns].sum((1, 2))
        else:
            for _, within, where in self.taps(total, x):
                total[within] += x[where]
        return total

    def evaluate(self, x: Array, input_zp: Array, output_zp: Array) -> Array:
        total = self.sums(wide(x) - wide(input_zp))
        counts = self.counts(x.shape[1:3], total.shape[1:3])[..., None]
        if self.element.is_float:
            return self.convert(total / counts + wide(output_zp))
        mean = apply_scale(total, *reciprocal_scale(counts)) + wide(output_zp)
        return self.convert(np.clip(mean, *limits(self.element)))
