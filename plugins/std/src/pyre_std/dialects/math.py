"""The math dialect: elementary functions, rounding, classification and bit counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre.ir import Array, Dialect, Operand, Type, i1
from pyre_std import numerics
from pyre_std.dialects.scalar_op import FLOAT, INTEGER, FastMath, ScalarOp, define, materialize
from pyre_std.numerics import native, signed, widened, wrap

math = Dialect("math")
math.materialize = materialize


class Function(FastMath, ScalarOp):
    """A function of floats, as in C."""


class Classify(FastMath, ScalarOp):
    """Whether a float is of some class."""

    def infer(self, operand: Type) -> Type:
        return operand.with_element(i1)


class IntegerFunction(ScalarOp):
    """A function of signed integers. `function` takes them and their width."""

    def evaluate(self, *operands: Array) -> Array:
        element = self.result.type.element
        return wrap(type(self).function(*(signed(x, element.bits) for x in operands), element.bits), element)


NUMPY_HAS = "acos acosh asin asinh atan atanh cbrt cos cosh exp exp2 expm1 log log10 log1p log2 sin sinh sqrt tan tanh"
UNARY: list[tuple[str, Any]] = [
    *((name, widened(getattr(np, name))) for name in NUMPY_HAS.split()),
    ("erf", numerics.erf),
    ("erfc", numerics.erfc),
    ("rsqrt", numerics.rsqrt),
    ("round", numerics.round_half_away),
    ("absf", lambda x: np.abs(native(x))),
    ("ceil", lambda x: np.ceil(native(x))),
    ("floor", lambda x: np.floor(native(x))),
    ("trunc", lambda x: np.trunc(native(x))),
    ("roundeven", lambda x: np.rint(native(x))),
]
for name, function in UNARY:
    define(math, name, Function, "operand", FLOAT, function)

OTHERS: list[tuple[Any, ...]] = [
    ("atan2", Function, "lhs rhs", FLOAT, widened(np.arctan2)),
    ("powf", Function, "lhs rhs", FLOAT, numerics.power),
    ("copysign", Function, "lhs rhs", FLOAT, lambda a, b: np.copysign(native(a), native(b))),
    ("fma", Function, "a b c", FLOAT, numerics.fma),
    ("isfinite", Classify, "operand", FLOAT, lambda x: np.isfinite(native(x))),
    ("isinf", Classify, "operand", FLOAT, lambda x: np.isinf(native(x))),
    ("isnan", Classify, "operand", FLOAT, lambda x: np.isnan(native(x))),
    ("isnormal", Classify, "operand", FLOAT, numerics.is_normal),
    ("absi", IntegerFunction, "operand", INTEGER, lambda x, bits: np.abs(x)),
    ("ctlz", IntegerFunction, "operand", INTEGER, numerics.count_leading_zeros),
    ("cttz", IntegerFunction, "operand", INTEGER, numerics.count_trailing_zeros),
    ("ctpop", IntegerFunction, "operand", INTEGER, numerics.count_ones),
    ("ipowi", IntegerFunction, "lhs rhs", INTEGER, lambda a, b, bits=None: numerics.integer_power(a, b)),
]
for row in OTHERS:
    define(math, *row)


@math.op("clampf")
class Clamp(Function):
    """The float nearest to `value` from `low` to `high`. A NaN stays."""

    value, low, high = Operand(FLOAT), Operand(FLOAT), Operand(FLOAT)
    syntax = "$value to [$low, $high] {{ fastmath$fastmath }} attr-dict : type($value, $low, $high)"

    def evaluate(self, value: Array, low: Array, high: Array) -> Array:
        return numerics.maximum(numerics.minimum(value, high), low)


@math.op("sincos")
class SineAndCosine(Function):
    """The sine and the cosine."""

    operand = Operand(FLOAT)
    result_count = 2
    syntax = "$operand {{ fastmath$fastmath }} attr-dict : type($operand)"

    def infer(self, operand: Type) -> list[Type]:
        return [operand, operand]

    def evaluate(self, operand: Array) -> list[Array]:
        return [widened(np.sin)(operand), widened(np.cos)(operand)]


@math.op("fpowi")
class IntegerPower(Function):
    """A float to the power of a signed integer."""

    lhs, rhs = Operand(FLOAT), Operand(INTEGER)
    syntax = "$lhs, $rhs {{ fastmath$fastmath }} attr-dict : type($lhs), type($rhs)"

    def verify(self) -> None:
        """The operands differ in their elements."""

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        exponent = signed(rhs, self.rhs.type.bits)
        odd = exponent & 1  # which a float cannot tell of a large exponent
        return widened(lambda x: np.copysign(np.abs(x) ** exponent.astype(float), np.where(odd, x, 1)))(lhs)
