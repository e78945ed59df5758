"""Numpy semantics that several dialects share: one rounding, IEEE's special cases, and integers that never trap.

Every function broadcasts, and takes `ml_dtypes` arrays too. Where the width matters, `bits` gives it for
types that are narrower than their dtype, such as i48.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from pyre.ir import Array, ComplexType, Type, finfo, op_class, type_of

__all__ = ["convert", "like", "make_complex", "native", "part_type", "unsigned", "widened"]

Function = Callable[..., Array]

_element = cache(type_of)


def _bits(x: Array, bits: int | None) -> int:
    return bits or _element(x.dtype).bits


def like(name: str) -> Function:
    """What the op `name` of the arith, math or complex dialect computes. It is looked up when it is called."""
    return lambda *operands: op_class(name).function(*operands)  # type: ignore[attr-defined]


# Conversions


def signed(x: Array, bits: int | None = None) -> Array:
    """The low bits of the integers `x` as two's complement, in one of numpy's own dtypes. True is -1."""
    bits = _bits(x, bits)
    held = x.astype(f"i{_bytes(bits)}", copy=False)
    spare = 8 * held.itemsize - bits
    return held << spare >> spare if spare else held


def unsigned(x: Array, bits: int | None = None) -> Array:
    """The low bits of the integers `x` without a sign, in one of numpy's own dtypes."""
    bits = _bits(x, bits)
    held = x.astype(f"u{_bytes(bits)}", copy=False)
    return held & (1 << bits) - 1 if bits < 8 * held.itemsize else held


def _bytes(bits: int) -> int:
    return max(8, 1 << (bits - 1).bit_length()) // 8


def wrap(x: Array, type: Type) -> Array:
    """The integers `x`, modulo the range of `type`."""
    return (unsigned if type.is_unsigned else signed)(x, type.bits).astype(type.dtype, copy=False)


def native(x: Array) -> Array:
    """The same numbers in a dtype that all of numpy computes with: narrow floats as f32, narrow integers as bytes."""
    element = _element(x.dtype)
    if element.is_float and element.bits < 32:
        return x.astype(np.float32)
    if element.is_integer and 1 < element.bits < 8:
        return x.astype(np.uint8 if element.is_unsigned else np.int8)
    return x


def saturate(x: Array, bits: int, *, is_unsigned: bool = False) -> Array:
    """The floats `x` as 64-bit integers: rounded toward zero and clamped to `bits` bits. NaN gives 0."""
    wide, dtype = np.trunc(x.astype(np.float64)), np.uint64 if is_unsigned else np.int64
    low, end = (0, 1 << bits) if is_unsigned else (-(1 << bits - 1), 1 << bits - 1)
    inside = np.where(wide < end, np.maximum(wide, low), 0).astype(dtype)
    return np.where(wide >= end, dtype(end - 1), inside)


def round_to(x: Array, dtype: np.dtype[Any]) -> Array:
    """The real numbers `x` as the nearest floats of `dtype`. A plain cast rounds twice on its way to bf16 or fp8."""
    x = native(x)
    if dtype.itemsize >= 4 or x.dtype == np.float32:
        return x.astype(dtype, copy=False)
    if x.dtype.kind in "iu" and x.itemsize == 8:
        x = _odd_sum((x >> 32 << 32).astype(np.float64), (x & 0xFFFFFFFF).astype(np.float64))
    with np.errstate(all="ignore"):  # an infinity has no error
        near = x.astype(np.float32)
        return _to_odd(near, x.astype(np.float64) - near).astype(dtype)


def round_as(x: Array, dtype: np.dtype[Any], rounding: str | None) -> Array:
    """`round_to`, in one of the `ROUNDINGS`."""
    if rounding in (None, "to_nearest_even"):
        return round_to(x, dtype)
    info, wide = finfo(dtype), x.astype(np.float64)
    unit = np.ldexp(1.0, np.maximum(np.frexp(wide)[1] - 1, info.minexp) - info.nmant)
    result = ROUNDINGS[rounding](wide / unit) * unit
    low = -float(info.max) if rounding in ("upward", "toward_zero") else -np.inf
    high = float(info.max) if rounding in ("downward", "toward_zero") else np.inf
    return round_to(np.where(np.isfinite(wide), np.clip(result, low, high), wide), dtype)


def convert(x: Array, type: Type) -> Array:
    """The numbers `x` with the elements of `type`.

    Floats round once, integers wrap, a float saturates as an integer, and a boolean tells what is not zero.
    """
    x = native(np.asarray(x))
    if type.is_bool:
        return x != 0
    if type.is_complex:
        return x.astype(type.dtype, copy=False)
    if type.is_float:
        return round_to(x.real, type.dtype)
    return wrap(saturate(x.real, type.bits, is_unsigned=type.is_unsigned) if x.dtype.kind in "fc" else x, type)


def widened(function: Function) -> Function:
    """`function` computed in double precision, and rounded once to the dtype of its first operand."""

    def compute(*operands: Array) -> Array:
        result = np.asarray(function(*(x.astype(np.complex128 if x.dtype.kind == "c" else float) for x in operands)))
        dtype = operands[0].dtype
        if dtype.kind == "c":
            return result.astype(dtype if result.dtype.kind == "c" else np.finfo(dtype).dtype, copy=False)
        return round_to(result, dtype)

    return compute


def _to_odd(near: Array, error: Array) -> Array:
    """Of the floats around `near + error`, the odd one. Rounding it to fewer bits is like rounding the exact sum."""
    is_even = np.asarray(near).view(f"i{near.itemsize}") & 1 == 0
    neighbour = np.nextafter(near, np.copysign(np.inf, error).astype(near.dtype))
    return np.where(is_even & (np.abs(error) > 0) & np.isfinite(near), neighbour, near)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _odd_sum(a: Array, b: Array) -> Array:
    return _to_odd(*_two_sum(a, b))


# Floats and integers alike


def maximum(a: Array, b: Array) -> Array:
    """IEEE's maximum: a NaN wins, and +0 is above -0."""
    return _extreme(np.maximum, a, b, keeps_negative=False)


def minimum(a: Array, b: Array) -> Array:
    """IEEE's minimum: a NaN wins, and -0 is below +0."""
    return _extreme(np.minimum, a, b, keeps_negative=True)


def maximum_number(a: Array, b: Array) -> Array:
    """`maximum`, except that a NaN loses."""
    return _extreme(np.fmax, a, b, keeps_negative=False)


def minimum_number(a: Array, b: Array) -> Array:
    """`minimum`, except that a NaN loses."""
    return _extreme(np.fmin, a, b, keeps_negative=True)


def _extreme(choose: Function, a: Array, b: Array, *, keeps_negative: bool) -> Array:
    x, y = native(a), native(b)
    chosen = choose(x, y)
    if x.dtype.kind == "f" and (chosen == 0).any():
        chosen = np.where(x == y, np.where(np.signbit(x) == keeps_negative, x, y), chosen)
    return chosen.astype(a.dtype, copy=False)


def divide(a: Array, b: Array) -> Array:
    """The quotient. Integers round toward zero; x / 0 is all ones, and the least integer over -1 is itself."""
    x, y = native(a), native(b)
    if x.dtype.kind in "fc":
        return (x / y).astype(a.dtype, copy=False)
    return floor_divide(x - remainder(x, y), y).astype(a.dtype, copy=False)


def floor_divide(a: Array, b: Array) -> Array:
    """`divide` of integers, rounded down."""
    x, y = native(a), native(b)
    return np.where(y == 0, ~np.zeros((), x.dtype), x // _nonzero(y)).astype(a.dtype, copy=False)


def ceil_divide(a: Array, b: Array) -> Array:
    """`divide` of integers, rounded up."""
    return (native(floor_divide(a, b)) + ((b != 0) & (remainder(a, b) != 0))).astype(a.dtype, copy=False)


def remainder(a: Array, b: Array) -> Array:
    """What `divide` leaves, with the sign of `a`. For integers, x % 0 is x."""
    x, y = native(a), native(b)
    left = np.fmod(x, y) if x.dtype.kind == "f" else np.where(y == 0, x, np.fmod(x, _nonzero(y)))
    return left.astype(a.dtype, copy=False)


def _nonzero(x: Array) -> Array:
    return x | (x == 0)


# Integers


def shift_left(a: Array, b: Array, bits: int | None = None) -> Array:
    """A shift by the width or more gives 0. As in the other shifts, `b` has no sign."""
    bits = _bits(a, bits)
    return _like(a, unsigned(a, bits) << unsigned(b, bits), bits)


def shift_right_logical(a: Array, b: Array, bits: int | None = None) -> Array:
    """A shift by the width or more gives 0."""
    bits = _bits(a, bits)
    return _like(a, unsigned(a, bits) >> unsigned(b, bits), bits)


def shift_right_arithmetic(a: Array, b: Array, bits: int | None = None) -> Array:
    """A shift by the width or more leaves only copies of the top bit."""
    bits = _bits(a, bits)
    x = signed(a, bits)
    return _like(a, x >> np.minimum(unsigned(b, bits), bits - 1).astype(x.dtype), bits)


def count_ones(x: Array, bits: int | None = None) -> Array:
    return np.bitwise_count(unsigned(x, bits)).astype(x.dtype)


def count_leading_zeros(x: Array, bits: int | None = None) -> Array:
    bits = _bits(x, bits)
    smeared = unsigned(x, bits)
    for step in range((bits - 1).bit_length()):
        smeared = smeared | smeared >> (1 << step)
    return (bits - np.bitwise_count(smeared)).astype(x.dtype)


def count_trailing_zeros(x: Array, bits: int | None = None) -> Array:
    return count_ones(~native(x) & native(x) - 1, _bits(x, bits)).astype(x.dtype)


def integer_power(a: Array, b: Array) -> Array:
    """`a ** b`, wrapping. A negative exponent gives 0, unless the base is 1 or -1."""
    x, y = native(a), native(b)
    inverse = np.where((x == 1) | (x == -1), x ** (y & 1), 0)
    return np.where(y < 0, inverse, x ** np.maximum(y, 0)).astype(a.dtype, copy=False)


def _like(model: Array, x: Array, bits: int) -> Array:
    return (unsigned if _element(model.dtype).is_unsigned else signed)(x, bits).astype(model.dtype, copy=False)


# Floats


def _from_python(function: Callable[[float], float]) -> Function:
    return widened(lambda x: np.fromiter(map(function, x.ravel().tolist()), float, x.size).reshape(x.shape))


erf, erfc = _from_python(math.erf), _from_python(math.erfc)
rsqrt = widened(lambda x: 1 / np.sqrt(x))
round_half_away = widened(lambda x: np.trunc(x + np.copysign(math.nextafter(0.5, 0), x)))
ROUNDINGS: dict[str, Function] = {
    "to_nearest_even": np.rint,
    "downward": np.floor,
    "upward": np.ceil,
    "toward_zero": np.trunc,
    "to_nearest_away": round_half_away,
}


def power(a: Array, b: Array) -> Array:
    """C's pow. numpy turns a lone exponent of 0.5 into sqrt, which differs at -0 and -inf."""
    is_edge = (b == 0.5) & ((a == 0) | np.isinf(a))
    return np.where(is_edge, np.abs(a), widened(np.power)(a, b))


def is_normal(x: Array) -> Array:
    size = np.abs(native(x))
    return (size >= float(finfo(x.dtype).tiny)) & (size < np.inf)


def make_complex(real: Array, imag: Array) -> Array:
    """Unlike `real + 1j * imag`, this keeps infinities and signed zeros."""
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


def fma(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c`, rounded once."""
    x, y, z = np.broadcast_arrays(*(v.astype(np.float64, copy=False) for v in (a, b, c)))
    product = x * y
    if a.dtype != np.float64:  # then the product is exact
        return round_to(_odd_sum(product, z), a.dtype)
    total, error = _two_sum(z, product)
    product_error = _product_error(x, y, product)
    fused = np.where(product_error == 0, total, total + _odd_sum(error, product_error))
    is_finite = np.isfinite(x) & np.isfinite(y)
    is_ordinary = is_finite & np.isfinite(z) & (x != 0) & (y != 0)
    result = np.where(is_ordinary, fused, np.where(is_finite & np.isinf(z), z, total))
    extreme = is_ordinary & ~(np.isfinite(fused) & (np.abs(product) > 2.0**-900))  # the error terms left the range
    result[extreme] = [_exact_fma(*point) for point in zip(x[extreme], y[extreme], z[extreme])]
    return result


def _product_error(x: Array, y: Array, product: Array) -> Array:
    """Dekker's exact `x * y - product`."""
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _exact_fma(x: float, y: float, z: float) -> float:
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def part_type(type: Type) -> Type:
    """The type of the real or the imaginary part. Anything but a complex type stays as it is."""
    return type.with_element(type.element.part) if isinstance(type.element, ComplexType) else type
