"""From one scale to another, and between integers and the reals that they stand for, rounded as TFLite does."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyre import Error
from pyre.ir import Array, IntegerType, Type, f32, i8, i16, i32
from pyre_tflite.model import Numbers
from pyre_tflite.rules import Node
from pyre_tflite.tensors import Tensor

_RANGES = {0: (-math.inf, math.inf), 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}  # of the fused activations
TANH = 4
WIDE = IntegerType(48)  # the sums of int16x8


def rounded(x: Any) -> Array:
    """Halves round away from zero."""
    return np.trunc(x) + np.trunc(2 * (x - np.trunc(x)))


class Multiplier(NamedTuple):
    """Reals as `mantissa * 2**(exponent - 31)`: one, or one for each channel."""

    mantissa: Array
    exponent: Array

    @staticmethod
    def of(real: Any) -> Multiplier:
        fraction, exponent = np.frexp(np.atleast_1d(np.asarray(real, np.float64)))
        if not np.isfinite(fraction).all() or exponent.max() > 31:
            raise Error("its scales are too far apart")
        mantissa = rounded(fraction * 2**31).astype(np.int64)
        carry = (mantissa == 2**31).astype(np.int64)
        is_kept = exponent + carry >= -31
        return Multiplier((mantissa >> carry) * is_kept, (exponent + carry) * is_kept)

    @property
    def pair(self) -> tuple[int, int]:
        return int(self.mantissa[0]), int(self.exponent[0])

    @property
    def short(self) -> Array:
        """The mantissa in 16 bits."""
        return np.minimum(self.mantissa + (1 << 15) >> 16, 0x7FFF)


def centred(x: Tensor) -> Tensor:
    """Less its zero point, as i32."""
    if not x.element.is_integer:
        raise Error(f"it needs quantized integers here, not {x.element}")
    return x.astype(i32) - x.zero_point if x.zero_point else x.astype(i32)


def stored(x: Tensor, out: Numbers) -> Tensor:
    """Plus the zero point of `out`, saturated to its type."""
    x = x + out.zero_point if out.zero_point else x
    return (x.clip(*out.limits) if out.element.bits < x.element.bits else x).astype(out.element)


def rescale(x: Tensor, real: Any, out: Numbers | None = None) -> Tensor:
    """`(x - zero point) * real`, as i32 or as `out` stores it. A sum of more than 32 bits gets a short multiplier."""
    multiplier, emitter = real if isinstance(real, Multiplier) else Multiplier.of(real), x.emitter
    if (multiplier.mantissa < 0).any():
        return rescale(-centred(x), multiplier._replace(mantissa=-multiplier.mantissa), out)
    if out and out.element is not i8 and (out.zero_point or out.element is not i16):
        return stored(rescale(x, multiplier), out)  # only 8 bits have a zero point in TOSA
    x, is_wide = centred(x) if x.zero_point and x.element is not i8 else x, x.element.bits > 32
    if (shift := (15 if is_wide else 31) - multiplier.exponent).min() < 2:
        raise Error("its scales are too far apart")
    element = out.element if out else i32
    return x.apply(
        "rescale",
        emitter.constant(multiplier.short, i16) if is_wide else emitter.constant(multiplier.mantissa, i32),
        emitter.constant(shift, i8),
        emitter.single(x.zero_point, x.element),
        emitter.single(out.zero_point if out else 0, element),
        element=element,
        scale32=not is_wide,
        rounding_mode="SINGLE_ROUND" if is_wide else "DOUBLE_ROUND",
        per_channel=len(shift) > 1,
        input_unsigned=False,
        output_unsigned=False,
    )


def _along(x: Tensor, numbers: Array, axis: int) -> Array:
    return numbers.reshape(-1, *[1] * (x.ndim - 1 - axis)) if len(numbers) > 1 else numbers[0]


def real(x: Tensor) -> Tensor:
    """The numbers that it stands for, as f32."""
    if (own := x.quantization) is None:
        return x.astype(f32) if x.element.is_float else x
    x = x.astype(f32)
    x = x - _along(x, own.zero_points, own.axis) if own.zero_points.any() else x
    return x * _along(x, own.scales, own.axis)


def quantize(x: Tensor, out: Numbers) -> Tensor:
    """Floats as `out` stores them."""
    if out.element.is_float:
        return x.astype(out.element)
    own = out.parameters
    steps = (x / _along(x, own.scales, own.axis)).apply("math.round")
    return (steps + _along(x, own.zero_points, own.axis)).astype(out.element)


def every_byte(x: Tensor) -> Tensor:
    """All values that an int8 tensor may hold, from the least."""
    return replace(x.emitter.constant(np.arange(-128, 128), i8), quantization=x.quantization)


def tabulated(x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """A function of each element. For int8 it is computed while compiling, and looked up."""
    if x.element is not i8:
        return function(x)
    table = function(every_byte(x))
    return x.apply("table", table) if table.element is i8 else table.take(x.astype(i32) + 128)


def through_floats(node: Node, function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """For floats, and for quantized tensors on which TFLite Micro has no integer kernel."""
    if node.out.quantization is None:
        return function(*map(real, operands))
    if len(operands) == 1:
        return tabulated(operands[0], lambda x: quantize(function(real(x)), node.out))
    return quantize(function(*map(real, operands)), node.out)


def clipped(x: Tensor, low: float, high: float, out: Numbers) -> Tensor:
    """Limited to a range of reals, given that `x` is stored as `out` is."""
    if not x.element.is_float:
        scale = np.float32(out.scale if out.quantization else 1)
        ends = (float(np.nan_to_num(rounded(np.float32(end) / scale), nan=end)) + out.zero_point for end in (low, high))
        low, high = (int(min(max(end, x.limits[0]), x.limits[1])) for end in ends)
    return x.clip(low, high)


def activated(node: Node, x: Tensor) -> Tensor:
    """After the operator's fused activation."""
    if (kind := node["fused_activation_function"]) == TANH and x.element.is_float:
        return x.apply("tanh")
    if kind not in _RANGES:
        raise Error(f"its fused activation {kind} is not supported for {x.element}")
    return clipped(x, *_RANGES[kind], node.out) if kind else x


def accumulator(x: Tensor, bias: Tensor | None) -> Type:
    """For int16, the type of the bias tells whether sums have 32 bits or more."""
    return WIDE if x.element is i16 and (bias is None or bias.element is not i32) else i32
