"""Fourier transforms of any length in O(n log n), as a few small matrix products.

A signal here has the shape (2, length, count): the real and the imaginary parts of `count` sequences.
"""

from __future__ import annotations

import math

import numpy as np

from pyre.ir import Array, Builder, Patterns, Value
from pyre_stablehlo import tensors
from pyre_stablehlo.ops.linear_algebra import Fft
from pyre_stablehlo.tensors import Tensor

patterns = Patterns()

_RADIX = 32  # the longest transform that one product does, by choice
_LARGEST_PRIME = 61  # up to here, one product is still cheaper than a convolution


@patterns(Fft)
def fft(op: Fft, build: Builder) -> Value:
    x, result = Tensor(build, op.operand), op.infer(op.operand.type)
    if 0 in x.shape:
        return tensors.constant(build, 0, result.element, result.sizes).value
    parts = tensors.stack([x.real, x.imag])
    *leading, last = range(parts.ndim - len(op.lengths), parts.ndim)
    if op.kind in ("FFT", "RFFT"):
        parts = _along(parts, last, -1)[..., : result.sizes[-1]]
    sign = -1 if op.kind in ("FFT", "RFFT") else 1
    for axis in leading:
        parts = _along(parts, axis, sign)
    if op.kind == "IRFFT":  # the missing half of the spectrum mirrors the conjugates
        mirror = tensors.flip(parts[..., 1 : (op.lengths[-1] + 1) // 2], -1)
        parts = tensors.concatenate([parts, tensors.stack([mirror[0], -mirror[1]])], -1)
    if sign > 0:
        parts = _along(parts, last, sign) / math.prod(result.sizes[-len(op.lengths) :])
    return (parts[0] if op.kind == "IRFFT" else tensors.make_complex(parts[0], parts[1])).value


def _along(parts: Tensor, axis: int, sign: int) -> Tensor:
    moved = parts.moveaxis(axis, 1)
    signal = moved.reshape([2, moved.shape[1], math.prod(moved.shape[2:])])
    return _transform(signal, sign).reshape(moved.shape).moveaxis(1, axis)


def _roots(powers: Array, order: int) -> Array:
    """exp(2 pi i powers / order), exact at the quarter turns."""
    powers = powers % order
    quarters = (8 * powers + order) // (2 * order)
    return np.exp(0.5j * np.pi * (4 * powers - quarters * order) / order) * np.array([1, 1j, -1, -1j])[quarters % 4]


def _times(signal: Tensor, factors: Array) -> Tensor:
    """The complex product with constants that broadcast against one part."""
    return signal * factors.real + tensors.flip(signal, 0) * np.stack([-factors.imag, factors.imag])


def _transform(signal: Tensor, sign: int) -> Tensor:
    """Stockham's algorithm: transform the leading digit of the position, which then joins the count."""
    _, length, count = signal.shape
    if length == 1:
        return signal
    radix = next((r for r in (*range(_RADIX, 1, -1), *range(_RADIX, _LARGEST_PRIME + 1)) if length % r == 0), None)
    if radix is None:
        return _by_convolution(signal, sign)
    rest, digits = length // radix, np.arange(radix)
    roots = _roots(sign * np.outer(digits, digits), radix)
    matrix = tensors.constant(
        signal.build, np.block([[roots.real, -roots.imag], [roots.imag, roots.real]]), signal.element
    )
    stage = (matrix @ signal.reshape([2 * radix, rest * count])).reshape([2, radix, rest, count])
    if rest > 1:
        stage = _times(stage, _roots(sign * np.outer(digits, np.arange(rest)), length)[..., None])
    return _transform(stage.transpose(0, 2, 1, 3).reshape([2, rest, radix * count]), sign).reshape(signal.shape)


def _by_convolution(signal: Tensor, sign: int) -> Tensor:
    """Bluestein's algorithm: as jk = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution with a chirp."""
    _, length, count = signal.shape
    padded = 1 << (2 * length - 2).bit_length()
    chirp = _roots(sign * np.arange(length) ** 2, 2 * length)[:, None]
    kernel = np.concatenate([chirp, np.zeros((padded - 2 * length + 1, 1)), chirp[:0:-1]]).conj()
    spectrum = _transform(tensors.pad(_times(signal, chirp), [2, padded, count]), -1)
    return _times(_transform(_times(spectrum, np.fft.fft(kernel, axis=0) / padded), 1)[:, :length], chirp)
