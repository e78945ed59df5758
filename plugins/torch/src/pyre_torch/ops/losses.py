"""Losses that PyTorch has no decomposition for."""

from __future__ import annotations

from typing import Any

from pyre import Error
from pyre_stablehlo.tensors import Tensor, log_softmax, positions, take, take_along_axis, where
from pyre_torch.ops.products import linear
from pyre_torch.rules import rule


def _linear_cross_entropy(
    x: Tensor, matrix: Tensor, target: Tensor, bias: Tensor | None, weight: Tensor | None, ignored: int
) -> tuple[Tensor, Tensor]:
    """The loss of each row, and its weight."""
    scores, counts = log_softmax(linear(x, matrix, bias)), target != ignored
    if target.type.is_float:
        losses = -(scores * target.astype(scores.element) * (1 if weight is None else weight.widened())).sum(-1)
        return losses, losses * 0 + 1
    classes = positions(where(counts, target, 0), scores.shape[-1], negative=False)
    shares = counts.astype(scores.element) * (1 if weight is None else take(weight.widened(), classes))
    return where(counts, -take_along_axis(scores, classes[..., None], -1)[..., 0] * shares, 0), shares


@rule("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction")
def each_cross_entropy(*arguments: Any) -> Tensor:
    return _linear_cross_entropy(*arguments[:6])[0]


@rule("torch_nn::_linear_cross_entropy_batch_chunked")
def cross_entropy(*arguments: Any) -> tuple[Tensor | None, ...]:
    x, matrix, target, bias, weight, reduction, ignored, smoothing = arguments[:8]
    if smoothing or any(arguments[-3:]):
        raise Error("neither label smoothing nor the gradients of this loss are supported; use it without chunks")
    losses, shares = _linear_cross_entropy(x, matrix, target, bias, weight, ignored)
    return losses.sum() / shares.sum() if reduction == "mean" else losses.sum(), None, None, None
