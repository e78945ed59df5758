"""Activations of single elements."""

from __future__ import annotations

import math

import numpy as np

from pyre import Error
from pyre.ir import i8, i16, i32
from pyre_tflite import fixed_point
from pyre_tflite.quantized import (
    Multiplier,
    centred,
    clipped,
    every_byte,
    real,
    rescale,
    stored,
    tabulated,
    through_floats,
)
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor, where

RELUS = {"RELU": (0, math.inf), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}
# TFLite's table for int16 has 65536 * sigmoid(i / 24), rounded, and one more at these places.
_ABOVE = [4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39, 40, 41]
_ABOVE += [43, 44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255]
_SIGMOIDS = np.round(65536 / (1 + np.exp(-np.arange(256) / 24))) + np.isin(np.arange(256), _ABOVE)


@rule(*RELUS)
def relu(node: Node, x: Tensor) -> Tensor:
    x = rescale(x, x.scale / node.out.scale, node.out) if x.quantization else x
    return clipped(x, *RELUS[node.operator.kind], node.out)


@rule("RELU6")
def relu6(node: Node, x: Tensor) -> Tensor:
    """TFLite Micro takes the output's scale to be the input's."""
    return clipped(x, 0, 6, x)


@rule("LEAKY_RELU")
def leaky_relu(node: Node, x: Tensor) -> Tensor:
    alpha, out = node["alpha"], node.out
    if not x.quantization:
        return where(x > 0, x, x * alpha)

    def integers(x: Tensor) -> Tensor:
        above, below = (rescale(x, x.scale * slope / out.scale, out) for slope in (1, alpha))
        return where(x >= x.zero_point, above, below)

    return tabulated(x, integers)


@rule("PRELU")
def prelu(node: Node, x: Tensor, alpha: Tensor) -> Tensor:
    if not x.quantization:
        return where(x >= 0, x, x * real(alpha))
    scale, out = x.scale, node.out
    below = rescale(centred(x) * centred(alpha), scale * alpha.scale / out.scale, out)
    return where(x >= x.zero_point, rescale(x, scale / out.scale, out), below)


@rule("ELU")
def elu(node: Node, x: Tensor) -> Tensor:
    if x.element is not i8:
        return through_floats(node, lambda x: where(x < 0, x.apply("math.expm1"), x), x)
    reals = real(every_byte(x))  # TFLite's table has its own roundings
    steps = where(reals < 0, reals.apply("exp") - 1, reals) * (1 / np.float32(node.out.scale))
    return x.apply("table", (steps.apply("math.round") + node.out.zero_point).astype(node.out.element))


@rule("HARD_SWISH")
def hard_swish(node: Node, x: Tensor) -> Tensor:
    """For int8, the input and its gate from 0 to 1 are each computed in 16 bits."""
    if x.element is not i8:
        return through_floats(node, lambda x: x * (x + 3).clip(0, 6) * (1 / 6), x)
    fine = x.scale / 128
    to_output, to_gate = Multiplier.of(fine / node.out.scale), Multiplier.of(fine / (3 / 32768))
    if (halvings := -to_output.pair[1]) < 0:
        raise Error("its scales are too far apart")

    def integers(x: Tensor) -> Tensor:
        x, exponent = centred(x) << 7, to_gate.pair[1]
        gate = (x << min(max(exponent - 1, 0), 16)).clip(-32768, 32767).times(to_gate.short, 15)
        gate = (gate * 2).clip(-32768, 32767) if exponent > 0 else fixed_point.halved(gate, -exponent)
        gated = (gate + 32768 >> 1) * x.times(to_output.short, 15) / 32768
        return stored(fixed_point.halved(gated, halvings), node.out)

    return tabulated(x, integers)


@rule("LOGISTIC", "TANH")
def squash(node: Node, x: Tensor) -> Tensor:
    is_tanh = node.operator.kind == "TANH"
    if x.element is i8:
        return tabulated(x, lambda x: _squash_bytes(x, is_tanh))
    if x.element is not i16:
        return x.apply("tanh" if is_tanh else "sigmoid")
    power = round(exact := math.log2(x.scale))
    if abs(exact - power) < 1e-3 and power in ((-12, -11) if is_tanh else (-12,)):
        return squash_shorts(x, 3 << power + 12, 0, is_tanh=is_tanh)
    factor, shift = x.scale * 4096 * 3, 0
    while factor <= 32767 / 2 and shift <= 30:
        factor, shift = factor * 2, shift + 1
    return squash_shorts(x, int(min(factor, 65535)), shift, is_tanh=is_tanh)


def _squash_bytes(x: Tensor, is_tanh: bool) -> Tensor:
    """The output has the scale and the zero point that TFLite prescribes."""
    mantissa, exponent = Multiplier.of(min(x.scale, 8) * 2**27).pair
    x, radius = centred(x), min(math.floor(15 * 2.0 ** (27 - exponent)), 256)
    near = fixed_point.scaled(x, mantissa, exponent)
    result = (
        fixed_point.halved(fixed_point.tanh(near), 24)
        if is_tanh
        else fixed_point.halved(fixed_point.logistic(near), 23) - 128
    )
    return where(x <= -radius, -128, where(x >= radius, 127, result)).clip(-128, 127).astype(i8)


def squash_shorts(x: Tensor, factor: int, shift: int, *, is_tanh: bool) -> Tensor:
    """The sigmoid or the tanh of `x * factor / 2**shift / (3 * 4096)`, in units of 2**-15."""
    x, bits = (x.astype(i32) * factor).shifted(shift), 8 if is_tanh else 9
    at, past = abs(x) >> bits, abs(x) & (1 << bits) - 1
    # The last piece is flat, so a larger index may be clamped to it.
    starts = np.append(_SIGMOIDS[:-1], 0xFFFF if is_tanh else 0xFFFE) * 2**bits
    start, slope = (x.like(table).take(at.minimum(255)) for table in (starts, np.append(np.diff(_SIGMOIDS), 0)))
    size = start + past * slope
    if is_tanh:
        return where(x >= 0, size - (1 << 23), (1 << 23) - 1 - size).shifted(8).astype(i16)
    return where(x >= 0, size, (1 << 25) - 1 - size).shifted(10).astype(i16)
