"""The spellings of MLIR 21 and before, turned into today's as they are read.

Nothing is verified yet at that point. Where an op is too malformed to upgrade, the verifier reports it.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import (
    F64,
    I64,
    UNIT,
    Attribute,
    Bool,
    Builder,
    Constant,
    DialectAttr,
    Dictionary,
    I32Array,
    I64Array,
    Kind,
    TensorType,
    Type,
    Value,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    index,
    tensor,
)
from pyre.text import Draft
from pyre_std import numerics
from pyre_tosa.ops.arithmetic import limits
from pyre_tosa.ops.base import UPGRADES, TosaOp, tosa
from pyre_tosa.ops.data import const, const_shape
from pyre_tosa.ops.layout import Reshape, Slice
from pyre_tosa.ops.types import ANY, ShapeType, number
from pyre_tosa.ops.windows import UNEVEN, Conv2d, DepthwiseConv2d

Upgrade = Callable[[Draft, Builder], None]

RENAMED = {
    "div": "intdiv",
    "int_div": "intdiv",
    "reduce_prod": "reduce_product",
    "variable.read": "variable_read",
    "variable.write": "variable_write",
}


def upgrade(*mnemonics: str) -> Callable[[Upgrade], Upgrade]:
    def add(function: Upgrade) -> Upgrade:
        UPGRADES.update({f"tosa.{mnemonic}": function for mnemonic in mnemonics})
        return function

    return add


def _has_tensors(draft: Draft, *counts: int) -> bool:
    """Whether the op has one of these numbers of operands and one result, and all hold numbers."""
    types = [*(value.type for value in draft.operands), *(draft.types or ())]
    fits = len(draft.operands) in counts and len(types) == len(draft.operands) + 1
    return fits and all(isinstance(type, TensorType) and ANY.accepts(number(type)) for type in types)


def _result(draft: Draft) -> Type:
    return (draft.types or [])[0]


def _take(draft: Draft, key: str, kind: Kind[Any], default: Any = None) -> Any:
    """Remove an old attribute, and return its value."""
    if key not in draft.attrs:
        if default is None:
            raise Error(f"needs the attribute '{key}', or today's operand in its place")
        return default
    try:
        return kind.decode(draft.attrs.pop(key))
    except Error as error:
        raise Error(f"has a wrong '{key}': {error.message}") from None


def _rename(draft: Draft, **keys: str) -> None:
    for old, new in keys.items():
        if old in draft.attrs and new not in draft.attrs:
            draft.attrs[new] = draft.attrs.pop(old)


def _integers(build: Builder, what: str, values: Any, element: Type) -> Value:
    """A constant vector. Each value may be written as signed or as unsigned."""
    for value in values:
        if (element.is_float and value) or not -(1 << element.bits - 1) <= value < 1 << element.bits:
            raise Error(f"has {what} {value}, which is not possible for {element}")
    array = numerics.convert(np.array(values, np.int64), element)
    return const(build, array, tensor(array.shape, element))


class _ZeroPoints(Kind[dict[str, int]]):
    """`#tosa.conv_quant<input_zp = 1, ...>` and its like, or the plain dictionary that came before them."""

    def __init__(self, *keys: str) -> None:
        self.keys = keys

    def decode(self, attribute: Attribute) -> dict[str, int]:
        if isinstance(attribute, Dictionary):
            listed = {key: I64.decode(value) for key, value in attribute.items()}
        elif isinstance(attribute, DialectAttr):
            listed = {key: int(value) for key, value in re.findall(r"(\w+)\s*=\s*(-?\d{1,20})", attribute.body or "")}
        else:
            raise Error(f"expected zero points, as in {{{self.keys[0]} = 0}}")
        if unknown := [key for key in listed if key not in self.keys]:
            raise Error(f"expected {' and '.join(self.keys)}, not {unknown[0]}")
        return listed


def _zero_points(draft: Draft, build: Builder, **types: Type) -> list[Value]:
    """Operands for the zero points that stood in `quantization_info` (to MLIR 19) or in attributes (MLIR 20)."""
    listed = _take(draft, "quantization_info", _ZeroPoints(*types), {})
    return [
        _integers(build, key, [_take(draft, key, I64, listed.get(key, 0))], number(type)) for key, type in types.items()
    ]


def _accumulator(input: Type, output: Type) -> Type:
    source, result = number(input), number(output)
    if source.is_float:
        return f16 if source.bits < 16 else f64 if source is f64 else f32
    return result if result.bits > 32 else i32


def _constant_list(value: Value, what: str) -> list[int]:
    array = value.constant if value.made_by("tosa.const") else None
    if array is None or not value.type.is_integer or array.size > 64:
        raise Error(f"needs '{what}' to be a short constant of integers")
    return [int(item) for item in array.flat]


@upgrade("const", "const_shape")
def _const(draft: Draft, build: Builder) -> None:
    _rename(draft, value="values")
    if "values" not in draft.attrs:  # here and not in the verifier, since later upgrades read constants
        raise Error("needs the attribute 'values'")


@upgrade("custom")
def _custom(draft: Draft, build: Builder) -> None:
    _rename(draft, identifier="operator_name", config="domain_name")


@upgrade("variable")
def _variable(draft: Draft, build: Builder) -> None:
    _rename(draft, name="sym_name")
    if isinstance(type := draft.attrs.get("type"), TensorType):
        draft.attrs |= {"type": type.element, "var_shape": Constant(type.sizes, tensor([type.rank], index))}


# The attributes that became `!tosa.shape` operands.
SHAPES = {
    "tosa.reshape": ["new_shape"],
    "tosa.resize": ["scale", "offset", "border"],
    "tosa.slice": ["start", "size"],
    "tosa.tile": ["multiples"],
}


@upgrade("reshape", "resize", "slice", "tile")
def _shape_operands(draft: Draft, build: Builder) -> None:
    if len(draft.operands) == 1:
        draft.operands += [const_shape(build, _take(draft, key, I64Array)) for key in SHAPES[draft.kind.name]]


@upgrade("transpose")
def _transpose(draft: Draft, build: Builder) -> None:
    if len(draft.operands) == 2 and "perms" not in draft.attrs:
        draft.fields["perms"] = _constant_list(draft.operands.pop(), "perms")


@upgrade("pad")
def _pad(draft: Draft, build: Builder) -> None:
    if _has_tensors(draft, 2, 3):
        draft.operands[1] = const_shape(build, _constant_list(draft.operands[1], "padding"))
    if len(draft.operands) < 2 or not ANY.accepts(number(draft.operands[0].type)):
        return
    if len(draft.operands) == 2 and isinstance(draft.operands[1].type, ShapeType):
        draft.operands += _zero_points(draft, build, input_zp=draft.operands[0].type)
    elif len(draft.operands) == 3 and (value := draft.operands[2]).type is value.type.with_shape(()):
        draft.attrs.pop("quantization_info", None)
        draft.operands[2] = _reshape(build, value, [1])


def _reshape(build: Builder, value: Value, shape: list[int | None]) -> Value:
    type, array = value.type.with_shape(shape), value.constant if value.made_by("tosa.const") else None
    if array is not None and type.static and array.size == type.count:
        return const(build, array.reshape(type.sizes), type)
    return build(Reshape, value, const_shape(build, shape), type=type)


@upgrade("mul")
def _mul(draft: Draft, build: Builder) -> None:
    if len(draft.operands) == 2:
        draft.operands.append(_integers(build, "the shift", [_take(draft, "shift", I64, 0)], i8))


@upgrade("negate")
def _negate(draft: Draft, build: Builder) -> None:
    if _has_tensors(draft, 1):
        _rename(draft, input1_zp="input_zp")
        draft.operands += _zero_points(draft, build, input_zp=draft.operands[0].type, output_zp=_result(draft))


@upgrade("matmul")
def _matmul(draft: Draft, build: Builder) -> None:
    if _has_tensors(draft, 2):
        draft.operands += _zero_points(draft, build, a_zp=draft.operands[0].type, b_zp=draft.operands[1].type)


@upgrade("clamp")
def _clamp(draft: Draft, build: Builder) -> None:
    if "min_val" in draft.attrs or "max_val" in draft.attrs or not _has_tensors(draft, 1):
        return
    element = number(draft.operands[0].type)
    least, most = limits(element)
    for end in ("min", "max"):
        used, unused = (f"{end}_fp", f"{end}_int") if element.is_float else (f"{end}_int", f"{end}_fp")
        bound = min(max(_take(draft, used, F64 if element.is_float else I64), least), most)
        with np.errstate(all="ignore"):
            draft.attrs[f"{end}_val"] = Constant(numerics.convert(np.array(bound), element), element)
        draft.attrs.pop(unused, None)


def _rounding_mode(draft: Draft) -> None:
    if "double_round" in draft.attrs:
        doubly = _take(draft, "double_round", Bool) and draft.attrs.get("scale32") is not False
        draft.attrs["rounding_mode"] = "DOUBLE_ROUND" if doubly else "SINGLE_ROUND"


@upgrade("apply_scale")
def _apply_scale(draft: Draft, build: Builder) -> None:
    _rounding_mode(draft)


@upgrade("rescale")
def _rescale(draft: Draft, build: Builder) -> None:
    _rounding_mode(draft)
    if not _has_tensors(draft, 1, 3):
        return
    source, result = draft.operands[0].type, _result(draft)
    if len(draft.operands) == 1:
        element = i16 if draft.attrs.get("scale32") is False else i32
        draft.operands.append(_integers(build, "the multiplier", _take(draft, "multiplier", I32Array), element))
        draft.operands.append(_integers(build, "the shift", _take(draft, "shift", I32Array), i8))
    draft.operands += _zero_points(draft, build, input_zp=source, output_zp=result)
    draft.attrs.setdefault("input_unsigned", number(source).is_unsigned)
    draft.attrs.setdefault("output_unsigned", number(result).is_unsigned)


@upgrade("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d")
def _convolution(draft: Draft, build: Builder) -> None:
    draft.attrs.pop("out_shape", None)  # the other attributes imply it
    if not _has_tensors(draft, 3):
        return
    x, weight, _ = (value.type for value in draft.operands)
    draft.operands += _zero_points(draft, build, input_zp=x, weight_zp=weight)
    draft.attrs.setdefault("acc_type", _accumulator(x, _result(draft)))
    if "dilation" in draft.attrs:
        gaps = I64Array.decode(draft.attrs["dilation"])
        sizes = weight.shape if weight.ranked else (None,) * (len(gaps) + 2)
        kernel = sizes[:2] if draft.kind is DepthwiseConv2d else sizes[1:-1]
        _trim(draft, build, [size and (size - 1) * gap + 1 for size, gap in zip(kernel, gaps)])


@upgrade("avg_pool2d")
def _avg_pool(draft: Draft, build: Builder) -> None:
    if _has_tensors(draft, 1):
        x = draft.operands[0].type
        draft.operands += _zero_points(draft, build, input_zp=x, output_zp=_result(draft))
        draft.attrs.setdefault("acc_type", _accumulator(x, i32))
        _trim(draft, build, list(I64Array.decode(draft.attrs.get("kernel", ()))))


@upgrade("max_pool2d")
def _max_pool(draft: Draft, build: Builder) -> None:
    """Its operands never changed, so only `nan_mode` tells that it is not old."""
    if _has_tensors(draft, 1) and "nan_mode" not in draft.attrs:
        _trim(draft, build, list(I64Array.decode(draft.attrs.get("kernel", ()))))


def _trim(draft: Draft, build: Builder, window: list[int | None]) -> None:
    """Drop the padding and the input that no window reaches. MLIR 19 let a stride leave some over."""
    x = draft.operands[0]
    if "pad" not in draft.attrs or "stride" not in draft.attrs:
        return
    pad, stride = list(I64Array.decode(draft.attrs["pad"])), I64Array.decode(draft.attrs["stride"])
    shape: list[int | None] = list(x.type.shape) if x.type.ranked else [None] * (len(stride) + 2)
    if not len(pad) / 2 == len(stride) == len(window) == len(shape) - 2 or min(pad, default=-1) < 0:
        return
    for axis, (length, step) in enumerate(zip(window, stride)):
        size, before, after = shape[axis + 1], pad[2 * axis], pad[2 * axis + 1]
        if None in (size, length) and step > 1:
            draft.attrs[UNEVEN] = UNIT
        elif size and length and step > 0 and before + size + after >= length:
            spare = (before + size + after - length) % step
            pad[2 * axis + 1], shape[axis + 1] = max(after - spare, 0), size - max(spare - after, 0)
    draft.attrs["pad"] = I64Array.encode(tuple(pad))
    if x.type.ranked and tuple(shape) != x.type.shape:
        bounds = const_shape(build, [0] * len(shape)), const_shape(build, shape)
        draft.operands[0] = build(Slice, x, *bounds, type=x.type.with_shape(shape))


@tosa.op("fully_connected")
class FullyConnected(TosaOp):
    """[N, IC] by weights [OC, IC], plus a bias. TOSA 1.0 dropped it, so it is read as a conv2d between reshapes."""


@upgrade("fully_connected")
def _fully_connected(draft: Draft, build: Builder) -> None:
    if not _has_tensors(draft, 3) or any(t.rank != 2 for t in (*(v.type for v in draft.operands[:2]), _result(draft))):
        raise Error("needs an input, weights and a bias, and a rank of 2 for the first two and the result")
    (x, weight, bias), result = draft.operands, _result(draft)
    rows, channels = x.type.shape[0], weight.type.shape[1] or x.type.shape[1]
    columns = weight.type.shape[0] or result.shape[1]
    product = build(
        Conv2d,
        _reshape(build, x, [rows, 1, 1, channels]),
        _reshape(build, weight, [columns, 1, 1, channels]),
        bias,
        *_zero_points(draft, build, input_zp=x.type, weight_zp=weight.type),
        acc_type=_accumulator(x.type, result),
        pad=(0, 0, 0, 0),
        stride=(1, 1),
        dilation=(1, 1),
        type=result.with_shape([rows, 1, 1, columns]),
    )
    draft.kind, draft.operands = Reshape, [product, const_shape(build, [rows, columns])]
