"""Resize and Upsample, one axis after another. Positions are fractions of integers, so that ties fall exactly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import Size, iinfo
from pyre.ir.sizes import at_most, ceiling, is_symbolic, largest, natural, quotient, typical, zero
from pyre_onnx import operands
from pyre_onnx.interpolation import Tap, as_floats, inside, total
from pyre_onnx.operands import one_of
from pyre_onnx.rules import rule
from pyre_onnx.windows import along
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    as_size,
    axis_of,
    broadcast_to,
    constant,
    require,
    take,
    tap_weight,
    where,
)

_UNIT = 1 << 32  # the denominator of a scale that comes from data
_REACH = {"linear": 1, "cubic": 2}  # the distance from which an element has no weight


@dataclass(frozen=True)
class _Axis:
    """It goes from the size `old` to `new`, at the scale `up / down`."""

    axis: int
    old: Size
    new: Size
    up: Any  # a size, or a tensor
    down: Size
    region: tuple[Tensor, Tensor] | None = None


def _half_pixel(i: Any, a: _Axis) -> tuple[Any, Any]:
    return (2 * i + 1) * a.down - a.up, 2 * a.up


def _centers(i: Any, a: _Axis) -> tuple[Any, Any]:
    """An axis at the scale 1 stays as it is, also where only a call can tell."""
    stays = (a.up == a.down).astype("i8") if isinstance(a.up, Tensor) else zero(a.up - a.down)
    return (2 * i + 1 - stays) * a.down, 2 * a.up


def _cropped(i: Tensor, a: _Axis) -> tuple[Any, Any]:
    assert a.region
    (start, end), last = a.region, a.old - 1
    steps = (2 * i + zero(a.new - 1)).astype(start.element)  # a single element comes from the middle
    return steps * (end - start) * last / (2 * largest(a.new - 1, 1)) + start * last, 1


# Where the element `i` of the result lies in the input, as a numerator and a denominator
_SOURCES: dict[str, Callable[[Any, _Axis], tuple[Any, Any]]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda i, a: ((2 * i + 1 - a.new) * a.down + a.up * (a.old - 1), 2 * a.up),
    "pytorch_half_pixel": lambda i, a: (_half_pixel(i, a)[0] * (1 - zero(a.new - 1)), 2 * a.up),
    "align_corners": lambda i, a: (i * (a.old - 1), largest(a.new - 1, 1)),
    "asymmetric": lambda i, a: (i * a.down, a.up),
    "tf_half_pixel_for_nn": _centers,
    "tf_crop_and_resize": _cropped,
}
_ROUNDINGS: dict[str, Callable[[Any, Any], Any]] = {
    "round_prefer_floor": lambda top, bottom: -((bottom - 2 * top) // (2 * bottom)),
    "round_prefer_ceil": lambda top, bottom: (2 * top + bottom) // (2 * bottom),
    "floor": lambda top, bottom: top // bottom,
    "ceil": lambda top, bottom: -(-top // bottom),
}


def _by_scale(x: Tensor, axis: int, scale: Tensor) -> _Axis:
    old = x.shape[axis]
    require((scale > 0) & scale.isfinite(), "a scale must be positive")
    if scale.known is None:
        return _Axis(axis, old, as_size((scale * old).astype("i8")), (scale * _UNIT).astype("i8").maximum(1), _UNIT)
    if not 0 < (number := scale.known.item()) < np.inf:
        raise Error(f"a scale must be positive, not {number}")
    simple = Fraction(number).limit_denominator(1 << 12)  # 0.7 is stored as a little less, yet makes 7 of 10
    up, down = (simple if np.float32(float(simple)) == number else number).as_integer_ratio()
    return _Axis(axis, old, old * up // down, up, down)


def _by_size(x: Tensor, axis: int, new: Size) -> _Axis:
    old = x.shape[axis]
    if factor := quotient(new, old):
        return _Axis(axis, old, new, factor, 1)
    return _Axis(axis, old, new, *((1, step) if (step := quotient(old, new)) else (new, old)))


def _in_proportion(axes: Sequence[_Axis], sign: int) -> list[_Axis]:
    """All at the largest of their scales, or with a negative sign at the smallest."""
    up, down = axes[0].up, axes[0].down
    for a in axes[1:]:
        wins = natural(sign * (a.up * down - up * a.down))
        up, down = up + wins * (a.up - up), down + wins * (a.down - down)
    return [replace(a, new=(2 * a.old * up + down) // largest(2 * down, 1), up=up, down=down) for a in axes]


def _source(x: Tensor, a: _Axis, transformation: str) -> tuple[Tensor, Any]:
    return _SOURCES[transformation](arange(a.new, like=x, dtype="i8"), a)


def _nearest(x: Tensor, a: _Axis, transformation: str, rounding: str) -> Tensor:
    before, after = x.shape[: a.axis], x.shape[a.axis + 1 :]
    is_plain = not (
        isinstance(a.up, Tensor) or is_symbolic(a.up, a.down) or a.region or transformation == "align_corners"
    )

    def picked(i: int) -> Size:
        return _ROUNDINGS[rounding](*_SOURCES[transformation](i, a))

    if is_plain and a.down == 1 and a.up and picked(0) == picked(a.up - 1) == 0:
        copies = broadcast_to(x.unsqueeze(a.axis + 1), [*before, a.old, a.up, *after])
        return copies.reshape([*before, a.new, *after])
    if is_plain and a.up == 1 and a.old == a.new * a.down and picked(0) in range(a.down):
        groups = x.reshape([*before, a.new, a.down, *after])
        return groups[(*[slice(None)] * (a.axis + 1), picked(0))]
    return take(x, _ROUNDINGS[rounding](*_source(x, a, transformation)).astype("i4"), a.axis)


def _interpolated(
    x: Tensor, a: _Axis, transformation: str, mode: str, cubic: float, antialias: int, exclude_outside: int
) -> Tensor:
    def real(number: Any) -> Tensor:
        return (number if isinstance(number, Tensor) else constant(x.build, number, "i8")).astype(x.real.element)

    def kept(at: Tensor, weight: Tensor) -> Tap:
        return at, where(inside(at, a.old), weight, 0) if exclude_outside else weight

    def weighted(at: Tensor, weight: Tensor) -> Tensor:
        return take(x, at, a.axis) * along(weight.astype(x.element), a.axis, x.ndim + at.ndim - 1)

    top, bottom = _source(x, a, transformation)
    before, fraction = (top // bottom).astype("i4"), real(top % bottom) / real(bottom)
    if not antialias or (not isinstance(a.up, Tensor) and at_most(a.down, a.up)):
        taps = [
            kept(before + k, tap_weight(fraction - k, mode, cubic)) for k in range(1 - _REACH[mode], 1 + _REACH[mode])
        ]
        whole = total(weight for _, weight in taps)
        return total(weighted(at, weight / whole if exclude_outside else weight) for at, weight in taps)
    up: Any = a.up if isinstance(a.up, Tensor) else largest(a.up, 1)
    reach = ceiling(_REACH[mode] * a.down, up)
    reach = largest(as_size(reach) if isinstance(reach, Tensor) else reach, _REACH[mode])
    steps, scale = arange(1 - reach, 1 + reach, like=x), (real(a.up) / real(a.down)).minimum(1)
    at, weight = kept(before[:, None] + steps, tap_weight((real(steps) - fraction[:, None]) * scale, mode, cubic))
    return weighted(at, weight / weight.sum(1, keepdims=True)).sum(a.axis + 1)


def _given(x: Tensor | None) -> Tensor | None:
    return None if x is None or x.size == 0 else x.reshape([-1])


def _axes(x: Tensor, axes: Sequence[int], scales: Tensor | None, sizes: Tensor | None, policy: str) -> list[_Axis]:
    given = [each for each in (scales, sizes) if each is not None]
    if len(given) != 1 or given[0].size != len(axes) or len(set(axes)) < len(axes):
        raise Error(f"needs either scales or sizes, with a number for each of {len(axes)} different axes")
    if scales is not None:
        return [_by_scale(x, axis, scales[i]) for i, axis in enumerate(axes)]
    found = [_by_size(x, axis, size) for axis, size in zip(axes, operands.sizes(given[0]))]
    sign = one_of({"stretch": 0, "not_larger": -1, "not_smaller": 1}, policy, "keep_aspect_ratio_policy")
    return _in_proportion(found, sign) if sign else found


def _stays(a: _Axis) -> bool:
    return a.old == a.new and not isinstance(a.up, Tensor) and a.up == a.down and not a.region


def _in_order(axes: Sequence[_Axis]) -> list[_Axis]:
    """Those that change. The last axis is the slowest to read, so its turn comes when the tensor is smallest."""
    changing = sorted((a for a in axes if not _stays(a)), key=lambda a: a.axis)
    shrinking = [a for a in changing if typical(a.new) < typical(a.old)]
    return shrinking + [a for a in reversed(changing) if typical(a.new) >= typical(a.old)]


@rule("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    transformation = coordinate_transformation_mode
    one_of(_SOURCES, transformation, "coordinate_transformation_mode")
    one_of(_ROUNDINGS, nearest_mode, "nearest_mode")
    one_of({"nearest": 0, **_REACH}, mode, "mode")
    named = [axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    changes = _axes(x, named, _given(scales), _given(sizes), keep_aspect_ratio_policy)
    if transformation == "tf_crop_and_resize":
        if roi is None:
            raise Error("tf_crop_and_resize needs a roi")
        ends = roi.widened().reshape([2, len(named)])
        changes = [replace(a, region=(ends[0, i], ends[1, i])) for i, a in enumerate(changes)]
    y, changes = x if mode == "nearest" else as_floats(x), _in_order(changes)
    for a in changes:
        if mode == "nearest":
            y = _nearest(y, a, transformation, nearest_mode)
        else:
            y = _interpolated(y, a, transformation, mode, cubic_coeff_a, antialias, exclude_outside)
    for a in changes:
        if a.region:
            at = along(_source(x, a, transformation)[0], a.axis, x.ndim)
            y = where((at < 0) | (at > a.old - 1), constant(x.build, extrapolation_value, y.element), y)
    if x.type.is_integer and y.type.is_float:
        y = y.rint().clip(float(iinfo(x.dtype).min), float(iinfo(x.dtype).max))
    return y.astype(x.element)


@rule("Resize", "Upsample")
def upsample(x: Tensor, scales: Tensor | Sequence[float], *, mode: str = "nearest") -> Tensor:
    """The first form. The nearest element is the one before, or where an axis shrinks the one after."""
    factors = scales if isinstance(scales, Tensor) else constant(x.build, scales, "f4")
    if mode != "nearest":
        mode = "linear" if mode == "bilinear" else mode
        return resize(x, None, factors, mode=mode, coordinate_transformation_mode="asymmetric")
    for a in _in_order(_axes(x, range(x.ndim), _given(factors), None, "stretch")):
        if isinstance(a.up, Tensor):
            top, bottom = _source(x, a, "asymmetric")
            x = take(x, where(a.up < a.down, top + bottom - 1, top) // bottom, a.axis)
        else:
            x = _nearest(x, a, "asymmetric", "ceil" if a.up < a.down else "floor")
    return x
