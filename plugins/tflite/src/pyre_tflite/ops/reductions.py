"""Reductions and running sums."""

from __future__ import annotations

import math

import numpy as np

from pyre.ir import i8, i32
from pyre_tflite import fixed_point
from pyre_tflite.quantized import Multiplier, activated, centred, quantize, real, rescale, through_floats
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor

KINDS = {"REDUCE_ALL": "all", "REDUCE_ANY": "any", "REDUCE_MAX": "max", "REDUCE_MIN": "min"}


def _axes(x: Tensor, axes: Tensor) -> list[int]:
    return sorted({x.axis(axis) for axis in axes.integers("axes")}) if x.ndim else []


def _kept(node: Node, x: Tensor, axes: list[int]) -> Tensor:
    return x if node["keep_dims"] else x.squeeze(axes)


@rule(*KINDS)
def reduce(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    return _kept(node, x.reduce(KINDS[node.operator.kind], along := _axes(x, axes)), along)


@rule("REDUCE_PROD")
def product(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    total = real(x).reduce("product", along := _axes(x, axes))
    return _kept(node, quantize(total, node.out) if node.out.quantization else total, along)


@rule("MEAN", "SUM")
def mean(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    along = _axes(x, axes)
    count = int(math.prod(x.shape[axis] for axis in along)) if node.operator.kind == "MEAN" else 1
    if not x.quantization:
        total = x.reduce("sum", along)
        return _kept(node, total / count if count > 1 else total, along)
    total = centred(x).reduce("sum", along)
    mantissa, exponent = Multiplier.of(x.scale / node.out.scale).pair
    shift = min(count.bit_length() - 1, 31 + exponent)  # the division goes into the multiplier, and rounds down
    multiplier = Multiplier(np.array([(mantissa << shift) // count]), np.array([exponent - shift]))
    return _kept(node, rescale(total, multiplier, node.out), along)


@rule("ARG_MAX", "ARG_MIN")
def arg_extreme(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    if node.operator.kind == "ARG_MIN":
        x = -x if x.element.is_float else ~x
    along = x.axis(*axis.integers("axis", 1))
    return x.apply("argmax", axis=along, nan_mode="IGNORE", element=i32).astype(node.out.element)


@rule("L2_NORMALIZATION")
def normalize(node: Node, x: Tensor) -> Tensor:
    def floats(x: Tensor) -> Tensor:
        return x / (x * x).reduce("sum", [-1]).apply("math.sqrt").maximum(1e-6)

    if x.element is not i8:
        return activated(node, through_floats(node, floats, x))
    x = centred(x)
    mantissa, exponent = fixed_point.inverse_root((x * x).reduce("sum", [-1]))
    return fixed_point.scaled(x, mantissa, exponent + 7).clip(-128, 127).astype(i8)


@rule("CUMSUM")
def cumulative_sum(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    """Each round doubles the number of elements in a sum."""
    along = x.axis(*axis.integers("axis", 1))
    size, bits = int(x.shape[along]), 20 if x.element is i8 else 15

    def later(y: Tensor, steps: int) -> Tensor:
        before = 0 if node["reverse"] else steps
        return y.pad_axis(along, before, steps - before).part(along, steps - before, size)

    total = centred(x) << bits - 1 if x.quantization else x
    total = later(total, 1) if node["exclusive"] else total
    for power in range((size - 1).bit_length()):
        total += later(total, 1 << power)
    if not x.quantization:
        return total
    # TFLite Micro starts a sum at the zero point's opposite, and not at 0.
    total -= x.zero_point << bits - 1
    return rescale(total, 2 * x.scale / (2**bits * node.out.scale), node.out)
