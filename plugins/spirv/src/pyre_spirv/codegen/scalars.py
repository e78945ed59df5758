"""The scalar ops that are left after all expansions, as SPIR-V instructions. None has an undefined result.

A shader computes with i1, i32, i64, f32, f64 and pairs of floats. Any other integer, and the bits of a narrow
float, are held sign-extended in the next of those, which keeps both their signed and their unsigned order.
An f16 is a float only from one instruction on it to the next.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pyre import Error
from pyre.ir import Array, ComplexType, IntegerType, Type, Value, VectorType, f16, f32, f64, i1, i32, i64, index
from pyre_spirv.codegen.exact import quotient, square_root
from pyre_spirv.codegen.shader import Shader
from pyre_spirv.limits import Limits

_HALVES = VectorType(2, f16)  # has the bits of an i32, where a single f16 would need the capability Int16


def width(s: Shader, type: Type) -> int:
    return 32 if type is index and "int64" not in s.limits.features else type.bits


def held(s: Shader, type: Type) -> Type:
    """The type that the shader holds a `type` in."""
    if isinstance(type, ComplexType):
        return VectorType(2, held(s, type.part))
    if type.dtype.kind == "O":
        raise Error(f"cannot compile values of type {type}")
    found = type if type in (i1, f32, f64) else i32 if width(s, type) <= 32 else i64
    if (feature := {f64: "float64", i64: "int64"}.get(found)) and feature not in s.limits.features:
        raise Error(f"needs {type}, and the device lacks the feature {feature}")
    return found


def literal(s: Shader, array: Array, type: Type) -> Value:
    kept = held(s, type)
    if not isinstance(kept, IntegerType) or kept is i1:
        return s.constant(np.stack([array.real, array.imag]) if type.is_complex else array, kept)
    half = 1 << width(s, type) - 1
    if type is index:
        return s.constant(min(max(int(array), -half), half - 1), kept)
    return s.constant((int.from_bytes(array.tobytes(), "little") + half) % (2 * half) - half, kept)


def as_integer(s: Shader, x: Value) -> Value:
    return s.select(x, -1, 0) if x.type is i1 else x


def wrapped(s: Shader, x: Value, type: Type) -> Value:
    """The low bits of an integer, as a `type`."""
    if type is i1:
        return s.op("INotEqual", s.op("BitwiseAnd", x, 1), 0)
    x = s.cast("SConvert", x, held(s, type))
    spare = x.type.bits - width(s, type)
    return s.op("ShiftRightArithmetic", s.op("ShiftLeftLogical", x, spare), spare) if spare else x


def zero_extended(s: Shader, x: Value, bits: int) -> Value:
    x = as_integer(s, x)
    return s.op("BitwiseAnd", x, (1 << bits) - 1) if bits < x.type.bits else x


def computes_f16(limits: Limits) -> bool:
    """Whether the device's f16 is IEEE's. Its subnormals are too large to do without."""
    modes = {mode for mode, bits in limits.float_modes([16]) if bits == 16}
    return "float16" in limits.features and modes >= {"SignedZeroInfNanPreserve", "RoundingModeRTE", "DenormPreserve"}


def _half_bits(s: Shader, x: Value) -> Value:
    word = s.op("Bitcast", s.op("CompositeConstruct", x, x, type=_HALVES), type=i32)
    s.halves[bits := s.op("ShiftRightArithmetic", word, 16)] = x
    return bits


def _half(s: Shader, bits: Value) -> Value:
    if bits.constant is not None:
        return s.constant(np.asarray(bits.constant).astype(np.int16).view(np.float16), f16)
    return s.halves.get(bits) or s.op("CompositeExtract", s.op("Bitcast", bits, type=_HALVES), indices=(0,))


class Site(NamedTuple):
    """Where a rule is applied: the type of the op's result, and the width of its last operand."""

    s: Shader
    type: Type
    bits: int


Rule = Callable[..., Value]


def _arithmetic(name: str, at: Site, *operands: Value) -> Value:
    """Mesa takes `x * 0` for 0 even where it is told to keep NaN, so it does not get to see that a zero is one."""
    s = at.s

    def hidden(zero: Value) -> Value:
        nothing = s.op("ConvertUToF", s.unseen_zero(), type=zero.type)
        return s.op("FNegate", nothing) if np.signbit(np.asarray(zero.constant)) else nothing

    floats = [_half(s, x) for x in operands] if at.type is f16 else operands
    a, b = (hidden(x) if x.constant == 0 else x for x in floats)
    result = quotient(s, a, b) if name == "FDiv" else s.op(name, a, b)
    return _half_bits(s, result) if at.type is f16 else result


def _integer(name: str, at: Site, *operands: Value) -> Value:
    return wrapped(at.s, at.s.op(name, *(as_integer(at.s, x) for x in operands)), at.type)


def _bitwise(name: str, at: Site, a: Value, b: Value) -> Value:
    logical = {"BitwiseAnd": "LogicalAnd", "BitwiseOr": "LogicalOr", "BitwiseXor": "LogicalNotEqual"}
    return at.s.op(logical[name] if at.type is i1 else name, a, b)


def _divide(name: str, at: Site, a: Value, b: Value) -> Value:
    s, signed, known = at.s, name[0] == "S", b.constant
    a, b = (as_integer(s, x) if signed else zero_extended(s, x, at.bits) for x in (a, b))
    safe = known is not None and known.dtype != bool and known > 0
    unsafe = by_zero = s.constant(False, i1) if safe else s.op("IEqual", b, 0)
    if signed and not safe:  # the least number over -1 overflows; over 1, it gives the defined results
        least = s.op("IEqual", a, -1 << a.type.bits - 1)
        unsafe = s.op("LogicalOr", by_zero, s.op("LogicalAnd", least, s.op("IEqual", b, -1)))
    result = s.op(f"{name[0]}Div", a, b if safe else s.select(unsafe, 1, b))
    if name.endswith("Rem"):  # Vulkan leaves OpSRem of negative numbers undefined
        result = s.op("ISub", a, s.op("IMul", result, b if safe else s.select(unsafe, 1, b)))
    return wrapped(s, result if safe else s.select(by_zero, a if name.endswith("Rem") else -1, result), at.type)


def _shift(name: str, at: Site, a: Value, b: Value) -> Value:
    s, known = at.s, b.constant
    a, b = zero_extended(s, a, at.bits) if name == "ShiftRightLogical" else as_integer(s, a), as_integer(s, b)
    if known is not None and 0 <= known < at.bits:
        return wrapped(s, s.op(name, a, b), at.type)
    result = s.op(name, a, s.op("GL.UMin", b, at.bits - 1))
    fills = name == "ShiftRightArithmetic"
    return wrapped(s, result if fills else s.select(s.op("ULessThan", b, at.bits), result, 0), at.type)


def _count_bits(name: str, at: Site, x: Value) -> Value:
    """Vulkan counts only in 32 bits, so an i64 goes by halves."""
    s, x = at.s, zero_extended(at.s, x, at.bits)
    halves = [x, s.op("ShiftRightLogical", x, 32)] if x.type is i64 else [x]
    words = [s.cast("SConvert", half, i32) for half in halves]
    total = s.constant(0 if name == "BitCount" else at.bits)
    for start, word in list(zip((0, 32), words))[:: -1 if name == "GL.FindILsb" else 1]:
        found = s.op(name, word)
        if name == "BitCount":
            total = s.op("IAdd", total, found)
        else:
            zeros = s.op("IAdd", found, start) if name == "GL.FindILsb" else s.op("ISub", at.bits - 1 - start, found)
            total = s.select(s.op("IEqual", word, 0), total, zeros)
    return wrapped(s, total, at.type)


def _resize(name: str, at: Site, x: Value) -> Value:
    s = at.s
    x = zero_extended(s, x, at.bits) if name == "UConvert" else as_integer(s, x)
    return wrapped(s, x if at.type is i1 else s.cast(name, x, held(s, at.type)), at.type)


def _reinterpret(at: Site, x: Value) -> Value:
    return at.s.cast("Bitcast", x, held(at.s, at.type))


def _to_float(name: str, at: Site, x: Value) -> Value:
    x = zero_extended(at.s, x, at.bits) if name == "ConvertUToF" else as_integer(at.s, x)
    return at.s.op(name, x, type=held(at.s, at.type))


def _convert_float(at: Site, x: Value) -> Value:
    s = at.s
    if at.type is f16:  # AMD's compiler would merge this rounding with the one before it, NoContraction or not
        apart = s.op("Bitcast", s.op("BitwiseOr", _bits(s, x), s.unseen_zero()), type=f32)
        return _half_bits(s, s.op("FConvert", apart, type=f16))
    return s.op("FConvert", _half(s, x) if at.bits == f16.bits else x, type=held(s, at.type))


def _saturate(name: str, at: Site, x: Value) -> Value:
    s, signed = at.s, name == "ConvertFToS"
    limit, kept = 1 << width(s, at.type) - signed, i32 if at.type is i1 else held(s, at.type)
    result = s.select(s.op("FOrdGreaterThanEqual", x, float(limit)), limit - 1, s.op(name, x, type=kept))
    result = s.select(s.op("FOrdLessThanEqual", x, float(-limit * signed)), -limit * signed, result)
    return wrapped(s, s.select(s.op("IsNan", x), 0, result), at.type)


def _bits(s: Shader, x: Value) -> Value:
    return s.op("Bitcast", x, type=held(s, IntegerType(x.type.bits)))


def _copysign(at: Site, x: Value, sign: Value) -> Value:
    s, top = at.s, 1 << at.bits - 1
    bits = s.op("BitwiseOr", s.op("BitwiseAnd", _bits(s, x), top - 1), s.op("BitwiseAnd", _bits(s, sign), top))
    return s.op("Bitcast", bits, type=x.type)


def _magnitude(at: Site, x: Value) -> Value:
    """By its bits, since a driver drops GLSL's own after a square root, which may be -0."""
    return at.s.op("Bitcast", at.s.op("BitwiseAnd", _bits(at.s, x), (1 << at.bits - 1) - 1), type=x.type)


def _extreme(name: str, at: Site, a: Value, b: Value) -> Value:
    """GLSL's own leave NaN and the sign of zero to the driver. Of equal numbers, the bits tell which zero wins."""
    s, greatest = at.s, name.startswith("max")
    tied = s.op("Bitcast", s.op("BitwiseAnd" if greatest else "BitwiseOr", _bits(s, a), _bits(s, b)), type=a.type)
    beats = s.op("FOrdGreaterThan" if greatest else "FOrdLessThan", a, b)
    wins = s.op("LogicalOr", beats, s.op("IsNan", b if name.endswith("numf") else a))
    return s.select(s.op("FOrdEqual", a, b), tied, s.select(wins, a, b))


_RELATIONS = {
    "eq": "Equal",
    "ne": "NotEqual",
    "lt": "LessThan",
    "le": "LessThanEqual",
    "gt": "GreaterThan",
    "ge": "GreaterThanEqual",
}


def compare(s: Shader, predicate: str, a: Value, b: Value) -> Value:
    if not a.type.is_float:
        name = (predicate[:-2].upper() or "I") + _RELATIONS[predicate[-2:]]
        return s.op(name, as_integer(s, a), as_integer(s, b))
    if predicate in ("true", "false"):
        return s.constant(predicate == "true", i1)
    if predicate in ("ord", "uno"):
        either = s.op("LogicalOr", s.op("IsNan", a), s.op("IsNan", b))
        return either if predicate == "uno" else s.op("LogicalNot", either)
    return s.op(f"F{'Ord' if predicate[0] == 'o' else 'Unord'}{_RELATIONS[predicate[1:]]}", a, b)


def _table(dialect: str, rule: Rule, names: str) -> dict[str, Rule]:
    """`names` lists ops as `mnemonic=instruction`."""
    pairs = [(word.partition("=")[0], word.rpartition("=")[2]) for word in names.split()]
    return {f"{dialect}.{ours}": partial(rule, theirs) for ours, theirs in pairs}


RULES: dict[str, Rule] = {
    **_table("arith", _arithmetic, "addf=FAdd subf=FSub mulf=FMul divf=FDiv"),
    **_table(
        "arith", _integer, "addi=IAdd subi=ISub muli=IMul maxsi=GL.SMax minsi=GL.SMin maxui=GL.UMax minui=GL.UMin"
    ),
    **_table("math", _integer, "absi=GL.SAbs"),
    **_table("arith", _bitwise, "andi=BitwiseAnd ori=BitwiseOr xori=BitwiseXor"),
    **_table("arith", _divide, "divsi=SDiv divui=UDiv remsi=SRem remui=URem"),
    **_table("arith", _shift, "shli=ShiftLeftLogical shrui=ShiftRightLogical shrsi=ShiftRightArithmetic"),
    **_table("math", _count_bits, "ctpop=BitCount ctlz=GL.FindUMsb cttz=GL.FindILsb"),
    **_table(
        "arith", _resize, "extsi=SConvert trunci=SConvert index_cast=SConvert extui=UConvert index_castui=UConvert"
    ),
    **_table("arith", _to_float, "sitofp=ConvertSToF uitofp=ConvertUToF"),
    **dict.fromkeys(("arith.extf", "arith.truncf"), _convert_float),
    **_table("arith", _saturate, "fptosi=ConvertFToS fptoui=ConvertFToU"),
    **_table("arith", _extreme, "maximumf minimumf maxnumf minnumf"),
    **dict.fromkeys(("arith.bitcast", "complex.bitcast", "builtin.unrealized_conversion_cast"), _reinterpret),
    "arith.negf": lambda at, x: at.s.op("FNegate", x),
    "math.sqrt": lambda at, x: square_root(at.s, x),
    "math.absf": _magnitude,
    "math.copysign": _copysign,
    "arith.select": lambda at, condition, a, b: at.s.select(condition, a, b),
    "complex.create": lambda at, real, imag: at.s.op("CompositeConstruct", real, imag, type=held(at.s, at.type)),
    "complex.re": lambda at, z: at.s.op("CompositeExtract", z, indices=(0,)),
    "complex.im": lambda at, z: at.s.op("CompositeExtract", z, indices=(1,)),
}


def compute(s: Shader, name: str, source: Type, type: Type, *operands: Value) -> Value:
    """The op `name`, whose last operand was a `source` and whose result is a `type`."""
    if name not in RULES:
        raise Error(f"{name} cannot be compiled for this target")
    return RULES[name](Site(s, type, width(s, source)), *operands)
