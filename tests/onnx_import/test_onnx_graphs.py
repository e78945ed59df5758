"""Graphs, their scopes and their functions."""

import numpy as np
import pytest

import pyre
from onnx_models import assert_matches_reference, one_node, parsed


def test_one_compile_serves_every_named_size():
    model = parsed("main (float[n, 3] x, float[3] b) => (float[n, 3] y) { s = Add(x, b)  y = Relu(s) }")
    calls = [{"x": np.linspace(-2, 2, 3 * n, dtype="f4").reshape(n, 3), "b": np.ones(3, "f4")} for n in (0, 1, 7)]
    assert_matches_reference(model, *calls)


def test_a_local_function_gets_its_attributes():
    model = parsed(
        """main (float[4] x) => (float[4] y) { y = mine.Scale<by = 3.0>(x) }
        <domain: "mine", opset_import: ["": 21]>
        Scale<by>(a) => (b) { k = Constant<value_float: float = @by>()  b = Mul(a, k) }""",
        mine=1,
    )
    assert pyre.compile(model)(x=np.arange(4, dtype="f4")).tolist() == [0, 3, 6, 9]


def test_an_error_names_the_node():
    model, _ = one_node("Add", np.zeros(3, "f4"), np.zeros(4, "f4"), name="join")
    with pytest.raises(pyre.Error, match=r"join \(Add\): error: cannot broadcast"):
        pyre.compile(model)
