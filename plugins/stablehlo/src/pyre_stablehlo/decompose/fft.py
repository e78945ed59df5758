"""Fourier transforms, one dimension at a time. `pyre_std.algorithms` takes those of static length."""

from __future__ import annotations

import math

from pyre.ir import Builder, Size, Value, i64
from pyre.ir.sizes import is_symbolic, natural
from pyre_stablehlo import tensors
from pyre_stablehlo.factor.matrices import divided
from pyre_stablehlo.ops.fft import Fft
from pyre_stablehlo.tensors import Tensor, where
from pyre_std import algorithms


def fft(op: Fft, build: Builder) -> Value:
    x, result = Tensor(build, op.operand), op.infer(op.operand.type)
    if 0 in x.shape or 0 in result.sizes:
        return tensors.constant(build, 0, result.element, result.sizes).value
    sign, axes = -1 if op.kind in ("FFT", "RFFT") else 1, range(x.ndim - len(op.lengths), x.ndim)
    x = _spectrum_of_reals(x) if op.kind == "RFFT" else x
    for axis in axes[:-1] if op.kind in ("RFFT", "IRFFT") else axes:
        x = _transform(x, axis, sign)
    return (_reals_of_spectrum(x, op.lengths[-1]) if op.kind == "IRFFT" else x).value


def _transform(x: Tensor, axis: int, sign: int) -> Tensor:
    """The inverse, which has the sign 1, divides by the length."""
    if not is_symbolic(length := x.shape[axis]):
        scale = 1 / length if sign > 0 else 1
        return Tensor(x.build, algorithms.fourier_transform(x.build, x.value, axis, sign=sign, scale=scale))
    rows = x.moveaxis(axis, -1)
    y = _of_any_length(rows.reshape([math.prod(rows.shape[:-1]), length]), sign).reshape(rows.shape)
    return (divided(y, tensors.constant(x.build, length, y.real.element)) if sign > 0 else y).moveaxis(-1, axis)


def _spectrum_of_reals(x: Tensor) -> Tensor:
    *others, length = x.shape
    if not is_symbolic(length):
        return Tensor(x.build, algorithms.real_spectrum(x.build, x.value, x.ndim - 1))
    whole = _transform(tensors.make_complex(x, 0), x.ndim - 1, -1)
    return whole.box([0] * x.ndim, [*others, natural(length - 1) * (length // 2 + 1)])


def _reals_of_spectrum(x: Tensor, length: Size) -> Tensor:
    if not is_symbolic(length):
        return Tensor(x.build, algorithms.real_signal(x.build, x.value, x.ndim - 1, length, scale=1 / length))
    mirror = tensors.flip(tensors.pad(x, [(-1, length + 1 - 2 * x.shape[-1])]), -1)
    return _transform(tensors.concatenate([x, mirror.conj()], -1), x.ndim - 1, 1).real


def _of_any_length(rows: Tensor, sign: int) -> Tensor:
    """Bluestein's algorithm, with a period that the run chooses: a power of two, in room for the largest."""
    (count, length), element = rows.shape, rows.real.element
    at, last = tensors.arange(4 * length, like=rows, dtype=i64), tensors.constant(rows.build, length - 1, i64)
    period = 1 << 64 - last.emit("stablehlo.count_leading_zeros", (last * 2).maximum(0))

    def turned(halves: Tensor, whole: Tensor | int) -> Tensor:
        """exp(pi i halves / whole)"""
        halves, whole = (x.astype(element) for x in (halves % (2 * whole), last * 0 + whole))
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
    spectrum = forward(tensors.pad_to(rows * chirp, [count, 4 * length]))
    product = spectrum * forward(where(distance < length, kernel, 0)[None])
    return divided(forward(product.conj())[:, :length].conj() * chirp, period.astype(element))
