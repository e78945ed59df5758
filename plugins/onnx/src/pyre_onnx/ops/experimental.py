"""Operators that ONNX called experimental and dropped in operator set 10. Models of that time still have them."""

from __future__ import annotations

from collections.abc import Sequence

from pyre_onnx.ops.elementwise import softplus
from pyre_onnx.ops.slices import slice_
from pyre_onnx.rules import rule
from pyre_onnx.windows import along, counted
from pyre_stablehlo.tensors import Tensor, constant

rule("DynamicSlice")(slice_)


@rule("Affine")
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


@rule("Scale")
def scaled(x: Tensor, *, scale: float = 1.0) -> Tensor:
    return scale * x


@rule("ScaledTanh")
def scaled_tanh(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return alpha * (beta * x).tanh()


@rule("ParametricSoftplus")
def parametric_softplus(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return alpha * softplus(beta * x)


@rule("ImageScaler")
def image_scaler(x: Tensor, *, bias: Sequence[float] = (0.0,), scale: float = 1.0) -> Tensor:
    return scale * x + along(constant(x.build, bias, x.element), 1, x.ndim)


@rule("Crop")
def crop(x: Tensor, *, border: Sequence[int], scale: Sequence[int] | None = None) -> Tensor:
    (n, c, height, width), (left, top, right, bottom) = x.shape, counted(border, 4, "border")
    kept = counted(scale, 2, "scale") if scale else [height - top - bottom, width - left - right]
    return x.box([0, 0, top, left], [n, c, *kept])
