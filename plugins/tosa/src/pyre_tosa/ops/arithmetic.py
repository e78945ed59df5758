"""The specification's numeric helpers, in numpy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pyre.ir import Array, Type
from pyre_std import numerics


def wide(x: Array) -> Array:
    """The same numbers as f64 or i64."""
    x = numerics.native(x)
    return x.astype(np.float64 if x.dtype.kind == "f" else np.int64, copy=False)


def limits(element: Type, *, unsigned: bool = False) -> tuple[float, float]:
    """The least and the greatest value."""
    if element.is_float:
        return -np.inf, np.inf
    if unsigned or element.is_unsigned or element.is_bool:
        return 0, (1 << element.bits) - 1
    return -(1 << element.bits - 1), (1 << element.bits - 1) - 1


def extreme(which: str, nan_mode: str) -> Callable[[Array, Array], Array]:
    """The function for "maximum" or "minimum" that treats NaN as `nan_mode` says."""
    return numerics.like(f"arith.{which[:3]}numf" if nan_mode == "IGNORE" else f"arith.{which}f")


def neutral(which: str, nan_mode: str, element: Type) -> float:
    """The value that never wins in `extreme(which, nan_mode)`."""
    return np.nan if element.is_float and nan_mode == "IGNORE" else limits(element)[which == "minimum"]


def apply_scale(value: Array, multiplier: Array, shift: Array, *, double_round: bool = False) -> Array:
    """`value * multiplier / 2**shift`, with halves rounded up, as an i32.

    Double rounding imitates TFLite, which rounds away from zero at bit 31 first.
    """
    value, shift = wide(value), wide(shift)
    half = 1 << shift - 1
    if double_round:
        half = half + np.where(shift > 31, np.where(value >= 0, 1 << 30, -(1 << 30)), 0)
    return np.asarray(value * wide(multiplier) + half >> shift).astype(np.int32)


def reciprocal_scale(count: Array) -> tuple[Array, Array]:
    """The multiplier and the shift that divide by `count`."""
    bits = np.frexp(count - 1)[1].astype(np.int64)
    return (((1 << 30) + 1) << bits) // count, 30 + bits


def centred(*factors: tuple[Array, Array]) -> list[Array]:
    """Each factor of a dot product less its zero point.

    Integers of up to 16 bits become f64 too, in which their sums of products are exact and BLAS is fast.
    """
    narrow = all(factor.itemsize <= 2 for factor, _ in factors)
    return [(wide(x) - wide(point)[0]).astype(np.float64 if narrow else wide(point).dtype) for x, point in factors]
