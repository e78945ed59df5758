"""Sizes that are data must give the shape that the op declares."""

import itertools

import numpy as np
import pytest

import pyre
from stablehlo.compound import one_op

X, ONE = np.arange(1, 6, dtype="f"), "tensor<1xi32>"
CONVOLUTION = (
    "dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, window_strides = array<i64: 2>,"
    " lhs_dilation = array<i64: 2>, feature_group_count = 1 : i64, batch_group_count = 1 : i64"
)
OPS = {
    "real_dynamic_slice": (
        (["tensor<5xf32>", ONE, ONE, ONE], ["tensor<2xf32>"]),
        lambda a, b, c: [X, [a], [b + 3], [c]],
    ),
    "dynamic_pad": (
        (["tensor<5xf32>", "tensor<f32>", ONE, ONE, ONE], ["tensor<7xf32>"]),
        lambda a, b, c: [X, 9, [a], [b], [c]],
    ),
    "dynamic_conv": (
        (["tensor<1x5x1xf32>", "tensor<2x1x1xf32>", "tensor<1x2xi32>"], ["tensor<1x5x1xf32>"], CONVOLUTION),
        lambda a, b, c: [X.reshape(1, 5, 1), X[:2].reshape(2, 1, 1), [[a, b]]],
    ),
}


def outcome(executable, inputs):
    try:
        return executable(*inputs).tolist()
    except pyre.InternalError:
        raise
    except pyre.Error:
        return None


@pytest.mark.parametrize("name", OPS)
def test_compiled_code_refuses_what_the_interpreter_does(name):
    form, inputs = OPS[name]
    executables = [pyre.compile(one_op(f"stablehlo.{name}", *form), target) for target in ("interpreter", "host")]
    want, got = (
        [outcome(executable, inputs(*numbers)) for numbers in itertools.product(range(-2, 4), repeat=3)]
        for executable in executables
    )
    assert got == want
    assert None in want
    assert any(want)
