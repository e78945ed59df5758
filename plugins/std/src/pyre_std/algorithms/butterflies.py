"""Fourier transforms of a few numbers, as straight-line arithmetic on their parts."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from pyre.ir import Array
from pyre_std.scalar import Scalar


@dataclass(frozen=True)
class Pair:
    """A complex number."""

    real: Scalar
    imag: Scalar

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Pair | complex) -> Pair:
        a, b = self.real, self.imag
        return Pair(a * other.real - b * other.imag, a * other.imag + b * other.real)

    def conj(self) -> Pair:
        return Pair(self.real, -self.imag)

    def scaled(self, factor: float) -> Pair:
        return self if factor == 1 else Pair(self.real * factor, self.imag * factor)

    def turned(self, power: int, order: int) -> Pair:
        """Its product with a root of unity. Multiples of an eighth of a turn take fewer ops."""
        eighths, rest = divmod(8 * (power % order), order)
        if rest:
            return self * complex(roots(power, order))
        z = Pair(self.real - self.imag, self.real + self.imag).scaled(math.sqrt(0.5)) if eighths % 2 else self
        z = Pair(-z.real, -z.imag) if eighths & 4 and not eighths & 2 else z
        return z if not eighths & 2 else Pair(z.imag, -z.real) if eighths & 4 else Pair(-z.imag, z.real)


def roots(powers: ArrayLike, order: int) -> Array:
    """exp(2 pi i powers / order), exact at the quarter turns."""
    powers = np.mod(powers, order)
    quarters = (8 * powers + order) // (2 * order)
    return np.exp(0.5j * np.pi * (4 * powers - quarters * order) / order) * np.array([1, 1j, -1, -1j])[quarters % 4]


def butterfly(zs: Sequence[Pair], sign: int) -> list[Pair]:
    """`sum(zs[j] * exp(sign * 2 pi i j k / n))` for each k."""
    n = len(zs)
    if n == 2:
        return [zs[0] + zs[1], zs[0] - zs[1]]
    radix = next(factor for factor in range(2, n + 1) if n % factor == 0)
    if radix == n:
        return _of_odd_prime(zs, sign)
    parts = [butterfly(zs[j::radix], sign) for j in range(radix)]
    joined = [
        butterfly([part[k].turned(sign * j * k, n) for j, part in enumerate(parts)], sign) for k in range(n // radix)
    ]
    return [each[j] for j in range(radix) for each in joined]


def _of_odd_prime(zs: Sequence[Pair], sign: int) -> list[Pair]:
    """The terms j and n - j have the same cosines and opposite sines, and so have the results k and n - k."""
    n, steps = len(zs), range(1, len(zs) // 2 + 1)
    sums, differences = [zs[j] + zs[n - j] for j in steps], [zs[j] - zs[n - j] for j in steps]
    results = [reduce(operator.add, sums, zs[0])] * n
    for k in steps:
        turns = roots([sign * k * j for j in steps], n)
        even = reduce(operator.add, map(Pair.scaled, sums, turns.real), zs[0])
        odd = reduce(operator.add, map(Pair.scaled, differences, turns.imag))
        results[k] = Pair(even.real - odd.imag, even.imag + odd.real)
        results[n - k] = Pair(even.real + odd.imag, even.imag - odd.real)
    return results
