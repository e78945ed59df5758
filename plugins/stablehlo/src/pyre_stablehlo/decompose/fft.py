"""Fourier transforms of any length in O(n log n), as a few small matrix products.

A signal here has the shape (2, length, count): the real and the imaginary parts of `count` sequences.
"""

from __future__ import annotations

import math
from collections.abc import Callable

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
    sign, axes = -1 if op.kind in ("FFT", "RFFT") else 1, range(x.ndim + 1 - len(op.lengths), x.ndim + 1)
    parts = _spectrum_of_reals(x) if op.kind == "RFFT" else tensors.stack([x.real, x.imag])
    for axis in axes[:-1] if op.kind in ("RFFT", "IRFFT") else axes:
        parts = _along(parts, axis, lambda signal: _transform(signal, sign))
    y = _reals_of_spectrum(parts, op.lengths[-1]) if op.kind == "IRFFT" else parts
    if sign > 0:
        y = y / math.prod(result.sizes[-len(op.lengths) :])
    return (y if op.kind == "IRFFT" else tensors.make_complex(y[0], y[1])).value


def _along(parts: Tensor, axis: int, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of signals along one dimension of a tensor that has the two parts first."""
    moved = parts.moveaxis(axis, 1)
    signal = function(moved.reshape([2, moved.shape[1], math.prod(moved.shape[2:])]))
    return signal.reshape([2, signal.shape[1], *moved.shape[2:]]).moveaxis(1, axis)


def _spectrum_of_reals(x: Tensor) -> Tensor:
    """An even number of reals is transformed as half as many complex numbers."""
    half, odd = divmod(x.shape[-1], 2)
    if odd:
        return _along(tensors.stack([x, x.imag]), -1, lambda signal: _transform(signal, -1)[:, : half + 1])

    def spectrum(signal: Tensor) -> Tensor:
        mixed = _transform(signal, -1)
        return _untangle(tensors.concatenate([mixed, mixed[:, :1]], 1), -1, 0.5)

    return _along(x.reshape([*x.shape[:-1], half, 2]).moveaxis(-1, 0), -1, spectrum)


def _reals_of_spectrum(parts: Tensor, length: int) -> Tensor:
    """The inverse of `_spectrum_of_reals`, times `length`."""
    half, odd = divmod(length, 2)
    if odd:  # the missing half of the spectrum mirrors the conjugates
        mirror = tensors.flip(parts[..., 1:], -1)
        whole = tensors.concatenate([parts, tensors.stack([mirror[0], -mirror[1]])], -1)
        return _along(whole, -1, lambda signal: _transform(signal, 1))[0]
    counts = np.ones((2, half + 1, 1))
    counts[1, [0, half]] = 0  # the ends of a real signal's spectrum are real
    pairs = _along(parts, -1, lambda signal: _transform(_untangle(signal * counts, 1, 1)[:, :half], 1))
    return pairs.moveaxis(0, -1).reshape([*parts.shape[1:-1], length])


def _untangle(signal: Tensor, sign: int, scale: float) -> Tensor:
    """Between the spectrum of some reals and that of their pairs, each with both its ends."""
    half = signal.shape[1] - 1
    turns = sign * 1j * _roots(sign * np.arange(half + 1), 2 * half)[:, None]
    conjugates = tensors.flip(signal, 1) * np.array([1, -1])[:, None, None]
    return _times(signal, (1 + turns) * scale) + _times(conjugates, (1 - turns) * scale)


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
