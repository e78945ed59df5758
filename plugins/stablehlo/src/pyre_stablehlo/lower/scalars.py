"""What each elementwise op computes from single elements, and regions of such ops as scalar code."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from pyre.ir import Builder, IntegerType, Op, Region, Value
from pyre_stablehlo.ops.conversions import ReducePrecision
from pyre_stablehlo.ops.elementwise import Compare
from pyre_stablehlo.ops.regions import is_pointwise
from pyre_std import structured
from pyre_std.dialects import arith, tensor
from pyre_std.scalar import Scalar


def _cbrt(x: Scalar) -> Scalar:
    return x ** (1 / 3) if x.type.is_complex else x.math("cbrt")


def _exp2(x: Scalar) -> Scalar:
    if not x.type.is_complex:
        return x.math("exp2")
    size, angle = x.real.math("exp2"), x.imag * math.log(2)
    return (size * angle.cos()).with_imag((angle == 0).select(angle, size * angle.sin()))


def _log2(x: Scalar) -> Scalar:
    if not x.type.is_complex:
        return x.math("log2")
    natural = x.log()
    return (natural.real / math.log(2)).with_imag(natural.imag / math.log(2))


def _sign(x: Scalar) -> Scalar:
    if x.type.is_complex:
        return x.math("sign")
    if x.type.is_integer:
        return x.clamp(-1, 1)
    wide = x.widened()
    return wide.compare("one", 0).select(wide.like(1).copysign(wide), wide).convert(x.type)


def _ordered_bits(x: Scalar) -> Scalar:
    """An integer that is in the total order of the floats."""
    wide = x.widened()
    bits = wide.bitcast(IntegerType(wide.type.bits))
    return (bits < 0).select(bits ^ (1 << bits.type.bits - 1) - 1, bits)


def _compare(op: Compare, a: Scalar, b: Scalar) -> Scalar:
    if op.compare_type == "TOTALORDER":
        a, b = _ordered_bits(a), _ordered_bits(b)
    return a.compare(op.direction.lower(), b)


def _reduce_precision(op: ReducePrecision, operand: Scalar) -> Scalar:
    x = result = operand.widened()
    if (dropped := np.finfo(x.type.dtype).nmant - op.mantissa_bits) > 0:
        bits = x.bitcast(IntegerType(x.type.bits))
        rounded = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)  # ties to even
        result = (rounded & -1 << dropped).bitcast(x.type)
    if limits := op.limits:
        size = abs(result)
        result = (size < limits[0]).select(0, (size < limits[1]).select(size, float("inf"))).copysign(x)
    return x.is_nan().select(operand, result.convert(operand.type))


_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "abs": abs,
    "add": operator.add,
    "and": operator.and_,
    "atan2": Scalar.atan2,
    "cbrt": _cbrt,
    "ceil": Scalar.ceil,
    "clamp": lambda low, x, high: x.clamp(low, high),
    "complex": Scalar.with_imag,
    "cosine": Scalar.cos,
    "count_leading_zeros": lambda x: x.math("ctlz"),
    "divide": operator.truediv,
    "exp2": _exp2,
    "exponential": Scalar.exp,
    "exponential_minus_one": Scalar.expm1,
    "floor": Scalar.floor,
    "fma": lambda a, b, c: a.math("fma", b, c),
    "imag": lambda x: x.imag,
    "is_finite": lambda x: x.math("isfinite"),
    "log": Scalar.log,
    "log2": _log2,
    "log_plus_one": Scalar.log1p,
    "logistic": Scalar.logistic,
    "maximum": Scalar.maximum,
    "minimum": Scalar.minimum,
    "multiply": operator.mul,
    "negate": operator.neg,
    "not": operator.invert,
    "or": operator.or_,
    "popcnt": lambda x: x.math("ctpop"),
    "power": operator.pow,
    "real": lambda x: x.real,
    "remainder": operator.mod,
    "round_nearest_afz": lambda x: x.math("round"),
    "round_nearest_even": Scalar.roundeven,
    "rsqrt": Scalar.rsqrt,
    "select": Scalar.select,
    "shift_left": operator.lshift,
    "shift_right_arithmetic": lambda x, count: x.apply("arith.shrsi", count),
    "shift_right_logical": lambda x, count: x.apply("arith.shrui", count),
    "sign": _sign,
    "sine": Scalar.sin,
    "sqrt": Scalar.sqrt,
    "subtract": operator.sub,
    "tan": Scalar.tan,
    "tanh": Scalar.tanh,
    "xor": operator.xor,
}
_WITH_OP: dict[str, Callable[..., Scalar]] = {  # these need attributes or the result's type, and so take the op first
    "bitcast_convert": lambda op, x: x.bitcast(op.result.type),
    "compare": _compare,
    "convert": lambda op, x: (x.real if x.type.is_complex and op.result.type.is_bool else x).convert(op.result.type),
    "reduce_precision": _reduce_precision,
}
ELEMENTWISE = [f"stablehlo.{name}" for name in (*_FUNCTIONS, *_WITH_OP)]


def compute(op: Op, *operands: Scalar) -> Scalar:
    """One element of the result of an elementwise op."""
    name = op.name.removeprefix("stablehlo.")
    return _FUNCTIONS[name](*operands) if name in _FUNCTIONS else _WITH_OP[name](op, *operands)


def element(build: Builder, value: Value) -> Scalar:
    """The element of a tensor of rank 0."""
    if (number := value.constant) is not None:
        return Scalar(build, arith.constant(build, number, value.type.element))
    return structured.extract(build, value)


def call(region: Region, arguments: Sequence[Scalar]) -> list[Scalar]:
    """What a region over tensors of rank 0 returns for these elements, each converted to the type that it takes."""
    build = arguments[0].build
    known = {value: scalar.convert(value.type) for value, scalar in zip(region.arguments, arguments, strict=True)}
    if not is_pointwise(region):
        tensors = [build(tensor.FromElements, [known[value].value], type=value.type) for value in region.arguments]
        return [element(build, value) for value in build.inline(region, tensors)]

    def scalar(value: Value) -> Scalar:
        if value not in known:
            known[value] = element(build, value)
        return known[value]

    *ops, terminator = region.block
    for op in ops:
        operands = [scalar(value) for value in op.operands]
        if op.name in ELEMENTWISE:
            known[op.result] = compute(op, *operands)
        elif op.dialect.name in ("stablehlo", "chlo") and operands:
            raise op.error("must be decomposed before it is lowered")
        elif operands:  # an elementwise op of std, which works on scalars as it is
            types = [result.type.element for result in op.results]
            copy = build.insert(type(op)([x.value for x in operands], types, dict(op.attrs), loc=op.loc))
            known |= {result: Scalar(build, new) for result, new in zip(op.results, copy.results)}
    return [scalar(value) for value in terminator.operands]
