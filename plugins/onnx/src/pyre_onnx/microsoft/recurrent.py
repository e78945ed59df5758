"""The LSTM that ONNX Runtime's quantizer makes."""

from __future__ import annotations

from functools import partial
from typing import Any

from pyre import Error
from pyre_onnx.microsoft.domain import microsoft
from pyre_onnx.microsoft.quantized import dynamic_matmul
from pyre_onnx.ops.recurrent import Function, Layer, long_short_term
from pyre_stablehlo.tensors import Tensor


@microsoft("DynamicQuantizeLSTM")
def dynamic_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    p: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    """The input is quantized once, and the state in each step. Unlike LSTM's, the weights multiply from the right."""
    layer = Layer.of(x, r.shape[1], attributes)

    def products(codes: Tensor, scale: Tensor, zero: Tensor) -> list[Function]:
        if codes.ndim != 3 or {codes.shape[0], scale.shape[0], zero.shape[0]} != {layer.ways}:
            raise Error(f"its weights, scales and zero points must have a part for each of {layer.ways} directions")
        return [partial(dynamic_matmul, b=codes[i], b_scale=scale[i], b_zero=zero[i]) for i in range(layer.ways)]

    times_w, times_r = products(w, w_scale, w_zero), products(r, r_scale, r_zero)
    return long_short_term(layer, times_w, times_r, input_forget, b, lengths, initial_h, initial_c, p)
