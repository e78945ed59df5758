"""Fourier transforms. A signal's last axis holds a real number, or the two parts of a complex one."""

from __future__ import annotations

import numpy as np

from pyre import Error
from pyre.ir import Size
from pyre.ir.sizes import at_most, is_symbolic, largest
from pyre_onnx.operands import known
from pyre_onnx.protos import dtype_of
from pyre_onnx.rules import Node, rule
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    as_size,
    axis_of,
    constant,
    make_complex,
    pad,
    require,
    stack,
    take,
    where,
)

_SHORT_FRAME = 64


def _numbers(x: Tensor) -> Tensor:
    if x.ndim < 2 or at_most(3, x.shape[-1]) or x.shape[-1] == 0:
        raise Error(f"a signal needs a last axis of the size 1 or 2 after its others, which {x.type} lacks")
    wide = x.widened()
    if x.shape[-1] == 1:
        return wide[..., 0]
    parts = pad(wide, [(0, 2 - x.shape[-1])])
    return make_complex(parts[..., 0], parts[..., 1])


def _parts(y: Tensor, like: Tensor) -> Tensor:
    return (stack([y.real, y.imag], -1) if y.type.is_complex else y[..., None]).astype(like.element)


def _transformed(x: Tensor, length: Size, inverse: int, onesided: int) -> Tensor:
    """Along the last axis, which is first cut or padded to what the length needs."""
    half = length // 2 + 1
    x = pad(x, [(0, (half if inverse and onesided else length) - x.shape[-1])])
    if onesided and not inverse and not x.type.is_complex:
        return x.emit("stablehlo.fft", x, kind="RFFT", lengths=[length])
    x = x if x.type.is_complex else make_complex(x, 0)
    y = x.emit("stablehlo.fft", x, kind="FFT" if not inverse else "IRFFT" if onesided else "IFFT", lengths=[length])
    return y[..., :half] if onesided and not inverse else y


@rule("DFT")
def dft(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | int | None = None,
    *,
    node: Node,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    named = known(axis, "axis")[0] if isinstance(axis, Tensor) else axis
    at = axis_of((-2 if node.version >= 20 else 1) if named is None else named, x.ndim)
    signal = _numbers(x).moveaxis(at, -1)
    whole = largest(2 * (x.shape[at] - 1), 0) if inverse and onesided else x.shape[at]
    length = whole if dft_length is None else as_size(dft_length)
    return _parts(_transformed(signal, length, inverse, onesided).moveaxis(-1, at), x)


@rule("STFT")
def stft(
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = x.widened() if x.ndim == 2 else _numbers(x)  # exporters leave out the last axis of a real signal
    require(frame_step > 0, "frame_step must be positive")
    step, samples = largest(as_size(frame_step), 1), signal.shape[-1]
    length = as_size(frame_length) if frame_length is not None else samples if window is None else window.size
    starts = arange(largest((samples - length) // step + 1, 0), like=x) * step
    frames = take(signal, starts[:, None] + arange(length, like=x), -1)
    weights = None if window is None else window.widened().astype(frames.element).reshape([length])
    if not is_symbolic(length) and 0 < length <= _SHORT_FRAME and not frames.type.is_complex:
        return _short_spectra(frames, weights, length // 2 + 1 if onesided else length).astype(x.element)
    return _parts(_transformed(frames if weights is None else frames * weights, length, 0, onesided), x)


def _short_spectra(frames: Tensor, weights: Tensor | None, bins: int) -> Tensor:
    """One product, with the window in its matrix.

    Vocoders take `atan(imag / real)` of steady frames too, where an FFT's butterflies would cancel to 0 / 0.
    """
    *others, length = frames.shape
    roots = np.exp(-2j * np.pi / length * np.outer(range(length), range(bins)))
    matrix = constant(frames.build, roots.view(np.float64), frames.element)
    return (frames @ (matrix if weights is None else matrix * weights[:, None])).reshape([*others, bins, 2])


@rule("MelWeightMatrix")
def mel_weight_matrix(
    num_mel_bins: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge_hertz: Tensor,
    upper_edge_hertz: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    count, length = as_size(num_mel_bins), as_size(dft_length)
    low, high = ((hertz.astype("f8").reshape([]) / 700).log1p() for hertz in (lower_edge_hertz, upper_edge_hertz))
    hertz = 700 * (arange(count + 2, like=low, dtype="f8") * ((high - low) / (count + 2)) + low).expm1()
    edges = (hertz * (length + 1) / sample_rate.astype("f8").reshape([])).floor()
    left, center, right = (edges.box([start], [count]) for start in range(3))
    at = arange(length // 2 + 1, like=low, dtype="f8")[:, None]
    slope = where(at < center, (at - left) / (center - left), (right - at) / (right - center))
    return where(at == center, 1, slope.maximum(0)).astype(dtype_of(output_datatype))
