"""Elementwise ops, each as one `linalg.generic`."""

from __future__ import annotations

import operator
from collections.abc import Callable

from pyre.ir import Builder, Patterns, TensorType, Value, compact, i32, i64
from pyre_std import structured
from pyre_std.scalar import Scalar
from pyre_tosa.lower.scalars import accumulator, apply_scale, centred, extreme, parameter, quantized
from pyre_tosa.ops.building import holds_only
from pyre_tosa.ops.conversion import ApplyScale, Cast, Rescale
from pyre_tosa.ops.elementwise import ArithmeticRightShift, Clamp, Extreme, Mul, Negate, Pointwise, Table

patterns = Patterns()

# The body of each op that has no attributes or parameters.
FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "tosa.abs": abs,
    "tosa.add": operator.add,
    "tosa.bitwise_and": operator.and_,
    "tosa.bitwise_not": operator.invert,
    "tosa.bitwise_or": operator.or_,
    "tosa.bitwise_xor": operator.xor,
    "tosa.ceil": Scalar.ceil,
    "tosa.clz": lambda x: x.math("ctlz"),
    "tosa.cos": Scalar.cos,
    "tosa.equal": operator.eq,
    "tosa.erf": Scalar.erf,
    "tosa.exp": Scalar.exp,
    "tosa.floor": Scalar.floor,
    "tosa.greater": operator.gt,
    "tosa.greater_equal": operator.ge,
    "tosa.intdiv": operator.truediv,
    "tosa.log": Scalar.log,
    "tosa.logical_and": operator.and_,
    "tosa.logical_left_shift": operator.lshift,
    "tosa.logical_not": operator.invert,
    "tosa.logical_or": operator.or_,
    "tosa.logical_right_shift": lambda x, shift: x.apply("arith.shrui", shift),
    "tosa.logical_xor": operator.xor,
    "tosa.pow": operator.pow,
    "tosa.reciprocal": lambda x: 1 / x,
    "tosa.rsqrt": Scalar.rsqrt,
    "tosa.select": Scalar.select,
    "tosa.sigmoid": Scalar.logistic,
    "tosa.sin": Scalar.sin,
    "tosa.sub": operator.sub,
    "tosa.tanh": Scalar.tanh,
}


@patterns(*FUNCTIONS)
def lower_function(op: Pointwise, build: Builder) -> Value:
    return structured.elementwise(build, op.inputs, op.result.type, FUNCTIONS[op.name])


def body(*kinds: type[Pointwise] | str) -> Callable[[Callable[..., Scalar]], None]:
    """Decorate a function of the op and of one element of each of its inputs."""

    def add(function: Callable[..., Scalar]) -> None:
        @patterns(*kinds)
        def lower(op: Pointwise, build: Builder) -> Value:
            return structured.elementwise(build, op.inputs, op.result.type, lambda *inputs: function(op, *inputs))

    return add


@body("tosa.maximum", "tosa.minimum")
def _extreme(op: Extreme, a: Scalar, b: Scalar) -> Scalar:
    return extreme(op.which, op.nan_mode, a, b)


@body(Clamp)
def _clamp(op: Clamp, x: Scalar) -> Scalar:
    low, high = (Scalar.constant(x.build, bound, x.type) for bound in op.bounds)
    return extreme("minimum", op.nan_mode, extreme("maximum", op.nan_mode, x, low), high)


@body(ArithmeticRightShift)
def _shift_right(op: ArithmeticRightShift, x: Scalar, shift: Scalar) -> Scalar:
    shifted = x.apply("arith.shrsi", shift)
    return (shift > 0).select(shifted + (x.apply("arith.shrsi", shift - 1) & 1), shifted) if op.round else shifted


@body(Mul)
def _mul(op: Mul, a: Scalar, b: Scalar) -> Scalar:
    if not op.shifts or holds_only(op.shift, 0):
        return a.convert(op.element) * b.convert(op.element)
    shift = parameter(a.build, op.shift, i64)
    return (a.convert(i64) * b.convert(i64) + (1 << shift - 1) >> shift).convert(op.element)


@body(Negate)
def _negate(op: Negate, x: Scalar) -> Scalar:
    if op.element.is_float or op.element.bits == 64:  # these do not saturate
        return -centred(centred(x, op.input_zp, op.element), op.output_zp, op.element)
    return quantized(-centred(x, op.input_zp, i32 if op.element.bits < 32 else i64), op.output_zp, op.element)


@body(Cast)
def _cast(op: Cast, x: Scalar) -> Scalar:
    if x.type.is_float and op.element.is_integer and not op.element.is_bool:
        x = x.convert(accumulator(x.type)).roundeven()
    return (x.unsigned() if op.input_unsigned else x).convert(op.element)


@body(Table)
def _table(op: Table, x: Scalar) -> Scalar:
    def entry(at: Scalar) -> Scalar:
        return structured.extract(x.build, op.table, [at]).convert(op.element)

    x = x.convert(i32)
    if not op.interpolates:
        return entry(x + 128)
    at = (x >> 7) + 256
    base = entry(at)
    return (base << 7) + (entry(at + 1) - base) * (x & 127)


@patterns(Rescale)
def lower_rescale(op: Rescale, build: Builder) -> Value:
    scale = op.multiplier, op.shift
    shifts = None if op.shift.constant is None else compact(op.shift.constant)

    def rescale(x: Scalar, *per_channel: Scalar) -> Scalar:
        multiplier, shift = per_channel or [parameter(x.build, value, i64) for value in scale]
        doubly: Scalar | bool = op.rounding_mode == "DOUBLE_ROUND" and (shifts is None or bool((shifts > 31).any()))
        if doubly and (shifts is None or (shifts <= 31).any()):  # it acts only on shifts above 31
            doubly = shift > 31
        x = centred(x, op.input_zp, accumulator(x.type), unsigned=op.input_unsigned)
        return quantized(
            apply_scale(x, multiplier, shift, doubly), op.output_zp, op.element, unsigned=op.output_unsigned
        )

    return structured.elementwise(build, [op.input, *(scale if op.per_channel else ())], op.result.type, rescale)


@patterns(ApplyScale)
def lower_apply_scale(op: ApplyScale, build: Builder) -> Value:
    def scale(value: Scalar, multiplier: Scalar, shift: Scalar) -> Scalar:
        return apply_scale(value, multiplier, shift, shift > 31 if op.rounding_mode == "DOUBLE_ROUND" else False)

    if isinstance(op.result.type, TensorType):
        return structured.elementwise(build, op.operands, op.result.type, scale)
    return scale(*(Scalar(build, value) for value in op.operands)).value
