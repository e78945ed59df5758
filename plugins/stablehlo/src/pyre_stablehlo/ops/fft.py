"""Fourier transforms."""

from __future__ import annotations

import numpy as np

from pyre.ir import Array, Attr, Choice, ComplexType, Operand, Pure, SizeArray, Type, f32, f64, tensor
from pyre.ir.sizes import fits, natural
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import HloOp, differ
from pyre_stablehlo.ops.constraints import FloatOrComplexTensor
from pyre_stablehlo.ops.linear_algebra import doubles


@stablehlo.op("fft", Pure)
class Fft(HloOp):
    """The discrete Fourier transform over the last dimensions, or its inverse. A real signal keeps half a spectrum."""

    operand = Operand(FloatOrComplexTensor)
    kind = Attr(Choice("stablehlo fft_type", "FFT IFFT RFFT IRFFT"), "fft_type")
    lengths = Attr(SizeArray, "fft_length")
    syntax = "$operand, type = $kind, length = $lengths attr-dict : signature"

    def verify(self) -> None:
        source, lengths = self.operand.type, self.lengths
        if not 1 <= len(lengths) <= 3 or not all(fits(0, length) for length in lengths):  # C3
            raise self.error(f"needs 1 to 3 lengths, none negative, but has {list(lengths)}")
        if len(lengths) > source.rank:  # C1
            raise self.error(f"transforms {len(lengths)} dimensions of {source}")
        taken = (f32, f64) if self.kind == "RFFT" else (ComplexType(f32), ComplexType(f64))
        if source.element not in taken:  # C2
            raise self.error(f"of type {self.kind} takes {taken[0]} or {taken[1]}, not {source.element}")

    def infer(self, operand: Type) -> Type:
        if self.kind in ("FFT", "IFFT"):
            return operand
        *leading, last = self.lengths
        signal, spectrum = self.lengths, (*leading, natural(last - 1) * (last // 2 + 1))
        given, made = (signal, spectrum) if self.kind == "RFFT" else (spectrum, signal)
        if any(map(differ, operand.shape[-len(given) :], given)):  # C4, C5
            raise self.error(f"of length {list(signal)} needs last dimensions of {list(given)}, but has {operand}")
        element = operand.element
        element = element.part if isinstance(element, ComplexType) else ComplexType(element)
        return tensor(operand.shape[: -len(made)] + made, element)

    def evaluate(self, operand: Array) -> Array:
        made = self.infer(self.operand.type.with_shape(operand.shape))
        if operand.size == 0:
            return np.zeros(made.sizes)
        axes = range(-len(self.lengths), 0)
        if self.kind == "IRFFT":
            return np.fft.irfftn(doubles(operand), self.lengths, axes)
        transform = {"FFT": np.fft.fftn, "IFFT": np.fft.ifftn, "RFFT": np.fft.rfftn}[self.kind]
        return transform(doubles(operand), axes=axes)
