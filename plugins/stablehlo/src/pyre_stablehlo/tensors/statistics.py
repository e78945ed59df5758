"""What normalizing layers are made of."""

from __future__ import annotations

from pyre.ir import finfo
from pyre_stablehlo.tensors.spans import Axes, axes_of
from pyre_stablehlo.tensors.tensor import Tensor


def moments(x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """The mean and the variance, with the rank of `x`."""
    mean = x.mean(axes := axes_of(axis, x.ndim), keepdims=True)
    centered = x - mean
    return mean, (centered * centered).mean(axes, keepdims=True)


def softmax(x: Tensor, axis: int = -1, *, masked: bool = False) -> Tensor:
    """With `masked`, a row that is all negative infinity gives zeros."""
    top = x.max(axis, keepdims=True)
    powers = (x - (top.maximum(float(finfo(x.dtype).min)) if masked else top)).exp()
    total = powers.sum(axis, keepdims=True)
    return powers / (total.maximum(1) if masked else total)  # it is 0, or at least 1


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - shifted.exp().sum(axis, keepdims=True).log()
