"""Correctly rounded quotients and square roots, out of a device's rough reciprocals.

Vulkan lets both be some units off, promises nothing for a huge divisor, and no more for f64 than for f32. Its fma may
round twice, so the remainder that settles the last bit is found in integers, where wrapping around does no harm.
"""

from __future__ import annotations

from collections.abc import Callable
from math import frexp, nan

import numpy as np

from pyre.ir import Value, f32, f64, i32, i64
from pyre_spirv.codegen.shader import Shader

_SLACK = 16  # units in the last place that an estimate may be off by; the worst that Vulkan allows comes to 6


class _Floats:
    """The bits of f32 or f64 values."""

    def __init__(self, s: Shader, like: Value) -> None:
        info = np.finfo(like.type.dtype)
        self.s, self.type, self.integer = s, like.type, i64 if like.type is f64 else i32
        self.mantissa, self.bias, self.sign = info.nmant, info.maxexp - 1, 1 << info.bits - 1
        self.unit = 1 << self.mantissa  # of the exponent's field; also the bits of the least normal number
        self.refinements = range(2 if self.type is f64 else 0)  # by Newton's method, from the precision of f32

    def bits(self, x: Value) -> Value:
        return self.s.op("Bitcast", x, type=self.integer)

    def number(self, bits: Value) -> Value:
        return self.s.op("Bitcast", bits, type=self.type)

    def size(self, x: Value) -> Value:
        return self.s.op("BitwiseAnd", self.bits(x), self.sign - 1)

    def is_normal(self, bits: Value) -> Value:
        """Whether they are those of a positive, normal number."""
        return self.s.op("ULessThan", self.s.op("ISub", bits, self.unit), 2 * self.bias * self.unit)

    def whole(self, x: Value) -> Value:
        return self.s.op("ConvertFToS", x, type=self.integer)

    def settled(self, estimate: Value, slope: Value, left: Callable[[Value], Value]) -> Value:
        """The floor of the root of `left`, which falls by `1 / slope` a step. Beside an integer, it may be off."""
        op = self.s.op
        below = op("ISub", self.whole(estimate), _SLACK)
        return op("IAdd", below, self.whole(op("FMul", op("ConvertSToF", left(below), type=self.type), slope)))


def _can_settle(s: Shader, x: Value) -> bool:
    """Whether the device has the integers that this takes."""
    return x.type is not f64 or "int64" in s.limits.features


def quotient(s: Shader, a: Value, b: Value) -> Value:
    f, op = _Floats(s, a), s.op
    if b.constant is not None:
        fraction, exponent = frexp(float(b.constant))
        if abs(fraction) == 0.5 and abs(exponent - 1) < f.bias:
            return op("FMul", a, 1 / float(b.constant))
    if not _can_settle(s, a):
        return op("FDiv", a, b)
    # What overflows here is so far above the other operand that the quotient overflows or vanishes too.
    has_subnormal = op("ULessThan", op("GL.UMin", f.size(a), f.size(b)), f.unit)
    lift = s.select(has_subnormal, float(f.unit), 1.0, f.type)
    a, b = op("FMul", a, lift), op("FMul", b, lift)
    top, bottom = (op("BitwiseOr", op("BitwiseAnd", f.bits(x), f.unit - 1), f.unit) for x in (a, b))
    top = s.select(op("SLessThan", top, bottom), op("IAdd", top, top), top)

    bare = f.number(op("IAdd", bottom, (f.bias - 1) * f.unit))  # from 1 to 2
    inverse = s.cast("FConvert", op("FDiv", 1.0, s.cast("FConvert", bare, f32)), f.type)
    for _ in f.refinements:
        inverse = op("FAdd", inverse, op("FMul", inverse, op("FSub", 1.0, op("FMul", inverse, bare))))

    def left(digits: Value) -> Value:
        return op("ISub", op("ShiftLeftLogical", top, f.mantissa), op("IMul", digits, bottom))

    estimate = op("FMul", op("ConvertSToF", top, type=f.type), inverse)
    digits = f.settled(estimate, op("FMul", inverse, 1 / f.unit), left)
    rounds_up = op("SGreaterThan", left(digits), op("ShiftRightLogical", bottom, 1))  # there are no ties
    digits = s.select(rounds_up, op("IAdd", digits, 1), digits)

    # Two normal factors reach the subnormals and infinity.
    reach = f.bias + 2 * f.mantissa
    power = op("GL.SClamp", op("ShiftRightArithmetic", op("ISub", f.size(a), f.size(b)), f.mantissa), -reach, reach)
    half = op("ShiftRightArithmetic", power, 1)
    first = op("IAdd", op("ShiftLeftLogical", op("IAdd", half, f.bias - 1), f.mantissa), digits)
    second = op("ShiftLeftLogical", op("IAdd", op("ISub", power, half), f.bias), f.mantissa)
    sign = op("BitwiseAnd", op("BitwiseXor", f.bits(a), f.bits(b)), f.sign)
    result = op("FMul", f.number(first), f.number(op("BitwiseOr", second, sign)))

    # A zero, an infinity or a NaN makes the quotient a product, once a divisor's zero and infinity change places.
    swapped = s.select(op("IEqual", bottom, f.unit), f.number(op("BitwiseXor", f.bits(b), f.sign - f.unit)), b)
    special = op("FMul", a, s.select(f.is_normal(f.size(b)), b, swapped))
    return s.select(op("LogicalAnd", f.is_normal(f.size(a)), f.is_normal(f.size(b))), result, special)


def square_root(s: Shader, x: Value) -> Value:
    f, op = _Floats(s, x), s.op
    if not _can_settle(s, x):
        return op("GL.Sqrt", x)
    is_tiny, lift = op("ULessThan", f.size(x), f.unit), f.mantissa // 2 + 1
    x = s.select(is_tiny, op("FMul", x, 4.0**lift), x)
    power = op("BitwiseAnd", op("ISub", f.bits(x), f.bias * f.unit), -2 * f.unit)  # an even one
    square = f.number(op("ISub", f.bits(x), power))  # from 1 to 4
    inverse = s.cast("FConvert", op("GL.InverseSqrt", s.cast("FConvert", square, f32)), f.type)
    for _ in f.refinements:
        lack = op("FSub", 1.0, op("FMul", op("FMul", square, inverse), inverse))
        inverse = op("FAdd", inverse, op("FMul", op("FMul", inverse, 0.5), lack))
    scaled = op("FMul", square, float(f.unit))

    def left(digits: Value) -> Value:
        return op("ISub", op("ShiftLeftLogical", f.whole(scaled), f.mantissa), op("IMul", digits, digits))

    digits = f.settled(op("FMul", scaled, inverse), op("FMul", inverse, 0.5 / f.unit), left)
    digits = s.select(op("SGreaterThan", left(digits), digits), op("IAdd", digits, 1), digits)
    base = s.select(is_tiny, (f.bias - 1 - lift) * f.unit, (f.bias - 1) * f.unit, f.integer)
    result = f.number(op("IAdd", op("IAdd", op("ShiftRightArithmetic", power, 1), base), digits))
    return s.select(f.is_normal(f.bits(x)), result, s.select(op("FOrdLessThan", x, 0.0), nan, x))
