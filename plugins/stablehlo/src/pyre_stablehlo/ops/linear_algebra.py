"""Fourier transforms, Cholesky factors, triangular systems and batch normalization."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import (
    F32,
    I64,
    Array,
    Attr,
    Bool,
    Choice,
    ComplexType,
    Constraint,
    I64Array,
    Operand,
    Pure,
    Type,
    compatible_shapes,
    f32,
    f64,
    tensor,
)
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import Arithmetic, HloOp, dequantized, differ, quantized
from pyre_stablehlo.ops.constraints import FloatOrComplexTensor, FloatTensor

Matrices = Constraint(
    "a tensor of floats or complex numbers of rank 2 or more",
    lambda type: FloatOrComplexTensor.accepts(type) and type.rank >= 2,
)


def doubles(array: Array) -> Array:
    """`array` in double precision."""
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)


def cholesky(a: Array) -> tuple[Array, Array]:
    """The lower factors of `a`'s lower triangles, and the number from 1 of each first pivot that is not positive."""
    factor, failure = np.tril(doubles(a)), np.zeros(a.shape[:-2], np.int32)
    for k in range(a.shape[-1] if a.size else 0):
        column = factor[..., k:, k] - (factor[..., k:, :k] @ adjoint(factor[..., k : k + 1, :k]))[..., 0]
        pivot = column[..., :1].real
        factor[..., k:, k] = column / np.sqrt(pivot)
        factor[..., k, k] = np.sqrt(pivot[..., 0])
        failure = np.where((failure == 0) & ~(pivot[..., 0] > 0), k + 1, failure)
    return factor, failure


def solve_triangular(a: Array, b: Array, *, left: bool, lower: bool, unit: bool, transpose: str) -> Array:
    """The x of `op(a) @ x = b`, or of `x @ op(a) = b`. Only one triangle of `a` is read."""
    a, x = doubles(a.conj() if transpose == "ADJOINT" else a), doubles(b if left else b.swapaxes(-1, -2))
    if (transpose != "NO_TRANSPOSE") == left:
        a, lower = a.swapaxes(-1, -2), not lower
    order = range(a.shape[-1] if b.size else 0)
    for k in order if lower else reversed(order):
        known = slice(k) if lower else slice(k + 1, None)
        x[..., k, :] -= (a[..., k : k + 1, known] @ x[..., known, :])[..., 0, :]
        if not unit:
            x[..., k, :] /= a[..., k, k, None]
    return x if left else x.swapaxes(-1, -2)


@stablehlo.op("fft", Pure)
class Fft(HloOp):
    """The discrete Fourier transform over the last dimensions, or its inverse. A real signal keeps half a spectrum."""

    operand = Operand(FloatOrComplexTensor)
    kind = Attr(Choice("stablehlo fft_type", "FFT IFFT RFFT IRFFT"), "fft_type")
    lengths = Attr(I64Array, "fft_length")
    syntax = "$operand, type = $kind, length = $lengths attr-dict : signature"

    def verify(self) -> None:
        source, lengths = self.operand.type, self.lengths
        if not 1 <= len(lengths) <= 3 or min(lengths) < 0:  # C3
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
        signal, spectrum = self.lengths, (*leading, last and last // 2 + 1)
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


@stablehlo.op("cholesky", Pure)
class Cholesky(Arithmetic):
    """The triangular factor of each matrix, with zeros opposite. One that is not positive definite gives NaNs."""

    a = Operand(Matrices)  # C2
    lower = Attr(Bool, default=False)
    syntax = "$a {{, lower = $lower}} attr-dict : short-signature"

    def infer(self, a: Type) -> Type:
        if differ(*a.shape[-2:]):  # C3
            raise self.error(f"needs square matrices, but has {a}", self.a)
        return self.like(a)  # C1

    def evaluate(self, a: Array) -> Array:
        factor, failure = cholesky(a if self.lower else adjoint(doubles(a)))
        return np.where(failure[..., None, None] > 0, np.nan, factor if self.lower else adjoint(factor))


@stablehlo.op("triangular_solve", Pure)
class TriangularSolve(Arithmetic):
    """Solve `op(a) @ x = b` or `x @ op(a) = b`, for triangular matrices `a`."""

    a = Operand(Matrices)
    b = Operand(Matrices)
    left = Attr(Bool, "left_side")
    lower = Attr(Bool)
    unit = Attr(Bool, "unit_diagonal")
    transpose = Attr(Choice("stablehlo transpose", "NO_TRANSPOSE TRANSPOSE ADJOINT"), "transpose_a")

    def infer(self, a: Type, b: Type) -> Type:
        self.check_elements(a, b)  # C1
        if not compatible_shapes(a.with_shape(a.shape[:-2]), b.with_shape(b.shape[:-2])):  # C2, C3
            raise self.error(f"needs the same batch dimensions in {a} and {b}")
        if differ(*a.shape[-2:]):  # C3
            raise self.error(f"needs square matrices, but has {a}", self.a)
        if differ(a.shape[-1], b.shape[-2 if self.left else -1]):  # C3
            raise self.error(f"needs {a.shape[-1]} {'rows' if self.left else 'columns'} in {b}", self.b)
        return self.like(b)  # C4

    def evaluate(self, a: Array, b: Array) -> Array:
        return solve_triangular(a, b, left=self.left, lower=self.lower, unit=self.unit, transpose=self.transpose)


class BatchNorm(Arithmetic):
    """What the batch normalizations share: a tensor, and vectors with one element for each of its features.

    `evaluate` gets doubles, with each vector along the feature dimension.
    """

    operand = Operand(FloatTensor)
    scale = Operand(FloatTensor)
    epsilon = Attr(F32)
    feature = Attr(I64, "feature_index")

    def infer(self, operand: Type, *vectors: Type) -> list[Type]:
        self.check_axis("feature_index", self.feature, operand.rank)  # C1
        self.check_elements(operand, *vectors)  # C2
        features = self.common_shape(operand.with_shape([operand.shape[self.feature]]), *vectors)  # C3 to C6
        statistics = [self.like(operand, features, result) for result in range(1, self.result_count or 1)]
        return [self.like(operand), *statistics]

    def execute(self, frame: Frame, *operands: Array) -> Any:
        self.check_sizes(operands)
        arrays = [doubles(dequantized(array, value.type)) for array, value in zip(operands, self.operands)]
        rank = arrays[0].ndim
        results = self.evaluate(*(x if x.ndim == rank else np.expand_dims(x, self.other_axes) for x in arrays))
        results[1:] = [vector.ravel() for vector in results[1:]]
        results = [quantized(array, value.type) for array, value in zip(results, self.results)]
        return results[0] if self.result_count == 1 else results

    @property
    def other_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(self.operand.type.rank) if axis != self.feature)

    def total(self, array: Array) -> Array:
        return array.sum(self.other_axes, keepdims=True)

    def average(self, array: Array) -> Array:
        return self.total(array) / (array.size // max(array.shape[self.feature], 1))


@stablehlo.op("batch_norm_inference", Pure)
class BatchNormInference(BatchNorm):
    """Normalize each feature by a given mean and variance, then scale and shift it."""

    offset = Operand(FloatTensor)
    mean = Operand(FloatTensor)
    variance = Operand(FloatTensor)

    def evaluate(self, operand: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> list[Array]:
        return [(operand - mean) / np.sqrt(variance + self.epsilon) * scale + offset]


@stablehlo.op("batch_norm_training", Pure)
class BatchNormTraining(BatchNorm):
    """Normalize each feature by its own mean and variance, and return those too."""

    offset = Operand(FloatTensor)
    result_count = 3

    def evaluate(self, operand: Array, scale: Array, offset: Array) -> list[Array]:
        mean = self.average(operand)
        variance = self.average((operand - mean) ** 2)
        return [(operand - mean) / np.sqrt(variance + self.epsilon) * scale + offset, mean, variance]


@stablehlo.op("batch_norm_grad", Pure)
class BatchNormGrad(BatchNorm):
    """The gradients of `batch_norm_training` with respect to its operand, scale and offset."""

    mean = Operand(FloatTensor)
    variance = Operand(FloatTensor)
    gradient = Operand(FloatTensor)
    result_count = 3

    def infer(self, operand: Type, *others: Type) -> list[Type]:
        *vectors, gradient = others
        self.check_elements(operand, gradient)  # C2
        return super().infer(operand.with_shape(self.common_shape(operand, gradient)), *vectors)  # C3

    def evaluate(self, operand: Array, scale: Array, mean: Array, variance: Array, gradient: Array) -> list[Array]:
        deviation = np.sqrt(variance + self.epsilon)
        normalized = (operand - mean) / deviation
        residual = gradient - self.average(gradient) - normalized * self.average(gradient * normalized)
        return [scale / deviation * residual, self.total(gradient * normalized), self.total(gradient)]
