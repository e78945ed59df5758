"""The exponential of an f32 in fixed point, which takes fewer instructions than two soft multiplications."""

from __future__ import annotations

from pyre.ir import i32
from pyre_codegen.expand.integer import multiply_extended
from pyre_codegen.soft.routines import routine, when
from pyre_codegen.soft.unpacked import Unpacked, exponent, infinity, is_nan, pack, quiet, sign, u32, u64, unpack_normal
from pyre_std.scalar import Scalar

_ONE = 0x3F800000
_LOG2_E = 3098164009  # with 31 bits after the point
# (2^f - 1) / f at the Chebyshev points from 0 to 1, lowest degree first, with 32 bits after the point.
_COEFFICIENTS = (2977044473, 1031764902, 238389752, 41301092, 5750554, 627479, 89043)


@routine
def exp(x: Scalar) -> Scalar:
    """Within 0.8 ULP."""
    power = exponent(x) - 127

    def within() -> Scalar:
        product = unpack_normal(x).digits.convert(u64) * _LOG2_E  # the point is 61 - power bits up
        fixed = product >> (29 - power & 63).convert(u64)
        fixed = when(sign(x) == 0, lambda: fixed, lambda: -fixed)
        fraction, total = fixed.convert(u32), x.like(0)
        for coefficient in reversed(_COEFFICIENTS):
            total = multiply_extended(total + coefficient, fraction)[1]
        return pack(Unpacked(x.like(0), (fixed >> 32).convert(i32) + 127, total >> 2 | 1 << 30))

    def beyond() -> Scalar:
        return (power < 0).select(_ONE, is_nan(x).select(quiet(x), (sign(x) == 0).select(infinity(x), 0)))

    return when((power + 26).unsigned() <= 26 + 6, within, beyond)
