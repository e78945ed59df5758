"""Linear quantization, and the products of quantized tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import f32, finfo, type_of
from pyre_onnx.integer_products import Codes, Dequantized, integer_conv, integer_matmul, is_byte, uniform
from pyre_onnx.ops.convolutions import conv_window
from pyre_onnx.protos import dtype_of
from pyre_onnx.rules import rule
from pyre_stablehlo.tensors import Tensor, axis_of, broadcast_to, constant, region, where


def spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, for all of `x`, each position along `axis` or each block, so that it broadcasts."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = axis_of(axis, x.ndim)
    if block_size < 0 or parameter.ndim != (x.ndim if block_size else 1):
        raise Error(f"a scale or a zero point of type {parameter.type} does not fit {x.type} in blocks of {block_size}")
    if not block_size:
        along = uniform(broadcast_to(parameter, [x.shape[axis]]))
        return along.unsqueeze(range(1, x.ndim - axis)) if along.ndim else along
    before, blocks, after = x.shape[:axis], parameter.shape[axis], x.shape[axis + 1 :]
    repeated = broadcast_to(parameter.unsqueeze(axis + 1), [*before, blocks, block_size, *after])
    return repeated.reshape([*before, blocks * block_size, *after]).box([0] * x.ndim, x.shape)


def saturated(steps: Tensor, zero: Tensor | None, dtype: Any) -> Tensor:
    """The integers nearest to floats that count steps from the zero point."""
    if not type_of(np.dtype(dtype)).is_integer:
        raise Error(f"cannot quantize to {np.dtype(dtype)}")
    steps = steps.widened().rint()
    return (steps if zero is None else steps + zero.astype(steps.element)).astype(dtype)  # which saturates


@rule("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = dtype_of(output_dtype) if output_dtype else np.dtype(np.uint8) if zero is None else zero.dtype
    real = dtype_of(precision) if precision else scale.element if scale.type.is_float and scale.type.bits > 8 else f32
    steps = (x.astype(real) / spread(scale, x, axis, block_size).astype(real)).widened()
    zero = None if zero is None else spread(zero, x, axis, block_size)
    if not type_of(dtype).is_float:
        return saturated(steps, zero, dtype)
    if type_of(dtype).bits < 8 and zero is not None:  # that of a float8 is 0, and adding it would lose the sign of -0
        steps += zero.astype(steps.element)
    most = float(finfo(dtype).max)
    return (steps.clip(-most, most) if saturate or type_of(dtype).bits < 8 else steps).astype(dtype)


@rule("DequantizeLinear")
def dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    element = dtype_of(output_dtype) if output_dtype else scale.element
    scale = spread(scale, x, axis, block_size).astype(f32)
    zero = None if zero is None else spread(zero, x, axis, block_size)
    y = ((x.astype(f32) if zero is None else x.astype(f32) - zero.astype(f32)) * scale).astype(element)
    return Dequantized(y, Codes.of(x, zero), scale) if is_byte(x) and not block_size else y


@rule("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    start, axes = constant(x.build, 0, x.element), list(range(x.ndim))
    both = region(x.build, [start.type] * 4, lambda low, high, a, b: [low.minimum(a), high.maximum(b)])
    low, high = x.emit_all("stablehlo.reduce", [x, x], [start, start], dimensions=axes, body=both)  # in one pass
    scale = where(low == high, 1, (high - low) / 255)
    zero = saturated(-low / scale, None, np.uint8)
    return saturated(x / scale, zero, np.uint8), scale, zero


def _by_row(parameter: Tensor, a: Tensor) -> Tensor:
    return parameter[:, None] if parameter.ndim == 1 < a.ndim else parameter


@rule("MatMulInteger")
def matmul_integer(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    return integer_matmul(Codes.of(a, None if a_zero is None else _by_row(a_zero, a)), Codes.of(b, b_zero))


@rule("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    total = matmul_integer(a, b, a_zero, b_zero)
    a_scale, b_scale = (x.reshape(()) if x.size == 1 else x for x in (_by_row(a_scale, a), b_scale))
    scale = a_scale.astype(f32) * b_scale.astype(f32) / y_scale.reshape(()).astype(f32)
    return saturated(total.astype(f32) * scale, y_zero.reshape(()), y_zero.dtype)


@rule("ConvInteger")
def conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **attributes: Any
) -> Tensor:
    image = Codes.of(x, None if x_zero is None else x_zero.reshape(()))
    kernel = Codes.of(w, None if w_zero is None else spread(w_zero, w, 0))
    return integer_conv(image, kernel, **conv_window(x, w, **attributes))


@rule("QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    total = conv_integer(x, w, x_zero, w_zero, **attributes)
    total = total if bias is None else total + spread(bias, total, 1)
    scale = x_scale.reshape(()) * spread(w_scale, total, 1) / y_scale.reshape(())
    return saturated(total.astype(scale.element) * scale, y_zero.reshape(()), y_zero.dtype)
