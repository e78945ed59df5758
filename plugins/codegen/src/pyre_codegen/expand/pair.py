"""Numbers of twice the precision, held as the sum of two floats."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from pyre.ir import Type
from pyre_codegen.expand.formats import format_of
from pyre_codegen.expand.toolkit import Number, fused, mad, rounded, two_product, two_sum
from pyre_std.scalar import Scalar

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603333")


def pieces(number: Fraction, *lengths: int) -> list[float]:
    """Floats that add up to `number`. All but the last have so few significant bits that their multiples are exact."""
    found = []
    for length in lengths:
        unit = Fraction(2) ** (number.numerator.bit_length() - number.denominator.bit_length() + 1)
        unit /= 2 ** (length + (abs(number) < unit / 2))
        found.append(round(number / unit) * unit)
        number -= found[-1]
    return [float(piece) for piece in (*found, number)]


@dataclass(frozen=True, eq=False)
class Pair:
    """`high + low`. To multiply, divide or take a root, `low` must be far smaller: see `normalized`."""

    high: Scalar
    low: Scalar

    @staticmethod
    def of(x: Scalar) -> Pair:
        return Pair(x, x.like(0))

    @staticmethod
    def sum(a: Scalar, b: Number) -> Pair:
        return Pair(*two_sum(a, b))

    @staticmethod
    def product(a: Scalar, b: Number) -> Pair:
        return Pair(*two_product(a, b))

    @staticmethod
    def of_integer(n: Scalar, type: Type) -> Pair:
        """An integer of more than 36 bits is rounded."""
        low = n & 0xFFF if n.type.bits > format_of(type).mantissa else n.like(0)
        return Pair.sum((n - low).convert(type), low.convert(type))

    @staticmethod
    def constant(number: Fraction, like: Scalar) -> Pair:
        high = rounded(float(number), like.type)
        return Pair(like.like(high), like.like(float(number - Fraction(high))))

    @staticmethod
    def select(condition: Scalar, a: Pair, b: Pair) -> Pair:
        return Pair(condition.select(a.high, b.high), condition.select(a.low, b.low))

    def rounded(self) -> Scalar:
        return self.high + self.low

    def normalized(self) -> Pair:
        """The same sum, with `low` below the last bit of `high`. It must not start out above `high`."""
        total = self.rounded()
        return Pair(total, self.high - total + self.low)

    def scaled(self, power_of_two: Number) -> Pair:
        return Pair(self.high * power_of_two, self.low * power_of_two)

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Number) -> Pair:
        total, error = two_sum(self.high, other.high if isinstance(other, Pair) else other)
        return Pair(total, error + (self.low + other.low if isinstance(other, Pair) else self.low))

    def __sub__(self, other: Pair | Number) -> Pair:
        return self + -other

    def __mul__(self, other: Pair | Scalar | Fraction) -> Pair:
        if isinstance(other, Fraction):
            return self * Pair.constant(other, self.high)
        factor = other.high if isinstance(other, Pair) else other
        product, error = two_product(self.high, factor)
        error = mad(self.low, factor, error)
        return Pair(product, mad(self.high, other.low, error) if isinstance(other, Pair) else error)

    def __truediv__(self, other: Pair) -> Pair:
        inverse = 1 / other.high
        quotient = self.high * inverse
        left = mad(-quotient, other.low, fused(-quotient, other.high, self.high) + self.low)
        return Pair(quotient, left * inverse)

    def sqrt(self) -> Pair:
        root = self.high.sqrt()
        return Pair(root, (root == 0).select(0, (fused(-root, root, self.high) + self.low) / (root + root)))
