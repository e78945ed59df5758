"""The pass math-polynomial-approximation: math ops become arithmetic, so that no target calls a math library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from pyre import Error
from pyre.ir import Builder, IntegerType, Module, Op, Patterns, Value, compact, f16, f64, i8
from pyre.passes import rewrite
from pyre_codegen.expand import exact, exponential, integer, logarithm, trigonometric
from pyre_codegen.expand.rounding import f32_patterns, format_patterns
from pyre_codegen.expand.toolkit import FusingBuilder, LookupBuilder, ScalingBuilder, Widest
from pyre_std.scalar import Scalar

NATIVE = ("fma", "floor", "ceil", "trunc", "roundeven", "sqrt", "scale", "lookup")


def _integer_power(x: Scalar, n: Scalar) -> Scalar:
    """f64 holds the exponent, but not always whether it is odd."""
    size = logarithm.power(abs(x).convert(f64), _as_integer(n, signed=True).convert(f64)).convert(x.type)
    return (n & 1 != 0).select(size.copysign(x), size)


def _integer_power_without_f64(x: Scalar, n: Scalar) -> Scalar:
    size = logarithm.integer_power(abs(x), _as_integer(n, signed=True))
    return (n & 1 != 0).select(size.copysign(x), size)


_MODULES = {
    exponential: "exp exp2 expm1 sinh cosh tanh erf erfc",
    logarithm: "log log2 log10 log1p asinh acosh atanh cbrt",
    trigonometric: "sin cos tan asin acos atan atan2",
    exact: "floor ceil trunc roundeven sqrt fma",
}

# Each takes and gives f32 or f64.
FLOATS: dict[str, Callable[..., Any]] = {
    **{f"math.{name}": getattr(module, name) for module, names in _MODULES.items() for name in names.split()},
    "math.sincos": lambda x: (x.sin(), x.cos()),
    "math.powf": logarithm.power,
    "math.fpowi": _integer_power,
    "math.rsqrt": lambda x: 1 / x.sqrt(),
    "math.round": exact.round_half_away,
    "math.clampf": lambda x, low, high: x.minimum(high).maximum(low),
    "math.isnan": Scalar.is_nan,
    "math.isinf": Scalar.is_inf,
    "math.isfinite": Scalar.is_finite,
    "arith.remf": exact.remainder,
}

# These replace the ones that compute an f32 in f64.
_WITHOUT_F64: dict[str, Callable[..., Any]] = {
    "math.fma": exact.fma_without_f64,
    "math.fpowi": _integer_power_without_f64,
}

# Each has its function, and whether its operands are signed.
INTEGERS: dict[str, tuple[Callable[..., Any], bool]] = {
    "arith.floordivsi": (integer.floor_divide, True),
    "arith.ceildivsi": (integer.ceil_divide, True),
    "arith.ceildivui": (integer.ceil_divide, False),
    "arith.mulsi_extended": (integer.multiply_extended, True),
    "arith.mului_extended": (integer.multiply_extended, False),
    "math.ipowi": (integer.power, True),
}

# The constant exponents that need no logarithm.
POWERS: dict[float, Callable[[Scalar], Scalar]] = {
    -1: lambda x: 1 / x,
    0: lambda x: x.like(1),
    0.5: lambda x: (x == -inf).select(inf, abs(x.sqrt())),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}


def expand_math(module: Module, native: str = "", widest: Widest = "f64") -> None:
    """Expand all math ops but absf, copysign, absi and the bit counts, and the arith ops that machines lack.

    `native` names the ops that the machine has for f32 and f64, joined by `+`. Those stay, and expansions use them.
    With `widest=f32`, only ops on f64 compute in f64.
    """
    has = {f"math.{name}" for name in native_names(native, NATIVE)}
    scaling = LookupBuilder if "math.lookup" in has else ScalingBuilder
    patterns = Patterns(f32_patterns, format_patterns) if widest == "f32" else Patterns(format_patterns)

    @patterns(*FLOATS)
    def expand_float(op: Op, build: Builder) -> list[Value] | None:
        if op.name in has and op.result.type.bits >= 32:
            return None
        if "math.fma" in has:
            build = (scaling if "math.scale" in has else FusingBuilder)(build)
        operands = [Scalar(build, value).widened() for value in op.operands]
        return _results(op, operands[0].apply(op.name) if op.name in has else _function(op, widest)(*operands))

    @patterns(*INTEGERS)
    def expand_integer(op: Op, build: Builder) -> list[Value]:
        function, signed = INTEGERS[op.name]
        return _results(op, function(*(_as_integer(Scalar(build, value), signed=signed) for value in op.operands)))

    @patterns("arith.addui_extended")
    def expand_add(op: Op, build: Builder) -> list[Value]:
        return _results(op, integer.add_extended(*(Scalar(build, value) for value in op.operands)))

    rewrite(module, patterns)


def native_names(native: str, known: Sequence[str]) -> list[str]:
    names = [name for name in native.split("+") if name not in ("", "none")]
    for name in names:
        if name not in known:
            raise Error(f"the option native has '{name}', which is none of {', '.join(known)}")
    return names


def _function(op: Op, widest: Widest) -> Callable[..., Any]:
    exponent = op.operands[1].constant if op.name in ("math.powf", "math.fpowi") else None
    if exponent is not None and exponent.dtype != bool and compact(exponent).size == 1:
        shortcut = POWERS.get(compact(exponent).item())
        if shortcut:
            return lambda x, _: shortcut(x)
    if widest == "f32" and op.name in _WITHOUT_F64 and op.result.type.element is not f64:
        return _WITHOUT_F64[op.name]
    is_half_power = op.name == "math.powf" and op.result.type.element is f16
    return logarithm.power_for_f16 if is_half_power else FLOATS[op.name]


def _as_integer(x: Scalar, *, signed: bool) -> Scalar:
    """`x` with a type that tells Scalar its sign. To Scalar, an i1 is a boolean and not a number."""
    if x.type.is_bool:
        return -x.convert(i8) if signed else x.convert(i8).unsigned()
    return x if signed else x.convert(IntegerType(x.type.bits, "u"))


def _results(op: Op, results: Scalar | Sequence[Scalar]) -> list[Value]:
    def narrowed(x: Scalar, result: Value) -> Value:
        truncates = result.type.is_bool and not x.type.is_bool
        return (x.signed().apply("arith.trunci", type=result.type) if truncates else x.convert(result.type)).value

    return list(map(narrowed, [results] if isinstance(results, Scalar) else results, op.results))
