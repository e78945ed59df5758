"""Rounds blocks of floats to integers, with the scales that leave the least error."""

from __future__ import annotations

import numpy as np

from pyre.ir import Array, bf16

_CHUNK = 1 << 11  # blocks that are rounded together, in the cache
# By the bits: what the number of greatest size in a block may become, before the scale is fitted.
_PEAKS = {8: (-127.6,), 4: (-8.6, -8.0, -7.5, -7.0, 7.0)}


def quantize(blocks: Array, bits: int, divisors: Array) -> tuple[Array, Array]:
    """The codes of `blocks` over `divisors`, and a scale for each stretch along the middle axis.

    `divisors` has the two first axes, and repeats along the first. A scale is a bf16, which has the range of an f32;
    the codes are chosen for it as it is rounded.
    """
    count, length, step = blocks.shape
    codes, scales = np.empty(blocks.shape, np.int8), np.empty((count, step), bf16.dtype)
    for start in range(0, count, size := max(_CHUNK // step, 1)):
        part = np.arange(start, min(start + size, count))
        x = np.moveaxis(blocks[start : start + size], 1, 0).astype(np.float32, order="C")
        x /= divisors.T[:, part % len(divisors), None]
        with np.errstate(all="ignore"):
            numbers, scale = _fit(x.reshape(length, -1), bits)
        np.moveaxis(codes[start : start + size], 1, 0)[...] = numbers.astype(np.int8).reshape(x.shape)
        scales[start : start + size] = scale.reshape(-1, step)
    return codes, scales


def _fit(x: Array, bits: int) -> tuple[Array, Array]:
    """For each column, the best of a few scales, each fitted to its codes by least squares."""
    low, high, limit = x.min(0), x.max(0), 1 << bits - 1
    peak = np.where(high > -low, high, low)
    x /= np.where(peak == 0, 1, peak)
    q, best, chosen = np.empty_like(x), np.zeros_like(peak), np.ones_like(peak)

    def round_times(factor: Array | float) -> Array:
        return np.rint(np.multiply(x, factor, out=q), out=q).clip(-limit, limit - 1, out=q)

    for tried in _PEAKS[bits]:
        round_times(tried)
        along, size = np.einsum("ij,ij->j", x, q), np.einsum("ij,ij->j", q, q)
        is_better = along * along / size > best
        best, chosen = np.where(is_better, along * along / size, best), np.where(is_better, along / size, chosen)
    scale = (chosen * peak).astype(bf16.dtype)
    if bits == 8:  # a step of a bf16 is as large as one of theirs, so the greatest number must not be cut off
        scale = np.where(abs(peak / scale) > limit + 0.5, (scale * (1 + 2.0**-7)).astype(bf16.dtype), scale)
    return round_times(np.nan_to_num(peak / scale.astype(np.float32))), scale
