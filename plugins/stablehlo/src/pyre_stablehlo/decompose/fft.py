"""Fourier transforms of any length in O(n log n), as a few small matrix products.

A signal here has the shape (2, outer, length, inner): the real and the imaginary parts of sequences of that length.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pyre.ir import Array, Builder, Patterns, Value, i64
from pyre.ir.sizes import is_symbolic, natural
from pyre_stablehlo import tensors
from pyre_stablehlo.ops.dot import DotDimensions
from pyre_stablehlo.ops.fft import Fft
from pyre_stablehlo.tensors import Tensor, where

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
    before, after = parts.shape[1:axis], parts.shape[axis + 1 :]
    signal = function(parts.reshape([2, math.prod(before), parts.shape[axis], math.prod(after)]))
    return signal.reshape([2, *before, signal.shape[2], *after])


def _first(signal: Tensor, count: int) -> Tensor:
    return signal.box([0] * 4, [*signal.shape[:2], count, signal.shape[3]])


def _spectrum_of_reals(x: Tensor) -> Tensor:
    """An even number of reals is transformed as half as many complex numbers."""
    half, odd = divmod(x.shape[-1], 2)
    if odd or is_symbolic(half):
        kept = natural(x.shape[-1] - 1) * (half + 1)
        return _along(tensors.stack([x, x.imag]), x.ndim, lambda signal: _first(_transform(signal, -1), kept))

    def spectrum(signal: Tensor) -> Tensor:
        mixed = _transform(signal, -1)
        return _untangle(tensors.concatenate([mixed, mixed[:, :, :1]], 2), -1, 0.5)

    return _along(x.reshape([*x.shape[:-1], half, 2]).moveaxis(-1, 0), x.ndim, spectrum)


def _reals_of_spectrum(parts: Tensor, length: int) -> Tensor:
    """The inverse of `_spectrum_of_reals`, times `length`."""
    (half, odd), last = divmod(length, 2), parts.ndim - 1
    if odd or is_symbolic(half):  # the missing half of the spectrum mirrors the conjugates
        mirror = tensors.flip(tensors.pad(parts, [(-1, length + 1 - 2 * parts.shape[-1])]), -1)
        whole = tensors.concatenate([parts, tensors.stack([mirror[0], -mirror[1]])], -1)
        return _along(whole, last, lambda signal: _transform(signal, 1))[0]
    counts = np.ones((2, 1, half + 1, 1))
    counts[1, 0, [0, half]] = 0  # the ends of a real signal's spectrum are real
    pairs = _along(parts, last, lambda signal: _transform(_untangle(signal * counts, 1, 1)[:, :, :half], 1))
    return pairs.moveaxis(0, -1).reshape([*parts.shape[1:-1], length])


def _untangle(signal: Tensor, sign: int, scale: float) -> Tensor:
    """Between the spectrum of some reals and that of their pairs, each with both its ends."""
    half = signal.shape[2] - 1
    turns = sign * 1j * _roots(sign * np.arange(half + 1), 2 * half)[:, None]
    mirrored = (1 - turns) * scale  # the factors of the conjugates, from the other end
    crossed = tensors.flip(signal, 2) * np.stack([mirrored.real, -mirrored.real])[:, None]
    return _times(signal, (1 + turns) * scale) + crossed + tensors.flip(signal, 0, 2) * mirrored.imag


def _roots(powers: Array, order: int) -> Array:
    """exp(2 pi i powers / order), exact at the quarter turns."""
    powers = powers % order
    quarters = (8 * powers + order) // (2 * order)
    return np.exp(0.5j * np.pi * (4 * powers - quarters * order) / order) * np.array([1, 1j, -1, -1j])[quarters % 4]


def _times(signal: Tensor, factors: Array) -> Tensor:
    """The complex product with constants for the dimensions after the outer one."""
    return signal * factors.real + tensors.flip(signal, 0) * np.stack([-factors.imag, factors.imag])[:, None]


def _transform(signal: Tensor, sign: int) -> Tensor:
    """Stockham's algorithm: transform the leading digit of the position, which then joins the inner dimension."""
    _, outer, length, inner = signal.shape
    if length == 1:
        return signal
    if is_symbolic(length):
        return _of_any_length(signal, sign)
    radix = next((r for r in (*range(_RADIX, 1, -1), *range(_RADIX, _LARGEST_PRIME + 1)) if length % r == 0), None)
    if radix is None:
        return _by_convolution(signal, sign)
    rest, digits = length // radix, np.arange(radix)
    roots = _roots(sign * np.outer(digits, digits), radix)
    parts = np.array([[roots.real, roots.imag], [-roots.imag, roots.real]])
    matrix = tensors.constant(signal.build, parts.transpose(0, 2, 1, 3), signal.element)
    split = signal.reshape([2, outer, radix, rest, inner])
    # The order of the operands keeps a long dimension last in memory, for the vectors to run along.
    if inner == 1:
        stage = tensors.dot(split, matrix, DotDimensions((), (), (0, 2), (0, 1))).transpose(3, 0, 1, 4, 2)
    else:
        stage = tensors.dot(matrix, split, DotDimensions((), (), (0, 1), (0, 2))).transpose(0, 2, 3, 1, 4)
    if rest > 1:
        stage = _times(stage, _roots(sign * np.outer(np.arange(rest), digits), length)[..., None])
    return _transform(stage.reshape([2, outer, rest, radix * inner]), sign).reshape(signal.shape)


def _by_convolution(signal: Tensor, sign: int) -> Tensor:
    """Bluestein's algorithm: as jk = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution with a chirp."""
    _, outer, length, inner = signal.shape
    padded = 1 << (2 * length - 2).bit_length()
    chirp = _roots(sign * np.arange(length) ** 2, 2 * length)[:, None]
    kernel = np.concatenate([chirp, np.zeros((padded - 2 * length + 1, 1)), chirp[:0:-1]]).conj()
    spectrum = _transform(tensors.pad_to(_times(signal, chirp), [2, outer, padded, inner]), -1)
    return _times(_transform(_times(spectrum, np.fft.fft(kernel, axis=0) / padded), 1)[:, :, :length], chirp)


def _of_any_length(signal: Tensor, sign: int) -> Tensor:
    """Bluestein's algorithm too, with a period that the run chooses: a power of two, in room for the largest."""
    _, outer, length, inner = signal.shape
    at, last = tensors.arange(4 * length, like=signal, dtype=i64), tensors.constant(signal.build, length - 1, i64)
    period = 1 << 64 - last.emit("stablehlo.count_leading_zeros", (last * 2).maximum(0))
    rows = tensors.make_complex(signal[0], signal[1]).transposed.reshape([outer * inner, length])

    def turned(halves: Tensor, whole: Tensor | int) -> Tensor:
        """exp(pi i halves / whole)"""
        halves, whole = (x.astype(signal.element) for x in (halves % (2 * whole), last * 0 + whole))
        return tensors.make_complex((angle := halves / whole * math.pi).cos(), angle.sin())

    def forward(x: Tensor) -> Tensor:
        def stage(span: Tensor, x: Tensor) -> list[Tensor]:
            source = (at >> 1) & -span | at & span - 1
            return [
                span * 2,
                tensors.take(x, source, 1) + tensors.take(x, source + (period >> 1), 1) * turned(-at, span),
            ]

        return tensors.while_loop(lambda span, _: span < period, stage, tensors.full_like(last, 1), x)[1]

    distance = at.minimum(period - at)
    chirp, kernel = turned(at * at * sign, length)[:length], turned(distance * distance * -sign, length)
    spectrum = forward(tensors.pad_to(rows * chirp, [outer * inner, 4 * length]))
    product = spectrum * forward(where(distance < length, kernel, 0)[None])
    result = (forward(product.conj())[:, :length].conj() * chirp).reshape([outer, inner, length]).transposed
    return tensors.stack([result.real, result.imag]) / period.astype(signal.element)
