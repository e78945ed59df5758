"""Batch normalization as elementwise ops and sums. Narrow floats are computed in f32."""

from __future__ import annotations

import math

from pyre.ir import Builder, Value
from pyre_stablehlo.ops.batch_norm import BatchNorm, BatchNormGrad, BatchNormInference, BatchNormTraining
from pyre_stablehlo.tensors import Tensor, rsqrt, wrap


def _operands(op: BatchNorm, build: Builder) -> list[Tensor]:
    """The operands, with each vector along the feature dimension."""
    wide = [x.widened() for x in wrap(build, op.operands)]
    return [x if x.ndim == wide[0].ndim else _aligned(op, x) for x in wide]


def _results(op: BatchNorm, *results: Tensor) -> list[Value]:
    shapes = [results[0].shape, *[[results[0].shape[op.feature]]] * 2]
    return [x.reshape(shape).astype(type.element).value for x, shape, type in zip(results, shapes, op.result_types)]


def _aligned(op: BatchNorm, vector: Tensor) -> Tensor:
    return vector[(..., *[None] * (op.operand.type.rank - 1 - op.feature))]


def _total(op: BatchNorm, x: Tensor) -> Tensor:
    return _aligned(op, x.sum(op.other_axes))


def _count(op: BatchNorm) -> int:
    return math.prod(op.operand.type.sizes[axis] for axis in op.other_axes)


def inference(op: BatchNormInference, build: Builder) -> list[Value]:
    operand, scale, offset, mean, variance = _operands(op, build)
    return _results(op, (operand - mean) * (scale * rsqrt(variance + op.epsilon)) + offset)


def training(op: BatchNormTraining, build: Builder) -> list[Value]:
    operand, scale, offset = _operands(op, build)
    mean = _total(op, operand) / _count(op)
    centred = operand - mean
    variance = _total(op, centred * centred) / _count(op)
    return _results(op, centred * (scale * rsqrt(variance + op.epsilon)) + offset, mean, variance)


def gradients(op: BatchNormGrad, build: Builder) -> list[Value]:
    operand, scale, mean, variance, gradient = _operands(op, build)
    inverse = rsqrt(variance + op.epsilon)
    normalized = (operand - mean) * inverse
    of_scale, of_offset = _total(op, gradient * normalized), _total(op, gradient)
    residual = gradient - of_offset / _count(op) - normalized * (of_scale / _count(op))
    return _results(op, residual * (scale * inverse), of_scale, of_offset)
