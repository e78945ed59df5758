"""Fourier transforms, by Stockham's radix-2 algorithm: one generic for each stage, and no reordering."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre.ir import Builder, Patterns, Value
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_std.structured import loops
from pyre_tosa.lower.scalars import accumulator
from pyre_tosa.ops.linear import Fft2d, Fourier, Rfft2d

patterns = Patterns()
_LONGEST = 1 << 22  # the roots of unity are stored, and level 8K allows only 2^13


@patterns(Fft2d, Rfft2d)
def lower_fourier(op: Fourier, build: Builder) -> Sequence[Value]:
    if (length := max(op.real.type.sizes[1:])) > _LONGEST:
        raise op.error(f"has the length {length}, but Pyre compiles transforms of up to {_LONGEST}")
    sign = 1 if isinstance(op, Fft2d) and op.inverse else -1
    parts = [structured.convert(build, part, accumulator(op.element)) for part in op.operands]
    if isinstance(op, Rfft2d):
        parts.append(structured.fill(build, 0, parts[0].type))
    parts = _transform(build, parts, 2, sign)
    parts = [structured.extract_slice(build, part, (0, 0, 0), op.results[0].type.sizes) for part in parts]
    return [structured.convert(build, part, op.element) for part in _transform(build, parts, 1, sign)]


def _transform(build: Builder, parts: list[Value], axis: int, sign: int) -> list[Value]:
    """Each stage joins pairs of transforms of length `span` into transforms of twice that length."""
    type, dims = parts[0].type, loops(3)
    length, place = type.sizes[axis], dims[axis]
    for span in (1 << stage for stage in range(length.bit_length() - 1)):
        even = place // (2 * span) * span + place % span
        positions = [(*dims[:axis], at, *dims[axis + 1 :]) for at in (even, even + length // 2)]
        reads: list[tuple[Value, structured.Position]] = [(part, at) for at in positions for part in parts]
        turns = np.exp(sign * 1j * np.pi * np.arange(2 * span) / span)
        reads += [(structured.constant(build, t, type.element), [place % (2 * span)]) for t in (turns.real, turns.imag)]
        parts = structured.generic(build, type.sizes, reads, [(type, dims)] * 2, _butterfly)
    return parts


def _butterfly(a: Scalar, b: Scalar, c: Scalar, d: Scalar, cos: Scalar, sin: Scalar) -> tuple[Scalar, Scalar]:
    """(a + bi) + (c + di) (cos + i sin)"""
    return a + (c * cos - d * sin), b + (c * sin + d * cos)
