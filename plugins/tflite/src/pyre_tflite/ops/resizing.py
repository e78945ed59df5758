"""Resizing images. Which pixels each row and each column reads is worked out while compiling."""

from __future__ import annotations

import numpy as np

from pyre import Error
from pyre.ir import Array, i8, i32, i64
from pyre_tflite import fixed_point
from pyre_tflite.quantized import rounded
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor

_LARGEST, _UNIT = 1 << 16, 1 << 10  # pixels along an axis; the parts of one in which integers are weighed


def _axes(node: Node, x: Tensor, size: Tensor) -> list[tuple[int, int, int, int]]:
    """For the height and the width: the axis, its new size, and the two lengths whose ratio is the step."""
    found = []
    for axis, old, new in zip((1, 2), x.ranked(4)[1:], size.integers("size", 2)):
        if not 0 < new <= _LARGEST:
            raise Error(f"it cannot resize to {new} pixels")
        corner = bool(node["align_corners"]) and new > 1
        found.append((axis, new, int(old) - corner, new - corner))
    return found


@rule("RESIZE_NEAREST_NEIGHBOR")
def nearest(node: Node, x: Tensor, size: Tensor) -> Tensor:
    for axis, count, old, new in _axes(node, x, size):
        places = (np.arange(count, dtype="f4") + 0.5 * bool(node["half_pixel_centers"])) * np.float32(old / new)
        x = x.take(np.minimum(rounded(places) if node["align_corners"] else np.floor(places), x.shape[axis] - 1), axis)
    return x


@rule("RESIZE_BILINEAR")
def bilinear(node: Node, x: Tensor, size: Tensor) -> Tensor:
    element, is_centred = x.element, bool(node["half_pixel_centers"])
    unit, axes = 1 if element.is_float else _UNIT, _axes(node, x, size)
    x = x if element.is_float else x.astype(i32 if element is i8 else i64)
    places: Array
    for axis, count, old, new in axes:
        if element.is_float:
            places = (np.arange(count, dtype="f4") + 0.5 * is_centred) * np.float32(old / new) - 0.5 * is_centred
        else:
            step = (unit * old + new // 2) // new
            places = np.arange(count) * step + is_centred * (step // 2 - unit // 2)
        low, high = (np.clip(at, 0, x.shape[axis] - 1) for at in (places // unit, -(-places // unit)))
        share = (places - low * unit).reshape(-1, *[1] * (3 - axis))
        x = x.take(low, axis) * (unit - share) + x.take(high, axis) * share
    return x if element.is_float else fixed_point.halved(x, 20).astype(element)
