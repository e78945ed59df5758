"""Weights of a few bits, and the operators that ONNX Runtime's quantizer makes."""

from __future__ import annotations

from functools import partial

import numpy as np

from pyre import Error
from pyre.ir import Size, f32
from pyre.ir.sizes import ceiling
from pyre_onnx.microsoft.domain import checked, microsoft, refuse
from pyre_onnx.microsoft.fused import embed_layer_normalization
from pyre_onnx.ops.quantized import dequantize, matmul_integer, quantize, quantize_dynamically, saturated, spread
from pyre_stablehlo.tensors import Tensor, axis_of, constant, positions, take

microsoft("QuantizeLinear")(quantize)
microsoft("DequantizeLinear")(dequantize)


def _unpacked(x: Tensor, bits: int, count: Size) -> Tensor:
    """The first numbers in each row of bytes, which start at the lowest bits."""
    if bits not in (2, 4, 8):
        raise Error(f"needs numbers of 2, 4 or 8 bits, not {bits}")
    shifts, mask = np.arange(0, 8, bits, dtype=x.dtype), (1 << bits) - 1
    if x.known is None:
        numbers = x[..., None] >> constant(x.build, shifts, x.element) & mask
    else:  # targets pack them again, in an order of their own
        numbers = constant(x.build, x.known[..., None] >> shifts & mask, x.element)
    return numbers.reshape([*x.shape[:-1], x.shape[-1] * (8 // bits)]).box([0] * x.ndim, [*x.shape[:-1], count])


@microsoft("MatMulNBits")
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # the least that will do, so floats always may
    weight_prepacked: int = 0,
) -> Tensor:
    refuse(g_idx=g_idx, weight_prepacked=weight_prepacked)
    if block_size < 1:
        raise Error(f"cannot have blocks of {block_size} weights")
    blocks = ceiling(K, block_size)
    codes = _unpacked(b.reshape([N, blocks, -1]), bits, block_size).astype(f32)
    if zeros is None:
        codes -= 1 << bits - 1
    else:
        zeros = zeros.reshape([N, blocks]) if zeros.type.is_float else _unpacked(zeros.reshape([N, -1]), bits, blocks)
        codes -= zeros.astype(f32)[..., None]
    weights = (codes * scales.astype(f32).reshape([N, blocks, 1])).reshape([N, blocks * block_size])[:, :K]
    y = a.astype(f32) @ weights.transposed
    return (y if bias is None else y + bias.astype(f32)).astype(a.element)


@microsoft("GatherBlockQuantized")
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Tensor:
    """Only the rows that are read are dequantized."""
    along, axis, is_packed = axis_of(gather_axis, data.ndim), axis_of(quantize_axis, data.ndim), data.type.bits == 8
    if along == axis or (is_packed and axis != data.ndim - 1):
        raise Error(f"cannot gather along the axis {along} of {data.type} with blocks along the axis {axis}")
    rows = partial(take, indices=positions(indices, data.shape[along]), axis=along)
    codes, scales, zeros = rows(data), rows(scales), None if zeros is None else rows(zeros)
    if is_packed:
        codes = _unpacked(codes, bits, codes.shape[-1] * 8 // max(bits, 1))
        middle = constant(data.build, 1 << bits - 1, data.element)
        zeros = middle if zeros is None else _unpacked(zeros, bits, scales.shape[-1])
    return dequantize(codes, scales, zeros, axis=axis if axis < along else axis - data.ndim, block_size=block_size)


@microsoft("QEmbedLayerNormalization")
def embed(
    ids: Tensor, segment_ids: Tensor | None, *inputs: Tensor | None, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    """After the ids come five tables and the mask, then the tables' scales, and then their zero points."""
    tables, scales, zeros = inputs[:5], inputs[6:11], inputs[11:]
    if len(zeros) != 5:
        raise Error("needs a scale and a zero point for each of its tables")
    floats = [None if x is None else checked(dequantize, x, *rest)[0] for x, *rest in zip(tables, scales, zeros)]
    return checked(embed_layer_normalization, ids, segment_ids, *floats, inputs[5], epsilon=epsilon)[:2]


@microsoft("MatMulIntegerToFloat")
def matmul_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = matmul_integer(a, b, a_zero, b_zero).astype(f32) * (a_scale.astype(f32) * b_scale.astype(f32))
    return (y if bias is None else y + bias.astype(f32)).astype(b_scale.element)


@microsoft("DynamicQuantizeMatMul")
def dynamic_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, scale, zero = quantize_dynamically(a)
    return matmul_to_float(codes, b, scale, b_scale, zero, b_zero, bias)


@microsoft("QGemm")
def gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    total = matmul_integer(a.transposed if transA else a, b.transposed if transB else b, a_zero, b_zero)
    total, scale = (total if bias is None else total + bias).astype(f32), alpha * a_scale * spread(b_scale, total, 1)
    if y_scale is None:
        return total * scale
    return saturated(total * (scale / y_scale), y_zero, (a if y_zero is None else y_zero).dtype)
