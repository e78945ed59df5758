"""The ops of chlo compile once for all sizes, and give what the interpreter gives."""

import numpy as np
import pytest

import pyre
from common import symbolic_executable
from pyre_stablehlo.chlo import chlo
from pyre_stablehlo.chlo.legalize import FORMULAS

SCAN = """%r:2 = chlo.scan(%a) inits (%b) dimension=0 attributes {is_reverse = true} {
  ^bb0(%x: V, %c: V):
    %s = stablehlo.add %x, %c : V
    stablehlo.return %s, %s : V, V
} : (M, V) -> (M, V)
%y = chlo.broadcast_add %r#0, %r#1 : (M, V) -> M"""
RAGGED = """%sizes = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
%w = chlo.broadcast_multiply %a, %b : (M, V) -> M
%t = stablehlo.dot_general %w, %a, contracting_dims = [0] x [0] : (M, M) -> M
%scales = stablehlo.constant dense<[[[1.0]], [[2.0]]]> : tensor<2x1x1xf32>
%g = chlo.broadcast_multiply %scales, %t : (tensor<2x1x1xf32>, M) -> tensor<2x?x?xf32>
%y = "chlo.ragged_dot"(%a, %g, %sizes) {ragged_dot_dimension_numbers = #chlo.ragged_dot<
  lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0],
  rhs_group_dimensions = [0]>} : (M, tensor<2x?x?xf32>, tensor<2xi32>) -> M"""
REAL = set(FORMULAS) - {"_asin_acos_kernel", "mulhi", "is_inf", "is_neg_inf", "is_pos_inf"}
BODIES = {
    **{name: f"%y = chlo.{name} %a : M -> M" for name in sorted(REAL) if f"broadcast_{name}" not in chlo.ops},
    **{name: f"%y = chlo.broadcast_{name} %a, %b : (M, V) -> M" for name in ("next_after", "zeta", "power")},
    "constant_like": '%y = "chlo.constant_like"(%a) {value = 2.0 : f32} : (M) -> M',
    "top_k": "%r:2 = chlo.top_k(%a, k = 1) : M -> (tensor<?x1xf32>, tensor<?x1xi32>)\n"
    "%y = chlo.broadcast_add %r#0, %b : (tensor<?x1xf32>, V) -> M",
    "scan": SCAN,
    "ragged_dot": RAGGED,
}


@pytest.mark.parametrize("name", BODIES)
def test_one_compile_serves_all_sizes(name, runnable):
    runnable("x86")
    text = f"func.func @main(%a: M, %b: V) -> M {{\n{BODIES[name]}\nreturn %y : M }}"
    text = text.replace("M", "tensor<?x?xf32>").replace("V", "tensor<?xf32>")
    compiled, reference, random = symbolic_executable(text), pyre.compile(text, "interpreter"), np.random.default_rng(0)
    for shape in (5, 19), (1, 1), (0, 3):
        inputs = [random.uniform(0.1, 2, shape[i:]).astype("float32") for i in (0, 1)]
        np.testing.assert_allclose(compiled(*inputs), reference(*inputs), 1e-4, 1e-5, strict=True)
