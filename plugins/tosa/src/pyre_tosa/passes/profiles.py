"""The element types of each op in TOSA 1.0, and the profile or extension that each combination needs."""

from __future__ import annotations

from pyre.ir import IntegerType, Op, Type
from pyre_tosa.ops.base import ShapeOp
from pyre_tosa.ops.conversion import Rescale
from pyre_tosa.ops.elementwise import Select
from pyre_tosa.ops.linear import Matmul
from pyre_tosa.ops.types import number
from pyre_tosa.ops.variables import Variable
from pyre_tosa.ops.windows import Convolution

PROFILES = ("pro_int", "pro_fp")

# A combination is the type of the input, of a convolution's weights, and of the result if that differs.
# It needs what follows its colon, or else the extension of its rarest type, or else its kind's profile.
_FLOATS = "f16 bf16 f32"
_FP8 = "f8E4M3FN f8E5M2"
_INTEGERS = "i8 i16 i32"
_ANY_INTEGER = "i8:any i16:any i32:any"
_MOVED = f"i1:any {_INTEGERS} {_FP8} {_FLOATS}"


def _pairs(sources: str, results: str) -> str:
    return " ".join(f"{a}>{b}" for a in sources.split() for b in results.split() if a != b)


_ROWS = {
    "abs maximum minimum reduce_sum": f"i32 {_FLOATS}",
    "add sub": f"i32:any {_FLOATS}",
    "argmax": f"i8>i32 i16>i32:int16 {_pairs(f'{_FP8} {_FLOATS}', 'i32')}",
    "arithmetic_right_shift bitwise_and bitwise_not bitwise_or bitwise_xor": _INTEGERS,
    "avg_pool2d max_pool2d": f"i8 i16:int16 {_FP8} {_FLOATS}",
    "cast": " ".join(
        [
            _pairs(f"i1 {_INTEGERS}", f"i1 {_INTEGERS}"),
            _pairs(_INTEGERS, _FLOATS),
            _pairs(_FLOATS, f"{_INTEGERS} {_FP8}"),
            _pairs(_FP8, _FLOATS),
            "f16>f32 f32>f16 bf16>f32 f32>bf16",
        ]
    ),
    "ceil cos erf exp floor log pow reciprocal reduce_product rsqrt sigmoid sin tanh": _FLOATS,
    "clamp": f"i8 i16:int16 {_FLOATS}",
    "clz": "i32",
    "concat": f"i1:any i8 i16:int16 i32 {_FP8} {_FLOATS}",
    "const identity": f"i1:any i4 {_ANY_INTEGER} i48 {_FP8} {_FLOATS}",
    "conv2d conv3d depthwise_conv2d transpose_conv2d": "i8,i8>i32 i8,i4>i32 i16,i8>i48 f16,f16 bf16,bf16 f32,f32 "
    "f8E4M3FN,f8E4M3FN>f16 f8E5M2,f8E5M2>f16",
    "equal greater greater_equal": _pairs(f"i32 {_FLOATS}", "i1"),
    "fft2d rfft2d": "f32:fft",
    "gather scatter": f"{_INTEGERS} {_FP8} {_FLOATS}",
    "intdiv": "i32:any",
    "logical_and logical_not logical_or logical_xor reduce_all reduce_any": "i1:any",
    "logical_left_shift logical_right_shift": _ANY_INTEGER,
    "matmul": f"i8>i32 i16>i48 {_pairs(_FP8, 'f16')} f16 f16>f32 bf16>f32 f32",
    "mul": f"i8>i32 i16>i32 i32:any {_FLOATS}",
    "negate reduce_max reduce_min": f"{_INTEGERS} {_FLOATS}",
    "pad reshape reverse slice tile transpose": _MOVED,
    "rescale": f"{_INTEGERS} {_pairs(f'{_INTEGERS} i48', _INTEGERS)}",
    "resize": f"i8 i8>i32 i16:int16 i16>i48 {_FLOATS}",
    "select": f"i1:any {_INTEGERS} {_FLOATS}",
    "table": "i8 i16>i32:int16",
    "variable variable_read variable_write": "i8 f16 f32",
}
COMBINATIONS = {
    f"tosa.{mnemonic}": dict(entry.partition(":")[::2] for entry in row.split())
    for mnemonics, row in _ROWS.items()
    for mnemonic in mnemonics.split()
}
_EXTENSION_OF_TYPE = {"bf16": "bf16", "f8E4M3FN": "fp8e4m3", "f8E5M2": "fp8e5m2", "i4": "int4", "i48": "int16"}
_EXTENSION_OF_OP = {
    **dict.fromkeys(("tosa.cond_if", "tosa.while_loop"), "controlflow"),
    **dict.fromkeys(("tosa.variable", "tosa.variable_read", "tosa.variable_write"), "variable"),
}
_EXTENSION_OF_ROUNDING = {"DOUBLE_ROUND": "doubleround", "INEXACT_ROUND": "inexactround"}


def _elements(op: Op) -> list[Type]:
    if isinstance(op, Variable):
        return [number(op.element)] * 2
    data = op.operands[:2] if isinstance(op, Convolution) else op.operands[isinstance(op, Select) :][:1]
    elements = [number(value.type) for value in (*(data or op.results), *(op.results[:1] or data))]
    return [IntegerType(element.bits) for element in elements] if isinstance(op, Rescale) else elements


def combination(op: Op) -> str:
    """The op's element types, as the table writes them."""
    *inputs, result = _elements(op)
    return ",".join(map(str, inputs)) + ("" if result is inputs[0] else f">{result}")


def requirements(op: Op) -> list[str]:
    """The profiles and extensions that the op needs, all together. "any" is either profile."""
    needs = [_EXTENSION_OF_OP.get(op.name), _EXTENSION_OF_ROUNDING.get(op.attrs.get("rounding_mode", ""))]
    if isinstance(op, ShapeOp) and op.operands:
        needs.append("shape")
    if op.name in COMBINATIONS and (listed := COMBINATIONS[op.name].get(combination(op))) is not None:
        elements = _elements(op) + ([number(op.b.type)] if isinstance(op, Matmul) else [])
        rare = [_EXTENSION_OF_TYPE[name] for name in map(str, elements) if name in _EXTENSION_OF_TYPE]
        needs += [listed] if listed else rare or [PROFILES[any(element.is_float for element in elements)]]
    return [need for need in needs if need]
