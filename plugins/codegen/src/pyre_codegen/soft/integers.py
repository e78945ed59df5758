"""Multiplication, division and counting of bits, by shifts and additions. Each takes integers of one width."""

from __future__ import annotations

from collections.abc import Sequence

from pyre_codegen.soft.routines import loop, routine, when
from pyre_codegen.soft.unpacked import u32
from pyre_std.scalar import Scalar


def multiply(a: Scalar, b: Scalar) -> Scalar:
    """A step for each bit of `b`, of which a small negative number has few once it is negated."""

    def step(total: Scalar, a: Scalar, b: Scalar) -> Sequence[Scalar]:
        return when(b & 1 != 0, lambda: total + a, lambda: total), a << 1, b >> 1

    a, b = when(b.signed() < 0, lambda: (-a, -b), lambda: (a, b))
    return loop(lambda _, a, b: b != 0, step, a.like(0), a, b.unsigned())[0]


def count_ones(x: Scalar) -> Scalar:
    return loop(lambda _, x: x != 0, lambda count, x: (count + 1, x & x - 1), x.like(0), x)[0]


@routine
def divide(a: Scalar, b: Scalar) -> Sequence[Scalar]:
    """The quotient and the remainder, as `arith` defines them for a divisor of 0 too."""
    if not a.type.is_unsigned:
        quotient, left = (x.signed() for x in divide(abs(a).unsigned(), abs(b).unsigned()))
        return ((a ^ b < 0) & (b != 0)).select(-quotient, quotient), (a < 0).select(-left, left)

    def by_halves() -> Sequence[Scalar]:
        x, y = a.convert(u32), b.convert(u32)
        return (x / y).convert(a.type), (x % y).convert(a.type)

    def by_others() -> Sequence[Scalar]:
        return when((a | b) >> 32 == 0, by_halves, lambda: _by_bits(a, b)) if a.type.bits > 32 else _by_bits(a, b)

    return when(b == 0, lambda: (a.like(-1), a), by_others)


def _by_bits(a: Scalar, b: Scalar) -> Sequence[Scalar]:
    def step(bit: Scalar, part: Scalar, quotient: Scalar, left: Scalar) -> Sequence[Scalar]:
        return bit >> 1, part >> 1, *when(left >= part, lambda: (quotient | bit, left - part), lambda: (quotient, left))

    bit, part = loop(lambda _, part: part <= a >> 1, lambda bit, part: (bit << 1, part << 1), a.like(1), b)
    return loop(lambda bit, *_: bit != 0, step, bit, part, a.like(0), a)[2:]
