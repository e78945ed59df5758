"""The integer ops that machines lack."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import IntegerType
from pyre_codegen.expand.toolkit import repeat
from pyre_std.scalar import Scalar


def floor_divide(a: Scalar, b: Scalar) -> Scalar:
    quotient = a / b
    left = a - quotient * b
    return ((left != 0) & (b != 0) & (left ^ b < 0)).select(quotient - 1, quotient)


def ceil_divide(a: Scalar, b: Scalar) -> Scalar:
    quotient = a / b
    left = a - quotient * b
    return ((left != 0) & (b != 0) & (left ^ b >= 0)).select(quotient + 1, quotient)


def add_extended(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    total = a.apply("arith.addi", b)
    return total, total.compare("ult", a)


def multiply_extended(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """The low and the high half of the product."""
    type = a.type
    wide = IntegerType(32 if type.bits <= 16 else 64, "u" if type.is_unsigned else "")
    a, b = a.convert(wide), b.convert(wide)
    low = a * b
    if type.bits <= 32:
        high = low >> type.bits
    else:
        high = _high_word(a, b)
        if type.bits < 64:
            high = high << 64 - type.bits | low.apply("arith.shrui", type.bits)
    return low.convert(type), high.convert(type)


def _high_word(a: Scalar, b: Scalar) -> Scalar:
    """Long multiplication by halves. The upper halves carry the sign, if the type has one."""
    mask = (1 << 32) - 1
    a_high, a_low, b_high, b_low = a >> 32, a & mask, b >> 32, b & mask
    first = a_high * b_low + (a_low * b_low).apply("arith.shrui", 32)
    second = a_low * b_high + (first & mask)
    return a_high * b_high + (first >> 32) + (second >> 32)


def power(base: Scalar, exponent: Scalar) -> Scalar:
    """Square and multiply. A negative exponent gives 0, unless the base is 1 or -1."""

    def step(result: Scalar, square: Scalar, left: Scalar) -> Sequence[Scalar]:
        return (left & 1 == 1).select(result * square, result), square * square, left >> 1

    result = repeat(base.type.bits, step, base.like(1), base, exponent)[0]
    return ((exponent < 0) & (abs(base) != 1)).select(0, result)
