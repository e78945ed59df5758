"""Reductions and pools."""

from __future__ import annotations

import operator
from collections.abc import Callable

from pyre.ir import Builder, Patterns, Type, Value, i32, i64
from pyre.ir.sizes import is_symbolic
from pyre_std import structured
from pyre_std.algorithms import first_extreme
from pyre_std.scalar import Scalar
from pyre_std.structured import loops
from pyre_tosa.lower.scalars import accumulator, apply_scale, centred, extreme, parameter, quantized
from pyre_tosa.ops.arithmetic import neutral, reciprocal_scale
from pyre_tosa.ops.reduction import Argmax, Reduce, ReduceExtreme
from pyre_tosa.ops.windows import AvgPool2d, MaxPool2d, Pool

patterns = Patterns()
Combine = Callable[[Scalar, Scalar], Scalar]

# How each reduction combines two elements, and what it starts from.
REDUCTIONS: dict[str, tuple[Combine, int]] = {
    "tosa.reduce_all": (operator.and_, 1),
    "tosa.reduce_any": (operator.or_, 0),
    "tosa.reduce_product": (operator.mul, 1),
    "tosa.reduce_sum": (operator.add, 0),
}


@patterns(*REDUCTIONS)
def lower_reduce(op: Reduce, build: Builder) -> Value:
    (combine, start), type = REDUCTIONS[op.name], op.result.type
    element = accumulator(op.element) if op.element.is_float else op.element
    first = Scalar.constant(build, start, element)
    (total,) = structured.reduce(build, [op.input], [op.axis], [first], lambda x, sum: combine(sum, x.convert(element)))
    return structured.reshape(build, structured.convert(build, total, op.element), type.sizes)


@patterns("tosa.reduce_max", "tosa.reduce_min")
def lower_reduce_extreme(op: ReduceExtreme, build: Builder) -> Value:
    start = neutral(op.which, op.nan_mode, op.input.type.element)
    (best,) = structured.reduce(
        build, [op.input], [op.axis], [start], lambda x, best: extreme(op.which, op.nan_mode, best, x)
    )
    return structured.reshape(build, best, op.result.type.sizes)


@patterns(Argmax)
def lower_argmax(op: Argmax, build: Builder) -> Value:
    skips_nans = op.nan_mode == "IGNORE"
    return first_extreme(build, op.input, op.axis, op.result.type.element, greatest=True, skips_nans=skips_nans)


def _pool(build: Builder, op: Pool, padding: Scalar | float, start: float, element: Type, combine: Combine) -> Value:
    n, y, x, c, ky, kx = loops(6)
    type = op.result.type.with_element(element)
    image = structured.pad(build, op.input, padding, [0, *op.pad[::2], 0], [0, *op.pad[1::2], 0])
    window = image, (n, y * op.stride[0] + ky, x * op.stride[1] + kx, c)
    outputs = [(structured.fill(build, start, type), (n, y, x, c))]
    return structured.generic(build, (*type.sizes, *op.kernel), [window], outputs, combine)[0]


@patterns(MaxPool2d)
def lower_max_pool(op: MaxPool2d, build: Builder) -> Value:
    least = neutral("maximum", op.nan_mode, op.element)
    return _pool(build, op, least, least, op.element, lambda x, best: extreme("maximum", op.nan_mode, best, x))


@patterns(AvgPool2d)
def lower_avg_pool(op: AvgPool2d, build: Builder) -> Value:
    type, element = op.result.type, accumulator(op.element)
    point = parameter(build, op.input_zp, op.element)
    total = _pool(build, op, point, 0, element, lambda x, sum: sum + centred(x, op.input_zp, element))

    def mean(sum: Scalar, *divisor: Scalar) -> Scalar:
        quotient = sum / divisor[0] if element.is_float else apply_scale(sum, divisor[0], divisor[1]).convert(element)
        return quantized(quotient, op.output_zp, op.element)

    return structured.elementwise(build, [total, *_divisors(build, op, element)], type, mean)


def _divisors(build: Builder, op: AvgPool2d, element: Type) -> list[Value]:
    """For each window its number of pixels, or for integers the multiplier and the shift that divide by that."""
    steps = op.distinct(op.result.type.sizes[1:3])
    sizes = op.input.type.sizes[1:3] if any(op.pad) else op.kernel
    if not is_symbolic(*sizes, *steps):
        counts = op.counts(sizes, steps)[..., None]
        tables = [counts] if element.is_float else reciprocal_scale(counts)
        return [structured.constant(build, table, element if element.is_float else i32) for table in tables]

    def divisor(at: list[Scalar]) -> list[Scalar]:
        starts = [i * step - before for i, step, before in zip(at, op.stride, op.pad[::2])]
        height, width = ((i + length).minimum(size) - i.maximum(0) for i, length, size in zip(starts, op.kernel, sizes))
        count = (height * width).convert(i64)
        if element.is_float:
            return [count.convert(element)]
        bits = 64 - (count - 1).math("ctlz")
        return [((((1 << 30) + 1) << bits) / count).convert(i32), (30 + bits).convert(i32)]

    shape = (*steps, 1)
    outputs = [(each.with_shape(shape), loops(3)) for each in ([element] if element.is_float else [i32, i32])]
    return structured.generic(build, shape, [], outputs, divisor, indexed=True)
