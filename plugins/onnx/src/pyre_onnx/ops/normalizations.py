"""Operators that rescale a tensor by its own statistics. Narrow floats are rounded once, at the end."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyre import Error
from pyre_onnx.protos import dtype_of
from pyre_onnx.rules import Node, rule
from pyre_onnx.windows import along, spatial
from pyre_stablehlo.tensors import Tensor, axis_of, moments, pool, where


def _standardized(x: Tensor, axes: Iterable[int], epsilon: float) -> Tensor:
    mean, variance = moments(x, axes)
    return (x - mean) * (variance + epsilon).rsqrt()


def _by_channel(x: Tensor, *parameters: Tensor) -> list[Tensor]:
    return [along(each.astype(x.element), min(1, x.ndim - 1), x.ndim) for each in parameters]


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    return x.astype("f8") if dtype_of(stash_type) == "f8" else x.widened()


@rule("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    node: Node,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    wide = x.widened()
    gain, shift, *used = _by_channel(wide, scale, bias, mean, var)
    statistics = []
    if training_mode or (node.version < 14 and node.outputs > 1):
        old, used = used, [*moments(wide, [0, *range(2, x.ndim)] if spatial else [0])]
        running = [before * momentum + now * (1 - momentum) for before, now in zip(old, used)]
        statistics = [each.reshape(mean.shape).astype(mean.element) for each in (*running, *used)]
    return ((wide - used[0]) * (gain / (used[1] + epsilon).sqrt()) + shift).astype(x.element), *statistics


@rule("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    y = _standardized(x.widened(), range(2, 2 + len(spatial(x))), epsilon)
    gain, shift = _by_channel(y, scale, bias)
    return (y * gain + shift).astype(x.element)


@rule("GroupNormalization")
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, node: Node, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    if num_groups < 1:
        raise Error(f"needs at least one group, not {num_groups}")
    image = spatial(x)
    groups = _stashed(x, stash_type).reshape([x.shape[0], num_groups, x.shape[1] // num_groups, *image])
    y = _standardized(groups, range(2, groups.ndim), epsilon)
    if node.version >= 21:  # before that, a group had one scale and one bias
        y = y.reshape(x.shape)
    gain, shift = _by_channel(y, scale, bias)
    return (y * gain + shift).reshape(x.shape).astype(x.element)


@rule("LayerNormalization")
def layer_normalization(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor, ...]:
    wide = _stashed(x, stash_type)
    mean, variance = moments(wide, range(axis_of(axis, x.ndim), x.ndim))
    inverse = (variance + epsilon).rsqrt()
    y = (wide - mean) * inverse * scale.astype(wide.element)
    y = y if bias is None else y + bias.astype(wide.element)
    return y.astype(x.element), mean.astype(dtype_of(stash_type)), inverse.astype(dtype_of(stash_type))


@rule("RMSNormalization", "SimplifiedLayerNormalization")  # ONNX Runtime has the second in this domain
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    wide = _stashed(x, stash_type)
    power = (wide * wide).mean(range(axis_of(axis, x.ndim), x.ndim), keepdims=True)
    return (wide * (power + epsilon).rsqrt() * scale.astype(wide.element)).astype(scale.element)


@rule("MeanVarianceNormalization")
def mean_variance_normalization(
    x: Tensor,
    *,
    axes: Sequence[int] = (0, 2, 3),
    epsilon: float = 1e-9,
    across_channels: int = 0,
    normalize_variance: int = 1,
) -> Tensor:
    """ONNX's body fits only f32. The last two attributes are those before operator set 9."""
    mean, variance = moments(wide := x.widened(), range(x.ndim) if across_channels or not axes else axes)
    return ((wide - mean) / (variance.sqrt() + epsilon) if normalize_variance else wide - mean).astype(x.element)


@rule("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    if p not in (1, 2):
        raise Error(f"p must be 1 or 2, not {p}")
    peak = abs(x.widened()).max(axis, keepdims=True)
    y = x.widened() / where((peak > 0) & peak.isfinite(), peak, 1)  # so that no square leaves the range
    norm = abs(y).sum(axis, keepdims=True) if p == 1 else (y * y).sum(axis, keepdims=True).sqrt()
    return (y / where(norm == 0, 1, norm)).astype(x.element)


@rule("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    if size < 1:
        raise Error(f"size must be at least 1, not {size}")
    wide, rank = x.widened(), len(spatial(x))
    squares = pool(wide * wide, "sum", [size, *[1] * rank], padding=[((size - 1) // 2, size // 2), *[(0, 0)] * rank])
    base = bias + alpha / size * squares
    root = base.sqrt()  # for the usual power, two roots are much faster
    return (wide / (root * root.sqrt() if beta == 0.75 else base**beta)).astype(x.element)
