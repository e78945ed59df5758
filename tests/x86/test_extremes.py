"""IEEE's maximum and minimum, which x86 has no instruction for."""

import numpy as np
import pytest

import pyre
from pyre_x86 import cpus


@pytest.mark.parametrize("cpu", ["x86-64", "haswell", "host"])
@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_a_nan_wins_and_the_zeros_are_ordered(name, cpu):
    if not cpus.runs_here("x86_64") or not cpus.find(cpu).features <= cpus.host().features:
        pytest.skip("this machine cannot run it")
    values = np.array([np.nan, -np.nan, -np.inf, np.inf, -0.0, 0.0, -1.5, 1e-40], np.float32)
    a, b = np.repeat(values, 8), np.tile(values, 8)
    text = f"""func.func @main(%a: tensor<64xf32>, %b: tensor<64xf32>) -> tensor<64xf32> {{
      %y = stablehlo.{name} %a, %b : tensor<64xf32>
      return %y : tensor<64xf32> }}"""
    got, want = pyre.compile(text, "x86", cpu=cpu)(a, b), pyre.compile(text, "interpreter")(a, b)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
