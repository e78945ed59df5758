"""Fourier transforms. `pyre_std.algorithms` takes those of static length."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.ir import Builder, ComplexType, Patterns, Value, f64, index
from pyre.ir.sizes import is_symbolic, zero
from pyre_std import algorithms, structured
from pyre_std.dialects.size import Require
from pyre_std.numerics import part_type
from pyre_std.scalar import Scalar
from pyre_std.structured import loops
from pyre_tosa.lower.scalars import accumulator
from pyre_tosa.ops.linear import Fft2d, Fourier, Rfft2d

patterns = Patterns()
_LONGEST = 1 << 22  # the roots of unity are stored, and level 8K allows only 2^13


@patterns(Fft2d, Rfft2d)
def lower_fourier(op: Fourier, build: Builder) -> Sequence[Value]:
    for length in op.real.type.sizes[1:]:
        if is_symbolic(length):
            is_power = sum(zero(length - (1 << bit)) for bit in range(_LONGEST.bit_length()))
            message = f"{op.name} needs a power of two up to {_LONGEST}, not {{0}}"
            build.op(Require, condition=is_power, message=message, shown=[length])
        elif length > _LONGEST:
            raise op.error(f"has the length {length}, but Pyre compiles transforms of up to {_LONGEST}")
    sign = 1 if isinstance(op, Fft2d) and op.inverse else -1
    parts = [structured.convert(build, part, accumulator(op.element)) for part in op.operands]
    if isinstance(op, Rfft2d) and not is_symbolic(op.real.type.sizes[2]):
        parts = _parts(build, algorithms.real_spectrum(build, parts[0], 2))
    else:
        parts += [structured.fill(build, 0, parts[0].type)] if isinstance(op, Rfft2d) else []
        parts = _transform(build, parts, 2, sign)
        parts = [structured.extract_slice(build, part, (0, 0, 0), op.results[0].type.sizes) for part in parts]
    return [structured.convert(build, part, op.element) for part in _transform(build, parts, 1, sign)]


def _transform(build: Builder, parts: list[Value], axis: int, sign: int) -> list[Value]:
    type = parts[0].type
    if is_symbolic(type.sizes[axis]):
        return _transform_in_a_loop(build, parts, axis, sign)
    joined = structured.elementwise(build, parts, type.with_element(ComplexType(type.element)), Scalar.with_imag)
    return _parts(build, algorithms.fourier_transform(build, joined, axis, sign=sign))


def _parts(build: Builder, x: Value) -> list[Value]:
    type = x.type.with_element(part_type(x.type.element))
    return [structured.elementwise(build, [x], type, part) for part in (lambda z: z.real, lambda z: z.imag)]


def _transform_in_a_loop(build: Builder, parts: list[Value], axis: int, sign: int) -> list[Value]:
    """Stockham's radix-2 algorithm: each stage joins pairs of transforms of length `span`, and all read one table."""
    type = parts[0].type
    length = type.sizes[axis]

    def root(at: list[Scalar]) -> list[Scalar]:
        angle = at[0].convert(f64) * (2 * sign * np.pi) / length
        return [angle.cos().convert(type), angle.sin().convert(type)]

    roots = structured.generic(build, [length], [], [(type.with_shape([length]), loops(1))] * 2, root, indexed=True)

    def stage(inner: Builder, span: Scalar, stride: Scalar, *parts: Value) -> list[Scalar | Value]:
        def element(at: list[Scalar]) -> tuple[Scalar, Scalar]:
            place, half = at[axis], at[axis].like(span)
            even = (place >> 1 & -half) + (place & half - 1)
            positions = [[*at[:axis], i, *at[axis + 1 :]] for i in (even, even + length // 2)]
            reads = [(part, position) for position in positions for part in parts]
            reads += [(table, [(place & 2 * half - 1) * stride]) for table in roots]
            return _butterfly(*(structured.extract(place.build, *read) for read in reads))

        joined = structured.generic(inner, type.sizes, [], [(type, loops(3))] * 2, element, indexed=True)
        return [span << 1, stride >> 1, *joined]

    first = [Scalar.constant(build, number, index) for number in (1, length // 2)]
    return structured.while_loop(build, [*first, *parts], lambda _, span, *rest: span < length, stage)[2:]


def _butterfly(a: Scalar, b: Scalar, c: Scalar, d: Scalar, cos: Scalar, sin: Scalar) -> tuple[Scalar, Scalar]:
    """(a + bi) + (c + di) (cos + i sin)"""
    return a + (c * cos - d * sin), b + (c * sin + d * cos)
