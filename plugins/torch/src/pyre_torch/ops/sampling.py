"""Reading an image at points that are data, and the gradients of that."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

from pyre.ir import Size
from pyre.ir.sizes import largest
from pyre_stablehlo.tensors import Tensor, arange, corners, full_like, scatter, stack, taps_at, where
from pyre_torch.ops.operands import along
from pyre_torch.rules import rule

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
Taps = list[tuple[Tensor, Tensor]]


def _moved(point: Tensor, size: Size, padding: int, aligns: bool) -> tuple[Tensor, Tensor]:
    """Into the image, unless zeros surround that. With the slope of this move."""
    slope = full_like(point, 1)
    if padding == _REFLECTION:
        edge, period = 0.5 - aligns / 2, largest(2 * size - 2 * aligns, 1)
        rest = abs(point + edge).fmod(period)
        point, slope = rest.minimum(period - rest) - edge, where((point < -edge) == (2 * rest < period), -slope, slope)
    if padding == _ZEROS:
        return point, slope
    return point.clip(0, size - 1), where((point > 0) & (point < size - 1), slope, 0)


def _cubic_slope(distance: Tensor) -> Tensor:
    d = abs(distance)
    return distance.sign() * where(d <= 1, (3.75 * d - 4.5) * d, (7.5 - 2.25 * d) * d - 6)


def _taps(place: Tensor, size: Size, mode: int, padding: int, aligns: bool) -> tuple[Taps, Taps]:
    """Those of the value, and those of its derivative. `place` goes from -1 to 1."""
    point = ((place + 1) * (size - aligns) - (1 - aligns)) / 2
    if mode == _CUBIC:  # here it is the taps that move
        before, steps = point.floor(), range(-1, 3)
        places = [_moved(before + k, size, padding, aligns)[0].clip(-1, size).astype("i4") for k in steps]
        weights = [weight for _, weight in taps_at(point - before, size, "cubic")]
        slopes = [_cubic_slope(point - before - k) for k in steps]
    else:
        point, slope = _moved(point, size, padding, aligns)
        nearest = point.rint().clip(-1, size).astype("i4"), full_like(point, 1)
        places, weights = map(list, zip(*(taps_at(point, size) if mode == _LINEAR else [nearest])))
        slopes = [-slope, slope] if mode == _LINEAR else [full_like(point, 0)]
    return list(zip(places, weights)), [(at, slope * (size - aligns) / 2) for at, slope in zip(places, slopes)]


def _all_taps(x: Tensor, grid: Tensor, *options: int) -> tuple[Sequence[Taps], ...]:
    return tuple(zip(*(_taps(grid.widened()[..., -i], size, *options) for i, size in enumerate(x.shape[2:], 1))))  # type: ignore[arg-type]


def _batch(x: Tensor) -> Tensor:
    return along(arange(x.shape[0], like=x), 0, x.ndim - 1)


def _sampled(x: Tensor, taps: Sequence[Taps]) -> Tensor:
    return functools.reduce(operator.add, corners(x.widened(), [_batch(x)], taps)).moveaxis(0, 1)


@rule("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> Tensor:
    return _sampled(x, _all_taps(x, grid, mode, padding, aligns)[0])


@rule("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sample_backward(
    grad: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool, wanted: Sequence[bool]
) -> tuple[Tensor | None, Tensor]:
    (taps, slopes), grad, total = _all_taps(x, grid, mode, padding, aligns), grad.widened(), full_like(x.widened(), 0)
    for corner in itertools.product(*taps) if wanted[0] else ():
        places, weights = zip(*corner)
        shares = functools.reduce(operator.mul, weights, grad.moveaxis(1, 0))
        total = scatter(total, [_batch(x), *places], [0, *range(2, x.ndim)], shares, 1, combine=operator.add)
    by_axis = [(_sampled(x, [*taps[:i], own, *taps[i + 1 :]]) * grad).sum(1) for i, own in enumerate(slopes)]
    return total if wanted[0] else None, stack(by_axis[::-1], -1)
