"""`stablehlo-to-linalg` keeps dynamic sizes, and writes them as MLIR does."""

import re

import numpy as np

from common import transformed
from std.any_shape import assert_lowered_agrees

TEXT = re.sub(
    r"\bT\b",
    "tensor<?x?xf32>",
    """
    func.func @main(%x: T, %y: tensor<?x4xf32>) -> (T, tensor<*xf32>) {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %product = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (T, tensor<?x4xf32>) -> T
      %joined = stablehlo.concatenate %product, %x, dim = 1 : (T, T) -> T
      %flipped = call @flip(%joined) : (T) -> T
      %padded = stablehlo.pad %flipped, %zero, low = [1, -1], high = [0, 2], interior = [1, 0] : (T, tensor<f32>) -> T
      %sums = stablehlo.reduce(%padded init: %zero) applies stablehlo.add across dimensions = [0]
        : (T, tensor<f32>) -> tensor<?xf32>
      %any = tensor.cast %sums : tensor<?xf32> to tensor<*xf32>
      return %padded, %any : T, tensor<*xf32>
    }
    func.func private @flip(%x: T) -> T {
      %r = stablehlo.reverse %x, dims = [0, 1] : T
      return %r : T
    }""",
)


def test_the_results_and_the_signature_stay(mlir_opt):
    lowered = str(transformed(TEXT, "stablehlo-to-linalg"))
    assert "stablehlo." not in re.sub(r'".*"', "", mlir_opt(lowered))
    rng = np.random.default_rng(0)
    shapes = [((m, k), (depth, 4)) for m in (0, 1, 7) for k in (0, 1, 5) for depth in (k, 2)]
    assert_lowered_agrees(TEXT, lowered, *([rng.random(shape, np.float32) for shape in pair] for pair in shapes))
