"""Functions in 32-bit fixed point, with the roundings of TFLite's reference kernels.

A number in Qn has n bits before its point, and 31 - n after it. A product has the sum of its factors' n.
"""

from __future__ import annotations

import math
from typing import Any

from pyre_tflite.tensors import Tensor, where

ONE = 2**31 - 1  # in Q0, as near as it gets


def fixed(real: float, bits: int = 0) -> int:
    return round(real * 2 ** (31 - bits))


def product(a: Tensor, b: Any) -> Tensor:
    return a.times(b, 31)


def halved(x: Tensor, times: Any) -> Tensor:
    """Over `2**times`, with halves rounded away from zero."""
    mask = (1 << times) - 1
    return (x >> times) + ((x & mask) > (x < 0).astype(x.element) + (mask >> 1)).astype(x.element)


def doubled(x: Tensor, times: Any) -> Tensor:
    """Times `2**times`, saturated."""
    most = x.like(ONE) >> times
    return where(x > most, ONE, where(x < -most, -ONE - 1, x << times))


def scaled(x: Tensor, mantissa: Any, exponent: Any) -> Tensor:
    """What `rescale` does, by a multiplier that may be computed."""
    exponent = x.like(exponent)
    result = halved(product(x << exponent.maximum(0), mantissa), (-exponent).clip(0, 31))
    return where(exponent < -31, 0, result)


def exp_of_negative(x: Tensor, bits: int) -> Tensor:
    """In Q0. A Taylor series about -1/8 does the last quarter, and a constant factor each higher bit."""
    quarter = 1 << 29 - bits
    last = (x & quarter - 1) - quarter
    near = (last << bits) + fixed(1 / 8)
    square = product(near, near)
    tail = halved(product(halved(product(square, square), 2) + product(square, near), fixed(1 / 3)) + square, 1)
    result = product(near + tail, fixed(math.exp(-1 / 8))) + fixed(math.exp(-1 / 8))
    for power in range(-2, bits):
        is_set = (last - x & quarter << power + 2) > 0
        result = where(is_set, product(result, fixed(math.exp(-(2.0**power)))), result)
    return where(x.equals(0), ONE, result)


def _two_over_one_plus(x: Tensor) -> Tensor:
    """In Q2, for an x from 0 to 1 in Q0: three steps of Newton's method."""
    half = (x >> 1) + fixed(1 / 2)
    guess = product(half, fixed(-32 / 17, 2)) + fixed(48 / 17, 2)
    for _ in range(3):
        guess += doubled(product(guess, fixed(1, 2) - product(half, guess)), 2)
    return guess


def _over_one_plus(x: Tensor) -> Tensor:
    return doubled(_two_over_one_plus(x), 1)


def reciprocal(x: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """For a positive x in Q`bits`: a number in Q0, and how often to halve it."""
    zeros = x.apply("clz")
    return _over_one_plus(x << zeros & ONE), bits - zeros


def logistic(x: Tensor) -> Tensor:
    """From Q4 to Q0."""
    positive = _over_one_plus(exp_of_negative(-abs(x), 4))
    return where(x.equals(0), fixed(1 / 2), where(x > 0, positive, ONE - positive))


def tanh(x: Tensor) -> Tensor:
    """From Q4 to Q0."""
    positive = doubled(_two_over_one_plus(exp_of_negative(-abs(x), 5)) - fixed(1, 2), 2)
    return where(x.equals(0), 0, where(x > 0, positive, -positive))


def log(x: Tensor) -> Tensor:
    """From Q12 to Q5, for an x of at least 1: a whole number of half octaves, and a rational function of the rest."""
    root, centre = fixed(math.sqrt(0.5)), 0.5**0.25
    zeros, fewer = x.apply("clz"), product(x, root).apply("clz") - 1
    rest = doubled(product(doubled(x, zeros - 1), root), 1).minimum(doubled(x, fewer))
    octaves = ((12 - zeros << 25) + fixed(1 / 4, 6)).maximum((12 - fewer << 25) - fixed(1 / 4, 6))
    mean, off = (rest + fixed(centre) + 1).shifted_as_bits(1), (rest - fixed(centre)) * 2
    square = product(off, off)
    above = product(off, rest) + product(product(off, square), fixed(11 / 240 / centre))
    factor = off + fixed(2 * centre - 1 / centre) + product(square, fixed(1 / 20 / centre))
    below = product(mean, factor) + product(off, fixed(1 / 4 / centre))
    return doubled(product(octaves, fixed(math.log(2))) + product(halved(above, 6), _over_one_plus(below)), 1)


def inverse_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mantissa and the exponent of `1 / sqrt(x)`, for an integer: five steps of Newton's method in Q3."""
    pairs = (x.apply("clz") - 1 >> 1) - 1
    half = halved(where(pairs < 0, x >> 2, x << pairs.maximum(0) * 2) >> 1, 1)
    guess = x.like(fixed(1, 3))
    for _ in range(5):
        cube = doubled(product(product(guess, guess), guess), 6)
        guess = doubled(product(guess, fixed(3 / 2, 3)) - product(half, cube), 3)
    mantissa = product(guess, fixed(math.sqrt(0.5))) << (pairs - 11).maximum(0)
    return where(x <= 1, ONE, mantissa), where(x <= 1, 0, (pairs - 11).minimum(0))
