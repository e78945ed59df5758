"""Reading an image at points that are data."""

from __future__ import annotations

import functools
import operator

from pyre.ir import Size
from pyre.ir.sizes import largest
from pyre_stablehlo.tensors import Tensor, arange, corners, full_like, taps_at
from pyre_torch.ops.operands import along
from pyre_torch.rules import rule

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _moved(point: Tensor, size: Size, padding: int, aligns: bool) -> Tensor:
    """Into the image, unless zeros surround that."""
    if padding == _REFLECTION:
        edge, period = 0.5 - aligns / 2, largest(2 * size - 2 * aligns, 1)
        rest = abs(point + edge).fmod(period)
        point = rest.minimum(period - rest) - edge
    return point if padding == _ZEROS else point.clip(0, size - 1)


def _taps(point: Tensor, size: Size, mode: int, padding: int, aligns: bool) -> list[tuple[Tensor, Tensor]]:
    if mode == _CUBIC:  # here it is the taps that move
        before = point.floor()
        near = taps_at(point - before, size, "cubic")
        places = [_moved(before + k, size, padding, aligns) for k in range(-1, 3)]
        return [(at.clip(-1, size).astype("i4"), weight) for at, (_, weight) in zip(places, near)]
    point = _moved(point, size, padding, aligns)
    return (
        taps_at(point, size) if mode == _LINEAR else [(point.rint().clip(-1, size).astype("i4"), full_like(point, 1))]
    )


@rule("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> Tensor:
    taps = [
        _taps(((grid.widened()[..., -i] + 1) * (size - aligns) - (1 - aligns)) / 2, size, mode, padding, aligns)
        for i, size in enumerate(x.shape[2:], 1)
    ]
    batch = along(arange(x.shape[0], like=x), 0, x.ndim - 1)
    return functools.reduce(operator.add, corners(x.widened(), [batch], taps)).moveaxis(0, 1)
