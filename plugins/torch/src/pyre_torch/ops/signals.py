"""Fourier transforms, which take one dimension at a time, and the windows for them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from pyre.ir import Size
from pyre_stablehlo.tensors import Tensor, arange, constant, make_complex, pad, where
from pyre_torch.rules import Node, rule, rules


def _transformed(x: Tensor, kind: str, dims: Sequence[int], length: Size | None = None) -> Tensor:
    for dim in dims:
        x = x.moveaxis(dim, -1)
        x = x.emit("stablehlo.fft", x, kind=kind, lengths=[length or x.shape[-1]]).moveaxis(-1, dim)
    return x


def _normalized(y: Tensor, lengths: Sequence[Size], normalization: int, *, is_inverse: bool = False) -> Tensor:
    """PyTorch divides by nothing, by the root of the count, or by the count. StableHLO's inverse does the last."""
    if not (power := is_inverse - normalization / 2):
        return y
    return y * (constant(y.build, math.prod(lengths), "f8") ** power).astype(y.real.element).astype(y.element)


@rule("_fft_c2c")
def complex_to_complex(x: Tensor, dims: Sequence[int], normalization: int, forward: bool) -> Tensor:
    y = _transformed(x, "FFT" if forward else "IFFT", dims)
    return _normalized(y, [x.shape[dim] for dim in dims], normalization, is_inverse=not forward)


@rule("_fft_r2c")
def real_to_complex(x: Tensor, dims: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    if not onesided:
        return complex_to_complex(make_complex(x.widened(), 0), dims, normalization, True)
    y = _transformed(_transformed(x.widened(), "RFFT", dims[-1:]), "FFT", dims[:-1])
    return _normalized(y, [x.shape[dim] for dim in dims], normalization)


@rule("_fft_c2r")
def complex_to_real(x: Tensor, dims: Sequence[int], normalization: int, length: Size) -> Tensor:
    last = dims[-1]
    halves = pad(x, [(0, length // 2 + 1 - x.shape[last]), *[(0, 0)] * (x.ndim - 1 - last % x.ndim)])
    y = _transformed(_transformed(halves, "IFFT", dims[:-1]), "IRFFT", [last], length)
    return _normalized(y, [y.shape[dim] for dim in dims], normalization, is_inverse=True)


def _frequencies(count: Size, spacing: float, *, dtype: Any, node: Node) -> Tensor:
    return arange(node.shape[0], like=node.build, dtype="f8") / count / spacing


@rule("fft_fftfreq")
def signed_frequencies(count: Size, spacing: float, *, dtype: Any, node: Node) -> Tensor:
    rising = _frequencies(count, spacing, dtype=dtype, node=node)
    return where(2 * arange(count, like=rising) < count, rising, rising - 1 / spacing)


def _window(shape: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`shape` gets positions from -1 to 1."""

    def window(count: Size, periodic: bool = True, *parameters: float, dtype: Any, node: Node) -> Tensor:
        at = arange(count, like=node.build, dtype="f8") * 2 / (count - (not periodic)) - 1
        return where(node.tensor(count, "i8") == 1, 1, shape(at, *parameters))

    return window


rules(
    {
        "fft_rfftfreq": _frequencies,
        "bartlett_window.*": _window(lambda at: 1 - abs(at)),
        "hamming_window.*": _window(lambda at, a=0.54, b=0.46: a + b * (math.pi * at).cos()),
        "blackman_window.*": _window(lambda at: 0.42 + 0.5 * (math.pi * at).cos() + 0.08 * (2 * math.pi * at).cos()),
    }
)
