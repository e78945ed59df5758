"""IEEE 754 arithmetic, comparisons and conversions on the bits of f32 and f64, rounding to nearest even."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyre.ir import Type, i1, i32
from pyre_codegen.expand.integer import multiply_extended
from pyre_codegen.soft.routines import loop, routine, when
from pyre_codegen.soft.unpacked import (
    Unpacked,
    exponent,
    infinity,
    is_nan,
    is_normal,
    is_ordinary,
    layout,
    moved,
    normalized,
    pack,
    pack_integer,
    quiet,
    shift_sticky,
    sign,
    size,
    spare_bits,
    u32,
    unpack,
    unpack_normal,
)
from pyre_std.scalar import Scalar

_QUOTIENT_BITS = 14  # that one division of 32 bits by 16 finds, with an error below 2


def _sum(big: Unpacked, small: Unpacked) -> Scalar:
    x, y = big.digits >> 1, shift_sticky(small.digits >> 1, big.exponent - small.exponent)
    total = (big.sign == small.sign).select(x + y, x - y)
    return when(total == 0, lambda: total, lambda: pack(normalized(Unpacked(big.sign, big.exponent + 1, total))))


def _special_sum(big: Scalar, small: Scalar) -> Scalar:
    opposite = big ^ small == layout(big).sign
    return when(opposite, lambda: (size(big) == 0).select(0, quiet(big)), lambda: big)


def _product(a: Unpacked, b: Unpacked) -> Scalar:
    low, high = multiply_extended(a.digits, b.digits << 1)
    biased = a.exponent + b.exponent - (layout(high).bias - 1)
    return pack(normalized(Unpacked(a.sign ^ b.sign, biased, high | (low != 0).convert(high.type))))


def _special_product(a: Scalar, b: Scalar) -> Scalar:
    has_zero, has_infinity = size(a).minimum(size(b)) == 0, size(a).maximum(size(b)) == infinity(a)
    return sign(a ^ b) | has_infinity.select(has_zero.select(quiet(infinity(a)), infinity(a)), 0)


def _quotient(a: Unpacked, b: Unpacked) -> Scalar:
    """Long division. Each part of the quotient is guessed a little low, and the next makes up for that."""
    format = layout(a.digits)
    left, divisor = a.digits >> spare_bits(a.digits), b.digits >> spare_bits(b.digits)
    cut, steps = format.mantissa - 15, format.bits // 16
    top, quotient = (divisor >> cut).convert(u32) + 1, left.like(0)
    for _ in range(steps):
        scaled = left << _QUOTIENT_BITS - cut if cut < _QUOTIENT_BITS else left >> cut - _QUOTIENT_BITS
        part = (scaled.convert(u32) / top).convert(left.type)
        left, quotient = (left << _QUOTIENT_BITS) - part * divisor, (quotient << _QUOTIENT_BITS) + part
    quotient += (left >= divisor).convert(left.type)
    inexact = ((left != 0) & (left != divisor)).convert(left.type)
    digits = quotient << format.bits - 2 - steps * _QUOTIENT_BITS | inexact
    return pack(normalized(Unpacked(a.sign ^ b.sign, a.exponent - b.exponent + format.bias, digits)))


def _special_quotient(a: Scalar, b: Scalar) -> Scalar:
    return sign(a ^ b) | (size(a) == size(b)).select(quiet(infinity(a)), (size(a) > size(b)).select(infinity(a), 0))


# For two ordinary numbers, and for a pair with a zero or an infinity in it.
_CASES: dict[str, tuple[Callable[[Unpacked, Unpacked], Scalar], Callable[[Scalar, Scalar], Scalar]]] = {
    "add": (_sum, _special_sum),
    "multiply": (_product, _special_product),
    "divide": (_quotient, _special_quotient),
}


def _operate(name: str, a: Scalar, b: Scalar) -> Scalar:
    usual = _CASES[name][0]
    return when(
        is_normal(a) & is_normal(b),
        lambda: usual(unpack_normal(a), unpack_normal(b)),
        lambda: _unusual(a, b, name=name),
    )


@routine
def _unusual(a: Scalar, b: Scalar, *, name: str) -> Scalar:
    usual, special = _CASES[name]
    return when(
        is_ordinary(a) & is_ordinary(b),
        lambda: usual(unpack(a), unpack(b)),
        lambda: when(is_nan(a) | is_nan(b), lambda: quiet(is_nan(a).select(a, b)), lambda: special(a, b)),
    )


@routine
def add(a: Scalar, b: Scalar) -> Scalar:
    return _operate("add", *when(size(a) < size(b), lambda: (b, a), lambda: (a, b)))


@routine
def multiply(a: Scalar, b: Scalar) -> Scalar:
    return _operate("multiply", a, b)


@routine
def divide(a: Scalar, b: Scalar) -> Scalar:
    return _operate("divide", a, b)


@routine
def square_root(x: Scalar) -> Scalar:
    """One bit at a time."""
    format = layout(x)

    def step(bit: Scalar, twice: Scalar, left: Scalar) -> Sequence[Scalar]:
        trial = twice + bit
        twice, left = when(trial <= left, lambda: (trial + bit, left - trial), lambda: (twice, left))
        return bit >> 1, twice, left << 1

    def root() -> Scalar:
        _, biased, digits = unpack(x)
        square = digits >> spare_bits(x) - 1 << (~biased & 1).convert(x.type)
        _, twice, left = loop(lambda bit, *_: bit != 0, step, x.like(2 << format.mantissa), x.like(0), square)
        digits = twice << spare_bits(x) - 2 | (left != 0).convert(x.type)
        return pack(Unpacked(x.like(0), biased + format.bias >> 1, digits))

    stays = (size(x) == 0) | (x == infinity(x))
    return when(x - 1 < infinity(x) - 1, root, lambda: stays.select(x, quiet(x)))


# Order


def compare(predicate: str, a: Scalar, b: Scalar) -> Scalar:
    """`arith.cmpf`. It is inlined, since it shrinks to little where one side is constant."""
    unordered, relation = is_nan(a) | is_nan(b), predicate[1:]
    if predicate in ("true", "false"):
        return Scalar.constant(a.build, predicate == "true", i1)
    if predicate in ("uno", "ord"):
        return unordered if predicate == "uno" else ~unordered
    if relation in ("eq", "ne"):
        equal = (a == b) | (size(a | b) == 0)
        holds = equal if relation == "eq" else ~equal
    else:
        holds = _with_sign(size(a), a).compare(relation, _with_sign(size(b), b))
    return holds | unordered if predicate[0] == "u" else holds & ~unordered


def _with_sign(n: Scalar, x: Scalar) -> Scalar:
    """The integer `n`, negated if the float `x` is negative."""
    mask = (x.signed() >> x.type.bits - 1).convert(n.signed().type)
    return (n.signed() ^ mask) - mask


@routine
def extreme(a: Scalar, b: Scalar, *, name: str) -> Scalar:
    """The arith op `name`, such as maximumf or minnumf. Each puts -0 below +0."""

    def of_numbers() -> Scalar:
        x, y = a.signed(), b.signed()
        is_less = (x < y) ^ (x & y < 0)  # the order of the bits is reversed among negative numbers
        return is_less.select(b, a) if name.startswith("max") else is_less.select(a, b)

    def with_nan() -> Scalar:
        return is_nan(a).select(b, a) if "num" in name else quiet(is_nan(a).select(a, b))

    return when(is_nan(a) | is_nan(b), with_nan, of_numbers)


# Conversions. `word` is an unsigned integer type as wide as the result.


@routine
def resize(x: Scalar, *, word: Type) -> Scalar:
    distance = word.bits - x.type.bits
    new_sign = moved(sign(x), distance, word)

    def ordinary() -> Scalar:
        _, biased, digits = unpack(x)
        return pack(
            Unpacked(new_sign, biased + (layout(new_sign).bias - layout(x).bias), moved(digits, distance, word))
        )

    def special() -> Scalar:
        return is_nan(x).select(quiet(new_sign), (size(x) == 0).select(new_sign, new_sign | infinity(new_sign)))

    return when(is_ordinary(x), ordinary, special)


@routine
def from_integer(n: Scalar, *, word: Type) -> Scalar:
    power = Scalar.constant(n.build, 0, i32)
    return when(n == 0, lambda: n.convert(word), lambda: pack_integer(abs(n).unsigned(), n < 0, power, word))


@routine
def to_integer(x: Scalar, *, word: Type, least: int, most: int) -> Scalar:
    """Toward zero, saturating. A NaN gives 0."""
    power, wide = exponent(x) - layout(x).bias, max(word, x.type, key=lambda type: type.bits)

    def within() -> Scalar:
        digits = moved(unpack_normal(x).digits, wide.bits - x.type.bits + 1, wide)
        return _with_sign((digits >> (~power & wide.bits - 1).convert(wide)).convert(word), x).unsigned()

    def limit() -> Scalar:
        return (sign(x) == 0).select(Scalar.constant(x.build, most, word), least)

    is_zero = (power < 0) | is_nan(x)
    return when(
        is_zero if least else is_zero | (sign(x) != 0),
        lambda: Scalar.constant(x.build, 0, word),
        lambda: when(power < most.bit_length(), within, limit),
    )
