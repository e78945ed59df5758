"""Operators that rescale a tensor by its own statistics. Narrow floats are rounded once, at the end."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pyre.ir import Size
from pyre_stablehlo.tensors import Tensor, log_softmax, moments, softmax
from pyre_torch.ops.operands import along, ranked
from pyre_torch.rules import Node, example, rule, rules

Optional = Tensor | None

rules(
    {
        "_softmax": lambda x, dim, _: softmax(ranked(x).widened(), dim),
        "_safe_softmax": lambda x, dim, _, *, node: softmax(ranked(node.tensor(x)).widened(), dim, masked=True),
        "_log_softmax": lambda x, dim, _: log_softmax(ranked(x).widened(), dim),
    }
)


def _standardized(x: Tensor, axes: Iterable[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """With the mean, and the inverse of the deviation."""
    mean, variance = moments(x, axes)
    inverse = (variance + eps).rsqrt()
    return (x - mean) * inverse, mean, inverse


def _affine(y: Tensor, weight: Optional, bias: Optional, axis: int) -> Tensor:
    y = y if weight is None else y * along(weight.astype(y.element), axis, y.ndim)
    return y if bias is None else y + along(bias.astype(y.element), axis, y.ndim)


@rule("native_layer_norm")
def layer_norm(x: Tensor, shape: Sequence[Size], weight: Optional, bias: Optional, eps: float) -> tuple[Tensor, ...]:
    y, *statistics = _standardized(x.widened(), range(-len(shape), 0), eps)
    return _affine(y, weight, bias, -len(shape)), *statistics


@rule("_fused_rms_norm")
def rms_norm(x: Tensor, shape: Sequence[Size], weight: Optional, eps: float | None) -> tuple[Tensor, Tensor]:
    x = x.widened()
    power = (x * x.conj()).mean(range(-len(shape), 0), keepdims=True)
    inverse = (power + (float(np.finfo(x.dtype).eps) if eps is None else eps)).rsqrt()
    return _affine(x * inverse, weight, None, -len(shape)), inverse


@rule("native_group_norm")
def group_norm(
    x: Tensor, weight: Optional, bias: Optional, batch: Size, channels: Size, area: Size, groups: int, eps: float
) -> tuple[Tensor, ...]:
    grouped = x.widened().reshape([batch, groups, channels // groups, *x.shape[2:]])
    y, *statistics = _standardized(grouped, range(2, grouped.ndim), eps)
    return _affine(y.reshape(x.shape), weight, bias, 1), *statistics


@rule("_native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    training: bool,
    momentum: float,
    eps: float,
    *,
    node: Node,
) -> tuple[Optional, ...]:
    x = x.widened()
    if not training:
        assert mean is not None and variance is not None
        center, inverse = mean.astype(x.element), (variance.astype(x.element) + eps).rsqrt()
        gain = inverse if weight is None else inverse * weight.astype(x.element)
        saved = [
            each[: node.sizes.get(fake.numel())] for each, fake in zip((center, inverse), example(node.source)[1:])
        ]
        return _affine(x - along(center, 1, x.ndim), gain, bias, 1), *saved, mean, variance
    over = [0, *range(2, x.ndim)]
    center, spread = (each.reshape(x.shape[1:2]) for each in moments(x, over))
    inverse, count = (spread + eps).rsqrt(), node.tensor(math.prod(x.shape[axis] for axis in over), x.dtype)
    running = [
        old if old is None else old.astype(x.element) * (1 - momentum) + new * momentum
        for old, new in ((mean, center), (variance, spread * (count / (count - 1))))
    ]
    gain = inverse if weight is None else inverse * weight.astype(x.element)
    return _affine(x - along(center, 1, x.ndim), gain, bias, 1), center, inverse, *running


@rule("_native_batch_norm_legit_no_training")
def batch_norm_inference(
    x: Tensor, weight: Optional, bias: Optional, mean: Tensor, variance: Tensor, _: float, eps: float, *, node: Node
) -> tuple[Optional, ...]:
    return batch_norm(x, weight, bias, mean, variance, False, 0, eps, node=node)


@rule("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Tensor, weight: Optional, bias: Optional, training: bool, _: float, eps: float, *, node: Node
) -> tuple[Optional, ...]:
    return batch_norm(x, weight, bias, None, None, True, 0, eps, node=node)
