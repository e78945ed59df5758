"""Batch normalization."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import F32, I64, Array, Attr, Operand, Pure, Type
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.base import Arithmetic, dequantized, quantized
from pyre_stablehlo.ops.constraints import FloatTensor
from pyre_stablehlo.ops.linear_algebra import doubles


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
