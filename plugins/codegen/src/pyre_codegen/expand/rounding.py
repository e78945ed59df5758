"""The ops that depend on their float format so much that computing them in f32 would change their results."""

from __future__ import annotations

from pyre.ir import Builder, FloatType, Op, Patterns, Value, f32, f64
from pyre_codegen.expand import exact
from pyre_codegen.expand.formats import format_of
from pyre_std.dialects.arith import TruncateFloat
from pyre_std.scalar import Scalar

format_patterns = Patterns()
f32_patterns = Patterns()  # these go first where f64 is to be avoided


@format_patterns("math.fma")
def narrow_fma(op: Op, build: Builder) -> Value | None:
    return exact.fma(*(Scalar(build, value) for value in op.operands)).value if op.result.type.bits < 32 else None


@f32_patterns("math.fma")
def narrow_fma_without_f64(op: Op, build: Builder) -> Value | None:
    is_narrow = op.result.type.bits < 32
    return exact.fma_without_f64(*(Scalar(build, value) for value in op.operands)).value if is_narrow else None


@format_patterns("math.isnormal")
def is_normal(op: Op, build: Builder) -> Value:
    x = Scalar(build, op.operands[0]).widened()
    return (x.is_finite() & (abs(x) >= format_of(op.operands[0].type.element).tiny)).value


@format_patterns("arith.truncf")
def directed_truncation(op: TruncateFloat, build: Builder) -> Value | None:
    """Round to a multiple of the result's last place, after which truncating to nearest is exact."""
    if op.rounding in (None, "to_nearest_even"):
        return None
    x, target = Scalar(build, op.operands[0]).widened(), format_of(op.result.type.element)
    binade = (x.signed() & -1 << format_of(x.type).mantissa).bitcast(x.type)
    unit = abs(binade).maximum(target.tiny) / target.whole
    function = {"downward": "floor", "upward": "ceil", "toward_zero": "trunc", "to_nearest_away": "round"}[op.rounding]
    result = (x / unit).math(function) * unit
    if function in ("floor", "trunc"):
        result = result.minimum(target.greatest)
    if function in ("ceil", "trunc"):
        result = result.maximum(-target.greatest)
    return x.is_finite().select(result, x).convert(op.result.type).value


@format_patterns("arith.scaling_extf", "arith.scaling_truncf")
def scaling(op: Op, build: Builder) -> Value:
    x, scale = (Scalar(build, value) for value in op.operands)
    x = x.convert(f64 if f64 in (x.type.element, op.result.type.element) else f32)
    power = scale.convert(FloatType("f8E8M0FNU")).convert(x.type)
    if op.name == "arith.scaling_extf":
        return (x * power).convert(op.result.type).value
    return build("arith.truncf", (x / power).value, type=op.result.type, rounding=op.attrs.get("roundingmode"))
