"""The passes that put routines in place of the ops that a core lacks. They work on scalars, as kernels have them."""

from __future__ import annotations

from collections.abc import Callable

from pyre.ir import Builder, IntegerType, Module, Op, Patterns, Type, Value, f16, f32, f64, i32, i64
from pyre.passes import rewrite
from pyre_codegen.expand.math import native_names
from pyre_codegen.soft import arithmetic, fixed_point, integers
from pyre_codegen.soft.routines import caller
from pyre_codegen.soft.unpacked import FLOATS, layout, sign, size, u32, u64
from pyre_std.scalar import Scalar

# Each gets the op, and then its operands with each float as an unsigned integer.
Rule = Callable[..., Scalar]


def _word(type: Type) -> Type:
    """An unsigned integer type that holds it."""
    return IntegerType(16, "u") if type is f16 else u32 if type.bits <= 32 else u64


def _extended(n: Scalar, *, signed: bool) -> Scalar:
    """An integer of any width as one of 32 or 64 bits, whose type has its sign."""
    wide = i32 if n.type.bits <= 32 else i64
    n = n if n.type is wide else n.apply("arith.extsi" if signed else "arith.extui", type=wide)
    return n if signed else n.unsigned()


def _from_integer(op: Op, n: Scalar) -> Scalar:
    return arithmetic.from_integer(_extended(n, signed=op.name == "arith.sitofp"), word=_word(op.result.type))


def _to_integer(op: Op, x: Scalar) -> Scalar:
    bits = op.result.type.bits
    least = -(1 << bits - 1) if op.name == "arith.fptosi" else 0
    return arithmetic.to_integer(x, word=_word(op.result.type), least=least, most=least + (1 << bits) - 1)


_FLOATS: dict[str, Rule] = {
    "arith.addf": lambda op, a, b: arithmetic.add(a, b),
    "arith.subf": lambda op, a, b: arithmetic.add(a, b ^ layout(b).sign),
    "arith.mulf": lambda op, a, b: arithmetic.multiply(a, b),
    "arith.divf": lambda op, a, b: arithmetic.divide(a, b),
    "arith.negf": lambda op, x: x ^ layout(x).sign,
    "arith.cmpf": lambda op, a, b: arithmetic.compare(op.predicate, a, b),
    "math.sqrt": lambda op, x: arithmetic.square_root(x),
    "math.absf": lambda op, x: size(x),
    "math.copysign": lambda op, a, b: size(a) | sign(b),
    **dict.fromkeys(
        ("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf"),
        lambda op, a, b: arithmetic.extreme(a, b, name=op.name.removeprefix("arith.")),
    ),
    **dict.fromkeys(("arith.extf", "arith.truncf"), lambda op, x: arithmetic.resize(x, word=_word(op.result.type))),
    **dict.fromkeys(("arith.sitofp", "arith.uitofp"), _from_integer),
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), _to_integer),
}


def soft_float(module: Module, native: str = "") -> None:
    """Compute on f32 and f64 with integers, except on the types in `native`, which are joined by `+`.

    Conversions from and to f16, and between floats and integers of over 32 bits, always become routines.
    """
    hard = native_names(native, ["f32", "f64"])

    def is_soft(op: Op) -> bool:
        types = [*op.operand_types, *op.result_types]
        known = (f16, f32, f64) if op.name in ("arith.extf", "arith.truncf") else (f32, f64)
        is_directed = op.attrs.get("roundingmode") not in (None, "to_nearest_even")
        if is_directed or any(type.is_float and type not in known for type in types):
            return False
        return any(str(type) not in hard if type.is_float else type.bits > 32 for type in types)

    _replace(module, _FLOATS, is_soft)


def fixed_point_math(module: Module) -> None:
    """Compute exp, log and tanh of f32 and of narrower floats with integers."""
    functions = {"math.exp": fixed_point.exp, "math.log": fixed_point.log, "math.tanh": fixed_point.tanh}
    _replace(
        module, dict.fromkeys(functions, lambda op, x: functions[op.name](x)), lambda op: op.result.type is not f64
    )


def soft_division(module: Module) -> None:
    """Divide integers of over 32 bits in a routine, unless a shift will do."""

    def divide(op: Op, *operands: Scalar) -> Scalar:
        return integers.divide(*(_extended(x, signed=op.name.endswith("si")) for x in operands))["rem" in op.name]

    def is_soft(op: Op) -> bool:
        divisor = op.operands[1].constant
        shifts = divisor is not None and int(divisor) > 0 and int(divisor).bit_count() == 1
        return isinstance(op.result.type, IntegerType) and op.result.type.bits > 32 and not shifts

    _replace(module, dict.fromkeys(("arith.divsi", "arith.divui", "arith.remsi", "arith.remui"), divide), is_soft)


def _replace(module: Module, rules: dict[str, Rule], applies: Callable[[Op], bool]) -> None:
    patterns = Patterns()

    @patterns(*rules)
    def call(op: Op, build: Builder) -> Value | None:
        type = op.result.type
        if type is not type.element or not applies(op):
            return None
        build = caller(op, build)
        operands = [Scalar(build, value) for value in op.operands]
        operands = operands if op.name == "arith.extf" else [x.widened() for x in operands]
        result = rules[op.name](op, *(_bits(x) for x in operands))
        if type.is_float:
            return result.bitcast(FLOATS[result.type.bits]).convert(type).value
        result = result if type.is_bool and result.type.is_bool else result.signed()
        return (result if result.type is type else result.apply("arith.trunci", type=type)).value

    rewrite(module, patterns)


def _bits(x: Scalar) -> Scalar:
    return x.bitcast(_word(x.type)) if x.type.is_float else x
