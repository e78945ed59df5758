import numpy as np
import pytest

import pyre
from stablehlo.compound import every_way, one_op, run


def quantized(shape, parameters):
    return f"tensor<{shape}x!quant.uniform<{parameters}>>"


@every_way
@pytest.mark.parametrize(
    ("parameters", "want"),
    [
        ("i8:f32, 0.5:3", [4, 4, -128, 127, 0]),  # ties go to even after the zero point is added
        ("u8<1:200>:f32, 0.5:3", [4, 4, 1, 200, 1]),
        ("i4:f32, 0.25", [1, 3, -8, 7, 0]),
        ("i32:f32, 0.25", [1, 3, -4000, 2**31 - 1, 0]),
        ("i8:f32:0, {0.25,0.75:-1,100.0,1.0,1.0}", [1, 0, -10, 127, 0]),
    ],
)
def test_quantizing_rounds_and_clamps(way, parameters, want):
    source = one_op("stablehlo.uniform_quantize", ["tensor<5xf32>"], [quantized(5, parameters)])
    assert run(way, source, np.array([0.25, 0.75, -1000, np.inf, np.nan], np.float32))[0].tolist() == want


@every_way
def test_ops_compute_on_the_numbers_that_are_stood_for(way):
    x, w, y = (
        quantized("2x2", "u8:f32, 0.5:200"),
        quantized("2x2", "u8:f32:1, {1.0,0.25}"),
        quantized("2x2", "i32:f32, 0.125"),
    )
    source = f"""
    func.func @main(%x: {x}) -> ({y}, tensor<2x2xf32>) {{
      %w = "stablehlo.constant"() {{value = dense<[[1, 2], [3, 4]]> : tensor<2x2xui8>}} : () -> {w}
      %t = stablehlo.transpose %x, dims = [1, 0] : ({x}) -> {x}
      %y = stablehlo.dot_general %t, %w, contracting_dims = [1] x [0] : ({x}, {w}) -> {y}
      %f = stablehlo.uniform_dequantize %y : ({y}) -> tensor<2x2xf32>
      return %y, %f : {y}, tensor<2x2xf32>
    }}"""
    stored = np.array([[0, 255], [200, 201]], np.uint8)
    want = (stored.T - 200.0) * 0.5 @ [[1, 0.5], [3, 1]]
    np.testing.assert_array_equal(run(way, source, stored), [want * 8, want])


@every_way
def test_a_reducer_may_be_wider_than_its_input(way):
    narrow, wide = "!quant.uniform<i8:f32, 2.0:1>", "tensor<!quant.uniform<i32:f32, 0.5>>"
    source = f"""
    func.func @main(%x: tensor<3x{narrow}>, %init: tensor<{narrow}>) -> {wide} {{
      %0 = "stablehlo.reduce"(%x, %init) ({{
      ^bb0(%a: {wide}, %b: {wide}):
        %sum = stablehlo.add %a, %b : {wide}
        stablehlo.return %sum : {wide}
      }}) {{dimensions = array<i64: 0>}} : (tensor<3x{narrow}>, tensor<{narrow}>) -> {wide}
      return %0 : {wide}
    }}"""
    assert run(way, source, np.array([101, 101, 51], np.int8), np.int8(1))[0] == 1000


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("i64:f32, 1.0", "not as i64"),
        ("i8:i32, 1.0", "stands for floats"),
        ("i8:f32, 0.0", "not a positive, finite f32"),
        ("i8:f16, 1.0e10", "not a positive, finite f16"),
        ("i8:f32, 1.0:128", "zero point 128 is outside"),
        ("i8<5:5>:f32, 1.0:5", "not a range"),
        ("i8:f32:0, {}", "a scale or more"),
        ("i8:f32:0, {1.0,1.0,1.0}", "dimension 0 with 3 scales"),
        ("i8:f32:1, {1.0,1.0}", "dimension 1 with 2 scales"),
        ("i8:f64, 1.0", "stands for f32"),
    ],
)
def test_diagnostics(parameters, message):
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(one_op("stablehlo.uniform_quantize", ["tensor<2xf32>"], [quantized(2, parameters)]))
