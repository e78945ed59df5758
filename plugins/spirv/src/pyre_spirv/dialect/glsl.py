"""The instructions of GLSL.std.450. Only those with one right answer are folded."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre.ir import Operand, VectorType, f32, f64, i32
from pyre_spirv.dialect.arithmetic import BINARY, MAPPING, UNARY, same_lanes
from pyre_spirv.dialect.base import Compute, Like, family
from pyre_spirv.dialect.types import (
    Composite,
    Float,
    Floats,
    Integers,
    Matrix,
    Pointer,
    exactly,
    inner_types,
    scalar_of,
    signless,
    with_scalar,
)

_TERNARY = "$a, $b, $c attr-dict : type($a, $b, $c)"


def _gl(names: str = "", **computed: Compute) -> dict[str, Compute | None]:
    return {f"GL.{name}": compute for name, compute in (dict.fromkeys(names.split()) | computed).items()}


def _clamp(x: Any, low: Any, high: Any) -> Any:
    return np.clip(x, low, high) if (low <= high).all() else None


family(
    _gl(
        "Round FSign Fract Radians Degrees Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"
        " Exp Log Exp2 Log2 Sqrt InverseSqrt Normalize",
        FAbs=np.abs,
        Floor=np.floor,
        Ceil=np.ceil,
        Trunc=np.trunc,
        RoundEven=np.rint,
    ),
    UNARY,
    Like(),
    operand=Operand(Floats),
)
family(_gl("Atan2 Pow FMin FMax NMin NMax Step Cross Reflect"), BINARY, Like(), a=Operand(Floats), b=Like())
family(_gl("FClamp NClamp Fma SmoothStep FaceForward"), _TERNARY, Like(), a=Operand(Floats), b=Like(), c=Like())
for _name, _third in (("FMix", Like()), ("Refract", Operand(Float))):
    _syntax = "$a : type($a), $b : type($b), $c : type($c) -> type($result) attr-dict"
    family(_gl(_name), _syntax, Like(), a=Operand(Floats), b=Like(), c=_third)

_ints: dict[str, Any] = {"a": Operand(Integers), "b": Like(), "any_sign": True}
family(_gl(SMin=np.minimum, UMin=np.minimum, SMax=np.maximum, UMax=np.maximum), BINARY, Like(), **_ints)
family(_gl(SClamp=_clamp, UClamp=_clamp), _TERNARY, Like(), **_ints, c=Like())
family(
    _gl("FindILsb FindSMsb FindUMsb", SAbs=np.abs, SSign=np.sign),
    UNARY,
    Like(),
    operand=Operand(Integers),
    any_sign=True,
)

family(_gl("Length"), MAPPING, Like(scalar_of), operand=Operand(Floats))
family(
    _gl("Distance"),
    "$a, $b attr-dict : type($a), type($b) -> type($result)",
    Like(scalar_of),
    a=Operand(Floats),
    b=Like(),
)
_SQUARE = ("a square matrix", lambda matrix, _: matrix.length == matrix.of.length)
family(_gl("Determinant"), MAPPING, Like(lambda matrix: matrix.of.of), needs=_SQUARE, operand=Operand(Matrix))
family(_gl("MatrixInverse"), UNARY, Like(), needs=_SQUARE, operand=Operand(Matrix))
family(
    _gl("Ldexp"),
    "$a : type($a), $b : type($b) -> type($result) attr-dict",
    Like(),
    needs=("as many exponents as values", same_lanes),
    a=Operand(Floats),
    b=Operand(Integers),
)
for _name, _needs in {
    "FrexpStruct": (
        "a struct of a value and an i32",
        lambda x, r: [*map(signless, inner_types(r))] == [x, with_scalar(x, i32)],
    ),
    "ModfStruct": ("a struct of two values", lambda x, r: inner_types(r) == [x, x]),
}.items():
    family(_gl(_name), MAPPING, Composite, needs=_needs, operand=Operand(Floats))
family(
    _gl("Modf Frexp"),
    "$a, $b attr-dict : type($a), type($b)",
    Like(),
    (),
    needs=("room for as many parts as values", lambda a, b, _: same_lanes(a, b.to)),
    a=Operand(Floats),
    b=Operand(Pointer),
)

for _forms, _parts, _whole in [
    ("Snorm4x8 Unorm4x8", VectorType(4, f32), i32),
    ("Snorm2x16 Unorm2x16 Half2x16", VectorType(2, f32), i32),
    ("Double2x32", VectorType(2, i32), f64),
]:
    for _form in _forms.split():
        family(_gl(f"Pack{_form}"), MAPPING, exactly(_whole), operand=Operand(exactly(_parts)))
        family(_gl(f"Unpack{_form}"), MAPPING, exactly(_parts), operand=Operand(exactly(_whole)))
