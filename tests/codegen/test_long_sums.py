"""Equal terms are the worst case for a float sum: their rounding errors all have one sign."""

import numpy as np
import pytest

import pyre
from common import tensor

TARGETS = [
    pytest.param("host", {}, id="host"),
    pytest.param("x86", {"schedule": "sse2"}, id="sse2"),
    pytest.param("spirv", {}, id="spirv"),
    pytest.param("riscv32", {}, id="soft floats"),
    pytest.param("riscv32", {"features": "+f", "abi": "ilp32f"}, id="hard floats"),
]


def total(shape, axes, element="f32"):
    x, y, scalar = tensor(shape, element), tensor(np.delete(shape, axes), element), tensor([], element)
    return f"""func.func @main(%x: {x}) -> {y} {{
      %zero = stablehlo.constant dense<{"(-0.0, -0.0)" if "complex" in element else "-0.0"}> : {scalar}
      %y = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = {axes} : ({x}, {scalar}) -> {y}
      return %y : {y} }}"""


@pytest.mark.parametrize(("target", "options"), TARGETS)
@pytest.mark.parametrize(
    ("shape", "axes"), [((300_001,), [0]), ((100_003, 3), [0]), ((5000, 70), [0]), ((700, 2, 301), [0, 2])]
)
def test_a_long_sum_keeps_its_digits(shape, axes, target, options, runnable):
    runnable(target)
    x, add_up = np.full(shape, 0.1, "f"), pyre.compile(total(shape, axes), target, **options)
    np.testing.assert_allclose(add_up(x), x.sum(tuple(axes), "d"), rtol=1e-5)
    assert np.signbit(add_up(np.full_like(x, -0.0))).all()
    x[0] = np.inf
    assert (add_up(x) == np.inf).all()


@pytest.mark.parametrize(("target", "options"), TARGETS)
def test_a_long_complex_sum_keeps_its_digits(target, options, runnable):
    runnable(target)
    x = np.full((50_000, 2), 0.1 + 0.7j, "F")
    got = pyre.compile(total(x.shape, [0], "complex<f32>"), target, **options)(x)
    np.testing.assert_allclose(got, x.sum(0, "D"), rtol=1e-5)


@pytest.mark.parametrize(("target", "options"), TARGETS[:3])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 400_000, 1), (8, 12_000, 16), (30, 40_000, 70), (1, 20_000, 300)])
def test_a_long_product_keeps_its_digits(m, k, n, target, options, runnable):
    runnable(target)
    a, b, y = tensor([m, k]), tensor([k, n]), tensor([m, n])
    text = f"""func.func @main(%a: {a}, %b: {b}) -> {y} {{
      %y = stablehlo.dot %a, %b : ({a}, {b}) -> {y}
      return %y : {y} }}"""
    got = pyre.compile(text, target, **options)(np.full((m, k), 0.1, "f"), np.full((k, n), 3, "f"))
    np.testing.assert_allclose(got, 0.3 * k, rtol=1e-5)


def test_a_sum_that_skips_terms_keeps_its_digits(runnable):
    runnable("x86")
    text = """func.func @main(%x: tensor<1000000xf32>, %start: tensor<f32>) -> tensor<f32> {
      %y = linalg.reduce ins(%x : tensor<1000000xf32>) outs(%start : tensor<f32>) dimensions = [0] (%a: f32, %t: f32) {
        %one = arith.constant 1.0 : f32
        %small = arith.cmpf olt, %a, %one : f32
        %less = arith.subf %t, %a : f32
        %next = arith.select %small, %less, %t : f32
        linalg.yield %next : f32
      }
      return %y : tensor<f32> }"""
    np.testing.assert_allclose(pyre.compile(text)(np.tile(np.float32([0.1, 2]), 500_000), 0.0), -50_000, rtol=1e-5)


@pytest.mark.parametrize("length", [700_001, "?"])
def test_a_long_reduction_with_two_totals_goes_in_parts(length):
    text = f"""func.func @main(%x: tensor<{length}xf32>, %start: tensor<f32>) -> (tensor<f32>, tensor<f32>) {{
      %y:2 = stablehlo.reduce(%x init: %start), (%x init: %start) across dimensions = [0]
        : (tensor<{length}xf32>, tensor<{length}xf32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
        reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<f32>, %d: tensor<f32>) {{
          %most = stablehlo.maximum %a, %b : tensor<f32>
          %sum = stablehlo.add %c, %d : tensor<f32>
          stablehlo.return %most, %sum : tensor<f32>, tensor<f32>
        }}
      return %y#0, %y#1 : tensor<f32>, tensor<f32> }}"""
    x, both = np.full(700_001, 0.1, "f"), pyre.compile(text)
    x[12345] = 7
    np.testing.assert_allclose(both(x, 0.0), [7, x.sum(dtype="d")], rtol=1e-5)
