"""Integer, float and logical ops, and conversions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyre.ir import Array, Commutative, Operand, OptionalAttr, Pure, Type, VectorType, i1
from pyre_spirv.dialect.base import Compute, Enum, Like, family
from pyre_spirv.dialect.types import (
    AnyFloats,
    AnySpirv,
    Bool,
    Bools,
    Cooperative,
    Floats,
    FloatVector,
    Integer,
    Integers,
    Matrix,
    MatrixType,
    Numbers,
    Pointer,
    PointerType,
    StructType,
    Unsigneds,
    Vector,
    inner_types,
    lanes,
    or_cooperative,
    scalar_of,
    signless,
    with_scalar,
)

UNARY = "$operand : type($operand) attr-dict"
BINARY = "$a, $b attr-dict : type($a, $b)"
CAST = "$operand attr-dict : type($operand) to type($result)"
MAPPING = "$operand attr-dict : type($operand) -> type($result)"
_MIXED = "$a, $b attr-dict : type($a), type($b) -> type($result)"
_GENERIC = "pointers to one type, in Generic and in Workgroup, CrossWorkgroup or Function"
_COMMUTING = (Pure, Commutative)
_Truth = Like(lambda type: with_scalar(type, i1))


def _dividing(function: Callable[[Array, Array], Array]) -> Compute:
    def compute(a: Array, b: Array) -> Array | None:
        overflows = a.dtype.kind == "i" and ((a == np.iinfo(a.dtype).min) & (b == -1)).any()
        return None if overflows or not b.all() else function(a, b)

    return compute


def _shifting(function: Callable[[Array, Array], Array]) -> Compute:
    return lambda a, b: function(a, b.astype(a.dtype)) if ((b >= 0) & (b < 8 * a.itemsize)).all() else None


def _unordered(function: Callable[[Array, Array], Array]) -> Compute:
    return lambda a, b: function(a, b) | np.isnan(a) | np.isnan(b)


def same_lanes(*types: Type) -> bool:
    return len({with_scalar(type, i1) for type in types}) == 1


def _bits(type: Type) -> int:
    return lanes(type) * scalar_of(type).bits


def _can_bitcast(a: Type, b: Type) -> bool:
    if Cooperative.accepts(a) or Cooperative.accepts(b):
        return a is not b and same_lanes(a, b) and _bits(a) == _bits(b)
    return a is not b and (Pointer.accepts(a) or Pointer.accepts(b) or _bits(a) == _bits(b))


def _has_generic_form(specific: PointerType, generic: PointerType) -> bool:
    fits = specific.storage in ("Workgroup", "CrossWorkgroup", "Function")
    return fits and generic.storage == "Generic" and specific.to is generic.to


# Integers
_ints: dict[str, Any] = {"a": Operand(Integers), "b": Like(), "any_sign": True}
_any_ints: dict[str, Any] = _ints | {"a": Operand(or_cooperative(Integers))}
_BITWISE = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}
family({"IAdd": np.add, "IMul": np.multiply}, BINARY, Like(), _COMMUTING, **_any_ints)
family(_BITWISE, BINARY, Like(), _COMMUTING, **_ints)
family(
    {"ISub": np.subtract, "SDiv": _dividing(lambda a, b: (a - np.fmod(a, b)) // b)},  # toward zero
    BINARY,
    Like(),
    **_any_ints,
)
family({"SRem": _dividing(np.fmod), "SMod": _dividing(np.mod)}, BINARY, Like(), **_ints)
family({"UDiv": _dividing(np.floor_divide)}, BINARY, Like(), a=Operand(or_cooperative(Unsigneds)), b=Like())
family({"UMod": _dividing(np.mod)}, BINARY, Like(), a=Operand(Unsigneds), b=Like())
family({"SNegate": np.negative}, UNARY, Like(), operand=Operand(or_cooperative(Integers)), any_sign=True)
family(
    {"Not": np.invert, "BitCount": np.bitwise_count, "BitReverse": None},
    UNARY,
    Like(),
    operand=Operand(Integers),
    any_sign=True,
)
family(
    {
        "ShiftLeftLogical": _shifting(np.left_shift),
        "ShiftRightLogical": _shifting(np.right_shift),
        "ShiftRightArithmetic": _shifting(np.right_shift),
    },
    "$a, $b attr-dict : type($a), type($b)",
    Like(),
    needs=("as many distances as values", same_lanes),
    a=Operand(Integers),
    b=Operand(Integers),
    any_sign=True,
)
_field: dict[str, Any] = {"offset": Operand(Integer), "count": Operand(Integer)}
_FIELD = "$offset, $count attr-dict : type($whole), type($offset), type($count)"
family("BitFieldSExtract BitFieldUExtract", f"$whole, {_FIELD}", Like(), whole=Operand(Integers), **_field)
family("BitFieldInsert", f"$whole, $insert, {_FIELD}", Like(), whole=Operand(Integers), insert=Like(), **_field)
family(
    "IAddCarry ISubBorrow SMulExtended UMulExtended",
    "$a, $b attr-dict : type($result)",
    AnySpirv,
    needs=(
        "a struct of two of its operands' type",
        lambda a, b, r: isinstance(r, StructType) and inner_types(r) == [a, b],
    ),
    a=Operand(Integers),
    b=Like(),
)
_total: dict[str, Any] = {"total": Operand(Integer)}
for _names, _more in (("SDot UDot SUDot", {}), ("SDotAccSat UDotAccSat SUDotAccSat", _total)):
    family(
        _names,
        f"$a, $b{', $total' * bool(_more)} {{{{, $format }}}} attr-dict : type($a) -> type($result)",
        Integer,
        needs=(
            "alike vectors or words, and a total of its result's type",
            lambda a, b, *rest: signless(a) is signless(b) and (lanes(a) > 1 or _bits(a) == 32) and len(set(rest)) == 1,
        ),
        a=Operand(Integers),
        b=Operand(Integers),
        **_more,
        format=OptionalAttr(Enum("PackedVectorFormat")),
    )

# Floats and matrices
_floats: dict[str, Any] = {"a": Operand(Floats), "b": Like()}
_any_floats: dict[str, Any] = _floats | {"a": Operand(or_cooperative(Floats))}
family({"FAdd": np.add, "FMul": np.multiply}, BINARY, Like(), _COMMUTING, **_any_floats)
family({"FSub": np.subtract, "FDiv": np.divide}, BINARY, Like(), **_any_floats)
family("FRem FMod", BINARY, Like(), **_floats)
family({"FNegate": np.negative}, UNARY, Like(), operand=Operand(or_cooperative(Floats)))
family(
    "Dot",
    "$a, $b attr-dict : type($a, $b) -> type($result)",
    Like(scalar_of),
    needs=("vectors", lambda a, *_: Vector.accepts(a)),
    a=Operand(AnyFloats),
    b=Like(),
)
family(
    {"VectorTimesScalar": np.multiply},
    "$a, $b attr-dict : signature",
    Like(),
    a=Operand(FloatVector),
    b=Like(scalar_of),
)


def _row(matrix: MatrixType) -> VectorType:
    return VectorType(matrix.length, matrix.of.of)


family(
    "OuterProduct",
    _MIXED,
    Matrix,
    needs=("sizes that agree", lambda a, b, result: result.of is a and _row(result) is b),
    a=Operand(FloatVector),
    b=Operand(FloatVector),
)
family("Transpose", MAPPING, Like(lambda m: MatrixType(m.of.length, _row(m))), operand=Operand(Matrix))
family(
    "MatrixTimesScalar",
    "$a, $b attr-dict : type($a), type($b)",
    Like(),
    a=Operand(Matrix | Cooperative),
    b=Like(lambda m: scalar_of(m.of)),
)
family("MatrixTimesVector", _MIXED, Like(lambda m: m.of), a=Operand(Matrix), b=Like(_row))
family(
    "VectorTimesMatrix",
    _MIXED,
    FloatVector,
    needs=("sizes that agree", lambda v, m, result: m.of is v and result is _row(m)),
    a=Operand(FloatVector),
    b=Operand(Matrix),
)
family(
    "MatrixTimesMatrix",
    _MIXED,
    Matrix,
    needs=("sizes that agree", lambda a, b, result: b.of is _row(a) and result is MatrixType(b.length, a.of)),
    a=Operand(Matrix),
    b=Operand(Matrix),
)

# Comparisons and logic
_TEST = "$a, $b : type($a, $b) attr-dict"
_ORDERS = {
    "LessThan": np.less,
    "LessThanEqual": np.less_equal,
    "GreaterThan": np.greater,
    "GreaterThanEqual": np.greater_equal,
}
_FLOAT_TESTS: dict[str, Compute] = {**_ORDERS, "Equal": np.equal, "NotEqual": lambda a, b: (a < b) | (a > b)}
family({"IEqual": np.equal, "INotEqual": np.not_equal}, _TEST, _Truth, _COMMUTING, **_ints)
family({sign + name: test for sign in "SU" for name, test in _ORDERS.items()}, _TEST, _Truth, **_ints)
family({f"FOrd{name}": test for name, test in _FLOAT_TESTS.items()}, _TEST, _Truth, **_floats)
family({f"FUnord{name}": _unordered(test) for name, test in _FLOAT_TESTS.items()}, _TEST, _Truth, **_floats)
family("Ordered Unordered", _TEST, _Truth, **_floats)
family({"IsNan": np.isnan, "IsInf": np.isinf, "IsFinite": np.isfinite}, UNARY, _Truth, operand=Operand(Floats))
family(
    {
        "LogicalAnd": np.logical_and,
        "LogicalOr": np.logical_or,
        "LogicalEqual": np.equal,
        "LogicalNotEqual": np.not_equal,
    },
    _TEST,
    Like(),
    _COMMUTING,
    a=Operand(Bools),
    b=Like(),
)
family({"LogicalNot": np.logical_not}, UNARY, Like(), operand=Operand(Bools))
family({"Any": np.any, "All": np.all}, UNARY, Like(scalar_of), operand=Operand(Bools))
family(
    {"Select": np.where},
    "$condition, $a, $b attr-dict : type($condition), type($a, $b, $result)",
    AnySpirv,
    needs=(
        "one type, and one condition or one for each lane",
        lambda c, a, b, r: a is b is r and lanes(c) in (1, lanes(r)),
    ),
    condition=Operand(Bools),
    a=Operand(AnySpirv),
    b=Operand(AnySpirv),
)

# Conversions. The folder casts what `compute` gives to the result's type.
for _names, _source, _target in [
    ("ConvertFToS", AnyFloats, Integers),
    ("ConvertFToU", AnyFloats, Unsigneds),
    ("ConvertSToF ConvertUToF", Integers, AnyFloats),
]:
    _source, _target = or_cooperative(_source), or_cooperative(_target)
    _needs = ("as many results as operands", same_lanes)
    family(dict.fromkeys(_names.split(), np.asarray), CAST, _target, needs=_needs, operand=Operand(_source))
for _names, _source, _target in [
    ("FConvert", AnyFloats, AnyFloats),
    ("SConvert", Integers, Integers),
    ("UConvert", Integers, Unsigneds),
]:
    _source, _target = or_cooperative(_source), or_cooperative(_target)
    _resizes = ("another width, and as many lanes", lambda a, b: same_lanes(a, b) and signless(a) is not signless(b))
    family({_names: np.asarray}, CAST, _target, needs=_resizes, operand=Operand(_source))
family(
    "Bitcast",
    CAST,
    Numbers | Pointer | Cooperative,
    needs=("another type of as many bits", _can_bitcast),
    operand=Operand(Numbers | Pointer | Cooperative),
)
family("PtrCastToGeneric", CAST, Pointer, needs=(_GENERIC, _has_generic_form), operand=Operand(Pointer))
family(
    "GenericCastToPtr GenericCastToPtrExplicit",
    CAST,
    Pointer,
    needs=(_GENERIC, lambda generic, specific: _has_generic_form(specific, generic)),
    operand=Operand(Pointer),
)
family("KHR.AssumeTrue", "$condition attr-dict", None, (), condition=Operand(Bool))
family("ConvertPtrToU", CAST, Integer, operand=Operand(Pointer))
family("ConvertUToPtr", CAST, Pointer, operand=Operand(Integer))
family("QuantizeToF16", UNARY, Like(), operand=Operand(Floats))
family("Undef", "attr-dict : type($result)", AnySpirv)
