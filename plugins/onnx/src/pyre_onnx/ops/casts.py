"""Conversions between element types."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import finfo, iinfo, type_of
from pyre_onnx.operands import one_of
from pyre_onnx.protos import dtype_of
from pyre_onnx.rules import rule
from pyre_stablehlo.tensors import Tensor, where

_LEAST_POWER, _NAN = 2.0**-127, 255  # of float8e8m0


def converted(x: Tensor, dtype: np.dtype[Any], saturate: int = 1, round_mode: str = "up") -> Tensor:
    target = type_of(dtype)
    if target is x.element:
        return Tensor(x.build, x.value)  # which forgets what it was rounded from
    if target.is_float and target.bits == 8:
        x = x if x.dtype == np.float64 else x.astype(np.float32)
        if not finfo(dtype).nmant:
            return _exponent(x, saturate, round_mode).astype(np.uint8).view(dtype)
        x = x.clip(float(finfo(dtype).min), float(finfo(dtype).max)) if saturate else x
    elif target.is_integer and 1 < target.bits < 8 and x.type.is_float:
        # Out of range it is undefined. ONNX's reference gives 0.
        x = x.widened()
        x = where((x > iinfo(dtype).min - 1) & (x < iinfo(dtype).max + 1), x, 0)
    return x.astype(dtype)


def _exponent(x: Tensor, saturate: int, round_mode: str) -> Tensor:
    """The bits of a float8e8m0, which is a power of two."""
    info, size = finfo(x.dtype), abs(x)
    unit = 1 << info.nmant
    carry = one_of({"up": unit - 1, "nearest": unit // 2, "down": 0}, round_mode, "round_mode")
    tiny = size < 2 * _LEAST_POWER  # subnormal in f32, so it is scaled up
    bits = where(tiny, size * 2, size).view(f"u{x.dtype.itemsize}")
    code = ((bits + carry) >> info.nmant).astype(np.int32) - tiny.astype(np.int32) - (info.maxexp - 128)
    if saturate:
        return where(x.isnan(), _NAN, where(size < _LEAST_POWER, 0, code.minimum(_NAN - 1)))
    return where(size >= _LEAST_POWER, code.minimum(_NAN), _NAN)


@rule("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, dtype_of(to), saturate, round_mode)


@rule("CastLike")
def cast_like(x: Tensor, model: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, model.dtype, saturate, round_mode)


@rule("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    """To ONNX, a boolean is a byte."""
    target = type_of(dtype_of(to))
    source = x.astype(np.uint8) if x.type.is_bool else x
    if source.type.bits != (8 if target.is_bool else target.bits):
        raise Error(f"cannot reinterpret {x.element} as {target}, which has another width")
    return source.view(np.uint8) != 0 if target.is_bool else source.view(target)
