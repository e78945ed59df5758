"""Images of other sizes, and their gradients. Each dimension is resized in turn, as a weighted sum of a few taps."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

from pyre.ir import Size
from pyre.ir.sizes import ceiling, is_symbolic, largest, quotient
from pyre_stablehlo.tensors import Tensor, arange, broadcast_to, constant, scatter, take, tap_weight, taps_at, where
from pyre_torch.ops.operands import along
from pyre_torch.rules import Node, rule

_REACH = {"linear": 1, "cubic": 2}
Taps = list[tuple[Tensor, Tensor | None]]  # positions, and their weights unless those are 1


def _taps(mode: str, size: Size, count: Size, aligns: bool, scale: float | None, like: Tensor) -> Taps:
    """The positions are computed with the roundings that PyTorch has."""
    dtype = "f8" if like.dtype == "f8" else "f4"
    steps = arange(count, like=like, dtype=dtype)
    if aligns:
        ratio = constant(like.build, size - 1, dtype) / largest(count - 1, 1)
    else:
        ratio = constant(like.build, 1 / scale, dtype) if scale else constant(like.build, size, dtype) / count
    if mode.startswith("nearest"):
        return [(((steps + 0.5 * (mode != "nearest")) * ratio).astype("i4").minimum(size - 1), None)]
    if mode.endswith("_aa"):
        most = largest(ceiling(size, largest(count - aligns, 1)), 1) + 1
        return [_smoothing(mode.removesuffix("_aa"), (steps + 0.5) * ratio, ratio.maximum(1), size, most)]
    points = steps * ratio if aligns else (steps + 0.5) * ratio - 0.5
    near = taps_at(points.maximum(0) if mode == "linear" else points, size, mode)
    return [(at.clip(0, size - 1), weight) for at, weight in near]


def _smoothing(mode: str, centers: Tensor, spread: Tensor, size: Size, most: Size) -> tuple[Tensor, Tensor]:
    """A filter that is `spread` times as wide, which is at most `most`. The taps are the second dimension."""
    at = (centers - spread * _REACH[mode] + 0.5).astype("i4").maximum(0)[:, None]
    at += arange(2 * _REACH[mode] * most + 1, like=at)
    weights = where(
        at < size, tap_weight((at.astype(centers.element) - centers[:, None] + 0.5) / spread, mode, -0.5), 0
    )
    return at.minimum(size - 1), weights / weights.sum(1, keepdims=True)


def _weighted(x: Tensor, weight: Tensor | None, axis: int) -> Tensor:
    return x if weight is None else x * along(weight, axis, x.ndim)


def _options(mode: str, rank: int, rest: Sequence[Any]) -> tuple[bool, Sequence[float | None]]:
    """Whether the corners align, and the scales, which are either one list or one argument each."""
    aligns, scales = (False, rest) if mode.startswith("nearest") else (rest[0], rest[1:])
    return aligns, (scales[0] or [None] * rank) if len(scales) == 1 and not isinstance(scales[0], float) else scales


def _is_identity(mode: str, size: Size, count: Size, scale: float | None) -> bool:
    return size == count and (mode != "cubic" or scale in (None, 1))


def _resize(mode: str, x: Tensor, _: Any, *rest: Any, node: Node) -> Tensor:
    aligns, scales = _options(mode, x.ndim - 2, rest)
    y = x if mode.startswith("nearest") else x.astype("f8" if x.dtype == "f8" else "f4")
    for axis in reversed(range(2, x.ndim)):
        size, count, scale = x.shape[axis], node.shape[axis], scales[axis - 2]
        if _is_identity(mode, size, count, scale):
            continue
        times = quotient(count, size) if mode.startswith("nearest") else None
        if times and not is_symbolic(times) and scale in (None, times):
            before, after = y.shape[:axis], y.shape[axis + 1 :]
            y = broadcast_to(y.unsqueeze(axis + 1), [*before, size, times, *after]).reshape([*before, count, *after])
        else:
            terms = [_weighted(take(y, at, axis), w, axis) for at, w in _taps(mode, size, count, aligns, scale, x)]
            y = terms[0].sum(axis + 1) if terms[0].ndim > x.ndim else functools.reduce(operator.add, terms)
    return y.rint().clip(0, 255) if x.type.is_integer and y.type.is_float else y


def _resize_backward(mode: str, grad: Tensor, _: Any, shape: Sequence[Size], *rest: Any) -> Tensor:
    (aligns, scales), grad = _options(mode, grad.ndim - 2, rest), grad.widened()
    for axis, scale in enumerate(scales, 2):
        if not _is_identity(mode, shape[axis], grad.shape[axis], scale):
            total = constant(grad.build, 0, grad.element, [*shape[: axis + 1], *grad.shape[axis + 1 :]])
            for at, weight in _taps(mode, shape[axis], grad.shape[axis], aligns, scale, grad):
                shares = _weighted(grad.unsqueeze(range(axis + 1, axis + at.ndim)), weight, axis)
                total = scatter(total, [at], [axis], shares, axis, combine=operator.add)
            grad = total
    return grad


for _mode, _names in {
    "nearest": "upsample_nearest1d upsample_nearest2d upsample_nearest3d",
    "nearest-exact": "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
    "linear": "upsample_linear1d upsample_bilinear2d upsample_trilinear3d",
    "cubic": "upsample_bicubic2d",
    "linear_aa": "_upsample_bilinear2d_aa",
    "cubic_aa": "_upsample_bicubic2d_aa",
}.items():
    rule(*(f"{name}.*" for name in _names.split()))(partial(_resize, _mode))
    rule(*(f"{name}_backward" for name in _names.split()))(partial(_resize_backward, _mode))
