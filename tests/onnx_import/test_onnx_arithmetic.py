"""Elementwise operators, casts, reductions and products."""

import math

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import pyre
from onnx_models import (
    Fixed,
    assert_matches_reference,
    case,
    floats,
    ints,
    one_node,
    parsed,
    runtime,
    weights,
    with_known_lists,
)

X, ROW = floats(2, 3, 5), floats(5)
WHOLE, DIVISORS = np.array([[-7, 7, -6], [0, 5, -1]]), np.array([2, -2, 3])
EDGES = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -90, 90, 2.5, -3.5], "f4")

CASES = [
    *(case(name, EDGES, oracle=runtime) for name in ("Relu", "Softplus", "Round", "HardSigmoid", "Elu", "Selu")),
    *(case(name, X) for name in ("Celu", "Mish", "HardSwish", "Softsign", "ThresholdedRelu", "Shrink", "Reciprocal")),
    case("Gelu", X, approximate="tanh"),
    case("IsInf", EDGES, detect_positive=0),
    case("PRelu", X, weights(3, 1)),
    case("Div", WHOLE, DIVISORS, oracle=runtime),
    case("Mod", WHOLE, DIVISORS),
    case("Mod", WHOLE, DIVISORS, fmod=1),
    case("Pow", WHOLE, Fixed(3, "f4")),
    case("Pow", X, np.arange(5)),
    case("BitShift", np.array([1, 200], "u1"), np.array([7, 1], "u1"), direction="LEFT"),
    case("Clip", X, None, np.array(0.5, "f4")),
    case("Clip", X, min=-0.5, opset=7),
    case("Mean", X, X * 3, X + 1),
    case("Max", X, ROW, floats(3, 1)),
    case("Where", X > 0, ROW, floats(2, 1, 1)),
    case("Cast", X * 50, to=TensorProto.INT16),
    case("Cast", EDGES, to=TensorProto.BOOL),
    case("CastLike", WHOLE, np.zeros(1, "f2")),
    case("ReduceSum", X, ints(-1, 0), keepdims=0),
    case("ReduceSum", X, np.array([2, -3])),
    case("ReduceSum", X, axes=[1], opset=11),
    case("ReduceMean", WHOLE, oracle=runtime),
    case("ReduceSumSquare", X, ints(), noop_with_empty_axes=1),
    case("ReduceMax", X > 1, ints(2)),
    case("ReduceMin", floats(2, 0), ints(1)),
    case("ReduceL2", WHOLE.astype("i4"), ints(1), oracle=runtime),
    case("ReduceLogSumExp", X * 200, ints(1)),
    case("ArgMax", X.round(), axis=2, select_last_index=1),
    case("ArgMin", X.round(), axis=-2, keepdims=0),
    case("CumSum", X, np.array(-2), exclusive=1, reverse=1),
    case("TopK", X.round(), np.array([2]), axis=1, largest=0, outputs=2, oracle=runtime),
    case("TopK", X, k=3, opset=9, outputs=2, oracle=runtime),
    case("Softmax", X * 100, axis=1),
    case("Softmax", X, opset=11, oracle=runtime),
    case("LogSoftmax", X * 30),
    case("Hardmax", X.round(), axis=0),
    case("MatMul", floats(2, 1, 3, 5), floats(4, 5, 2)),
    case("MatMul", ROW, weights(2, 5, 3)),
    case("Gemm", floats(5, 3), weights(4, 5), weights(4), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Einsum", X, floats(2, 5, 5), equation="...ij, ...jj -> i..."),
    case("Det", floats(2, 4, 4)),
]


@pytest.mark.parametrize(("target", "dynamic"), [("interpreter", False), ("host", True)])
@pytest.mark.parametrize(("operator", "inputs", "options", "oracle"), CASES)
def test_operator(operator, inputs, options, oracle, target, dynamic):
    model, arrays = with_known_lists(*one_node(operator, *inputs, dynamic=dynamic, **options))
    assert_matches_reference(model, arrays, target=target, oracle=oracle, rtol=1e-4, atol=1e-5)


def result(operator, *inputs, **options):
    model, arrays = one_node(operator, *inputs, **options)
    return pyre.compile(model)(**arrays)


@pytest.mark.parametrize(("saturate", "expected"), [(1, [448, -448, 448, 0.3125]), (0, [*[math.nan] * 3, 0.3125])])
def test_a_cast_to_8_bits_saturates_unless_told_not_to(saturate, expected):
    found = result("Cast", np.array([1e4, -1e4, np.inf, 0.3], "f4"), to=TensorProto.FLOAT8E4M3FN, saturate=saturate)
    assert found.dtype == ml_dtypes.float8_e4m3fn
    np.testing.assert_array_equal(found.astype("f4"), expected)


@pytest.mark.parametrize(("mode", "expected"), [("up", [4, 4, 4]), ("down", [2, 2, 4]), ("nearest", [2, 4, 4])])
def test_a_cast_to_a_power_of_two_rounds_as_told(mode, expected):
    found = result("Cast", np.array([2.5, 3, 4], "f4"), to=TensorProto.FLOAT8E8M0, round_mode=mode, opset=24)
    assert found.astype("f4").tolist() == expected


def test_f16_is_rounded_between_steps_only_by_a_cast():
    model = parsed(
        """main (float16[4] x) => (y, z) { squares = Mul(x, x)  mean = ReduceMean(squares)  y = Sqrt(mean)
        narrow = Cast<to = 10>(mean)  z = Sqrt(narrow) }"""
    )
    assert [y.item() for y in pyre.compile(model)(np.full(4, 300, "f2"))] == [300, math.inf]


def test_a_mean_of_integers_does_not_overflow():
    assert result("ReduceMean", np.full(3, 1 << 30, "i4")).item() == 1 << 30


def test_narrow_floats_are_combined_wide():
    assert result("ReduceMean", np.full(64, 4000, "f2")).item() == 4000
    assert result("ReduceSum", np.ones(4096, "f2")).item() == 4096
    assert result("Gemm", np.full((1, 64), 200, "f2"), np.full((64, 1), 200, "f2"), alpha=2.0**-10).item() == 2500


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("ReduceSum", [X, ints(3)], {}, "has no axis 3"),
        ("ReduceSum", [X, np.array([3])], {}, "out of range"),
        ("ReduceSum", [X, np.array([1, -2])], {}, "named twice"),
        ("ArgMax", [floats(0, 2)], {}, "an empty dimension has no extreme"),
        ("TopK", [X, np.array([6])], {"outputs": 2}, "cannot take 6 of 5"),
        ("MatMul", [X, X], {}, "MatMul"),
        ("Einsum", [X], {"equation": "ij->i"}, "does not name the dimensions"),
        ("Det", [X], {}, "needs square matrices"),
        ("Gelu", [X], {"approximate": "fast"}, "must be one of none, tanh"),
    ],
)
def test_refusals(operator, inputs, options, message):
    with pytest.raises(pyre.Error, match=message):
        result(operator, *inputs, **options)
