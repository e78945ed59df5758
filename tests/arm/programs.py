"""Products and convolutions for the tests of the Arm target."""

import ml_dtypes
import numpy as np

from common import tensor

DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "ui8": np.uint8}


def numbers(shape, element):
    """Whole ones, which sum alike in any order. Some f32 fit no bf16, so that a weight stays wide."""
    dtype, rng = DTYPES[element], np.random.default_rng(sum(shape))
    reach = 299 if element == "f32" else 9
    least, most = (np.iinfo(dtype).min, np.iinfo(dtype).max) if "i" in element else (-reach, reach)
    return rng.integers(least, most, shape, endpoint=True).astype(dtype)


def _function(shapes, elements, constant, line):
    lhs, rhs = elements
    a, b, c = map(tensor, shapes, (lhs, rhs, "i32" if "i" in lhs else "f32"))
    weights = f'%b = stablehlo.constant dense<"0x{numbers(shapes[1], rhs).tobytes().hex()}"> : {b}'
    return f"""func.func @main(%a: {a}{"" if constant else f", %b: {b}"}) -> {c} {{
      {weights * constant}
      %c = {line} : ({a}, {b}) -> {c}
      return %c : {c} }}"""


def product(rows, depth, columns, lhs="f32", rhs=None, *, constant=True):
    shapes = [rows, depth], [depth, columns], [rows, columns]
    return _function(shapes, (lhs, rhs or lhs), constant, "stablehlo.dot %a, %b")


def convolution(size, channels, element="f32", *, channels_first=False):
    """With 3x3 filters, and as many as there are channels."""
    image, filters, layout = [1, size, size, channels], [3, 3, channels, channels], ("b, 0, 1, f", "0, 1, i, o")
    if channels_first:
        image, filters, layout = [1, channels, size, size], filters[::-1], ("b, f, 0, 1", "o, i, 0, 1")
    line = f"""stablehlo.convolution(%a, %b) dim_numbers = [{layout[0]}]x[{layout[1]}]->[{layout[0]}],
      window = {{pad = [[1, 1], [1, 1]]}} {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}}"""
    return _function((image, filters, image), (element, element), True, line)


def elementwise(op, count, source, result=None):
    x, y = tensor([count], source), tensor([count], result or source)
    return f"func.func @main(%x: {x}) -> {y} {{ %y = stablehlo.{op} %x : ({x}) -> {y} return %y : {y} }}"
