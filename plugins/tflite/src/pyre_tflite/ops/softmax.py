"""Softmax and its logarithm, along the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pyre import Error
from pyre.ir import Array, i8, i16, i32
from pyre_tflite import fixed_point
from pyre_tflite.quantized import Multiplier, rescale, rounded, through_floats
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor, where


def _below_most(x: Tensor) -> Tensor:
    most = x.reduce("max", [-1])
    return x - most if x.element.is_float else x.astype(i32) - most.astype(i32)


@rule("SOFTMAX")
def softmax(node: Node, x: Tensor) -> Tensor:
    beta = node["beta"]
    if x.element is i16:
        return _softmax_of_shorts(x, beta)
    if x.element is not i8:
        powers = (_below_most(x) * beta).apply("exp")
        return powers * powers.reduce("sum", [-1]).apply("reciprocal")
    _, powers = _exponentials(x, Multiplier.of(min(beta * x.scale * 2**26, 2**31 - 1)))
    inverse, halvings = fixed_point.reciprocal(powers.shifted(12).reduce("sum", [-1]), 12)
    low, high = node.out.limits
    shift = halvings + 31 - min(node.out.element.bits, 16)
    shares = fixed_point.product(powers, where(shift > 31, 0, inverse)).shifted(shift.minimum(31))
    return (shares + low).minimum(high).astype(node.out.element)


def _exponentials(x: Tensor, multiplier: Multiplier) -> tuple[Tensor, Tensor]:
    """How far each int8 is below its row's greatest, in Q5, and the exponential of that in Q0, or 0 if too far."""
    mantissa, exponent = multiplier.pair
    if mantissa <= 0 or exponent < 0:
        raise Error("its beta and its scale are too small")
    steps, at = x.emitter.constant(np.arange(-255, 1), i32), _below_most(x) + 255
    is_near, distances = steps >= -_radius(exponent), fixed_point.scaled(steps, mantissa, exponent)
    return distances.take(at), where(is_near, fixed_point.exp_of_negative(distances, 5), 0).take(at)


def _radius(exponent: int) -> int:
    return math.floor(31 * 2.0 ** (26 - exponent))


def _interpolated(x: Tensor, function: Callable[[Array], Array], zero_point: int, span: float) -> Tensor:
    """A function from 512 linear pieces over `span`, each moved to halve the error in its middle. It gives Q0.15."""
    one = np.float32
    scale, unit = (
        one(span) / one(65535),
        one(65536) / (one(2) / one(65535) * one(32767) + one(2) / one(65535) * one(32768)),
    )
    low, high = scale * one(-32768 - zero_point), scale * one(32767 - zero_point)
    step = (high - low) / one(512)
    places = low + np.arange(513, dtype=one) * step

    def values(at: Array) -> Array:
        return function(at).astype(one) * unit

    ends, middles = values(places), rounded(values(places[:-1] + step / one(2)))
    errors = rounded((ends[1:] + rounded(ends[:-1])) / one(2)) - middles
    table = np.clip(
        np.append(rounded(ends[:-1]) - rounded(errors / 2), rounded(values(np.array([high])))), -32768, 32767
    )
    return x.clip(-32768, 32767).astype(i16).apply("table", x.emitter.constant(table, i16), element=i32).shifted(7)


def _softmax_of_shorts(x: Tensor, beta: float) -> Tensor:
    distances = rescale(_below_most(x), x.scale * beta / (10 / 65535))
    powers = _interpolated(distances + 32767, lambda x: np.exp(x.astype(np.float64)), 32767, 10)
    zeros = (total := powers.reduce("sum", [-1])).apply("clz")
    inverse = _interpolated((total << zeros - 1).shifted(14) - 3 * 32768, lambda x: 1 / (1 + x), -32768, 1)
    return (powers * inverse).shifted(31 - zeros).clip(0, 32767).astype(i16)


@rule("LOG_SOFTMAX")
def log_softmax(node: Node, x: Tensor) -> Tensor:
    def floats(x: Tensor) -> Tensor:
        return (x := _below_most(x)) - x.apply("exp").reduce("sum", [-1]).apply("log")

    if x.element is not i8:
        return through_floats(node, floats, x)
    multiplier = Multiplier.of(min(x.scale * 2**26, 2**31 - 1))
    distances, powers = _exponentials(x, multiplier)
    logarithm = fixed_point.log(powers.shifted(12).reduce("sum", [-1]))
    mantissa, exponent = multiplier.pair
    least = rescale(logarithm + -(2**31), 2.0 ** (31 - exponent) / mantissa).maximum(-_radius(exponent) - 1)
    result = fixed_point.halved(distances - logarithm, 22) + 127
    return where(_below_most(x) > least, result, -128).clip(-128, 127).astype(i8)
