"""Products of matrices."""

from __future__ import annotations

from pyre import Error
from pyre.ir import Type, f32, i16, i32
from pyre_tflite.ops.windows import factors, finished, sums
from pyre_tflite.quantized import WIDE, accumulator, real
from pyre_tflite.rules import Node, rule
from pyre_tflite.tensors import Tensor, aligned


def dense(x: Tensor, weights: Tensor, bias: Tensor | None, total: Type) -> Tensor:
    """The sums for each row of `x` and each row of the weights. TOSA has them as a convolution of single pixels."""
    outputs, inputs = weights.ranked(2)
    weights, bias, points = factors(x, weights, bias)
    pixels, filters = x.reshape(-1, 1, 1, inputs), weights.reshape(outputs, 1, 1, inputs)
    fields = {"pad": [0] * 4, "stride": [1, 1], "dilation": [1, 1]}
    return sums("conv2d", pixels, filters, bias, total, points, **fields).reshape(-1, outputs)


@rule("FULLY_CONNECTED")
def fully_connected(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    if node["weights_format"]:
        raise Error("shuffled weights are not supported")
    total = finished(node, dense(x, weights, bias, accumulator(x, bias)), x, weights)
    return total.reshape(*x.shape[:-1], -1) if node["keep_num_dims"] else total


@rule("BATCH_MATMUL")
def batch_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    is_float = a.element.is_float
    left, right = (
        y.swapaxes(-1, -2) if node[key] else y for y, key in ((a, "adj_x"), (real(b) if is_float else b, "adj_y"))
    )
    if min(left.ndim, right.ndim) < 2:
        raise Error("it needs matrices")
    left, right = aligned(left, right)
    batch = [m if n == 1 else n for n, m in zip(left.shape[:-2], right.shape[:-2])]
    rows, columns = left.shape[-2], right.shape[-1]
    if all(size == 1 for size in right.shape[:-2]):  # all rows then meet one matrix
        left, right = left.reshape(1, -1, left.shape[-1]), right.reshape(1, -1, columns)
    else:
        left, right = (y.broadcast_to([*batch, *y.shape[-2:]]).reshape(-1, *y.shape[-2:]) for y in (left, right))
    points = (node.emitter.single(0 if is_float else y.zero_point, a.element) for y in (a, b))
    total = left.apply("matmul", right, *points, element=f32 if is_float else WIDE if a.element is i16 else i32)
    return finished(node, total, a, b).reshape(*batch, rows, columns)
