import ml_dtypes
import mpmath
import numpy as np
import pytest

import pyre
from stablehlo.compound import apply, assert_close, both_ways, every_way, normal, one_op, run

INF, NAN = np.inf, np.nan
RNG = np.random.default_rng(0)


def spread(low, high, count=60):
    return np.exp(RNG.uniform(np.log(low), np.log(high), count))


def exact(function, *arrays):
    with mpmath.workdps(40):
        return np.array([complex(function(*(x.item() for x in point))) for point in zip(*arrays)])


def bessel(x):
    return mpmath.besseli(1, x) * mpmath.exp(-abs(x))


# The error is in epsilons of the result, or of `floor` where that is larger.
ACCURACY = [
    ("lgamma", mpmath.loggamma, [np.r_[spread(1e-30, 1e30), spread(0.1, 12), -spread(1e-30, 0.49)]], 0.01, 8),
    ("lgamma", mpmath.loggamma, [-spread(0.5, 300)], 4, 8),
    ("digamma", mpmath.digamma, [np.r_[spread(1e-30, 1e30), spread(0.1, 20), -spread(1e-9, 300)]], 4, 8),
    ("erf_inv", mpmath.erfinv, [np.r_[-spread(1e-30, 1), RNG.uniform(-1, 1, 60), 1 - spread(1e-7, 0.1)]], 0, 4),
    ("bessel_i1e", bessel, [np.r_[spread(1e-30, 1e30), RNG.uniform(-30, 30, 100)]], 0, 10),
    ("zeta", mpmath.zeta, [1 + spread(0.01, 12), spread(0.01, 100)], 0, 12),
    ("zeta", mpmath.zeta, [RNG.integers(1, 4, 60) * 2, -spread(0.1, 50)], 0, 12),
    ("polygamma", mpmath.polygamma, [RNG.integers(1, 9, 60), spread(0.01, 100)], 0, 12),
]


@pytest.mark.parametrize(("way", "dtype"), [("reference", "f8"), ("decomposed", "f8"), ("decomposed", "f4")])
@pytest.mark.parametrize(("name", "function", "points", "floor", "bound"), ACCURACY, ids=[row[0] for row in ACCURACY])
def test_special_functions_are_accurate(way, dtype, name, function, points, floor, bound):
    inputs = [x.astype(dtype) for x in points]
    (got,), want = apply(way, f"chlo.{name}", inputs, inputs[:1]), exact(function, *inputs).real
    floor = 1 if name == "lgamma" and floor < 1 and way == "reference" else floor  # Python's is not sharp at 1 and 2
    assert np.max(np.abs(got - want) / np.maximum(np.abs(want), floor)) <= bound * np.finfo(dtype).eps


def test_erf_inv_reaches_the_last_double():
    x = 1 - 2.0 ** -np.arange(20.0, 54)
    np.testing.assert_allclose(apply("decomposed", "chlo.erf_inv", [x], [x])[0], exact(mpmath.erfinv, x).real, 1e-15)


@both_ways
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "points", "want"),
    [
        ("lgamma", [[0, -0.0, -3, 1, 2, INF, -INF, NAN]], [INF, INF, INF, 0, 0, INF, INF, NAN]),
        ("digamma", [[0, -2, INF, -INF, NAN]], [NAN, NAN, INF, NAN, NAN]),
        ("erf_inv", [[0, 1, -1, 1.5, INF, NAN]], [0, INF, -INF, NAN, NAN, NAN]),
        ("bessel_i1e", [[0, INF, -INF, NAN]], [0, 0, 0, NAN]),
        ("zeta", [[1, 0.5, 2, 3, 2.5, 2], [2, 2, -1, -1, -0.5, INF]], [INF, NAN, INF, NAN, NAN, 0]),
        ("polygamma", [[-1, 0.5, 1, 0], [1, 1, 0, INF]], [NAN, NAN, INF, INF]),
    ],
)
def test_special_values(way, dtype, name, points, want):
    inputs = list(np.array(points, dtype))
    np.testing.assert_array_equal(apply(way, f"chlo.{name}", inputs, inputs[:1])[0], want)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", ["acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sinh"])
def test_complex_functions_keep_their_branch_cuts(name, dtype):
    sizes = [0.0, 1e-20, 1e-3, 0.6, 1, 1.001, 7] + [1e6, 1e20, 3e38] * name.startswith("a")
    parts = np.array([*sizes, *np.negative(sizes)])
    z = np.empty((parts.size, parts.size), dtype)
    z.real, z.imag = parts[:, None], parts
    (got,), (want,) = (apply(way, f"chlo.{name}", [z], [z]) for way in ("decomposed", "reference"))
    finite = np.isfinite(want)
    np.testing.assert_array_equal(np.isfinite(got), finite)
    np.testing.assert_allclose(got[finite], want[finite], 8 * np.finfo(dtype).eps)


@every_way
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fnuz])
def test_next_after(way, dtype):
    least, step = (float(x) for x in (ml_dtypes.finfo(dtype).smallest_subnormal, ml_dtypes.finfo(dtype).eps))
    x, toward = np.array([[0, 0, 1, -1, 1, -least, 2, NAN], [1, -1, 2, -2, 0, 1, 2, 1]]).astype(dtype)
    want = [least, -least, 1 + step, -1 - step, 1 - step / 2, 0, 2, NAN]
    np.testing.assert_array_equal(apply(way, "chlo.next_after", [x, toward], [x])[0].astype(float), want)


@every_way
@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_mulhi(way, dtype):
    info = np.iinfo(dtype)
    a, b = RNG.integers(info.min, info.max, (2, 30), dtype, endpoint=True)
    want = [x * y >> info.bits for x, y in zip(a.tolist(), b.tolist())]
    assert apply(way, "chlo.mulhi", [a, b], [a])[0].tolist() == want


@every_way
def test_top_k_is_stable_and_totally_ordered(way):
    x = np.array([[-0.0, 2, 0.0, NAN, 2, -INF]], np.float32)
    values, positions = apply(way, "chlo.top_k", [x], [x[:, :5], np.zeros((1, 5), np.int32)], "k = 5")
    assert positions.tolist() == [[3, 1, 4, 2, 0]]
    assert values.tobytes() == x[:, positions[0]].tobytes()


@pytest.mark.parametrize("k", [0, 7, 200])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16])
def test_top_k_by_selection_and_by_sorting(dtype, k):
    x = RNG.choice([-128, -1, 0, 127], (2, 3, 200), p=[0.97, 0.01, 0.01, 0.01]).astype(dtype)
    results = [x[..., :k], np.zeros((2, 3, k), np.int32)]
    got, want = (apply(way, "chlo.top_k", [x], results, f"k = {k}") for way in ("decomposed", "reference"))
    assert [array.tolist() for array in got] == [array.tolist() for array in want]


@every_way
def test_broadcasting(way):
    source = """
    func.func @main(%a: tensor<2x3xf32>, %b: tensor<2xf32>, %c: tensor<4x1x1xf32>) -> tensor<4x2x3xf32> {
      %0 = chlo.broadcast_subtract %a, %b {broadcast_dimensions = array<i64: 0>}
        : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
      %1 = chlo.broadcast_compare %0, %c {comparison_direction = #chlo<comparison_direction GT>}
        : (tensor<2x3xf32>, tensor<4x1x1xf32>) -> tensor<4x2x3xi1>
      %2 = "chlo.constant_like"(%c) {value = 1.5 : f32} : (tensor<4x1x1xf32>) -> tensor<4x1x1xf32>
      %3 = chlo.broadcast_select %1, %0, %2
        : (tensor<4x2x3xi1>, tensor<2x3xf32>, tensor<4x1x1xf32>) -> tensor<4x2x3xf32>
      return %3 : tensor<4x2x3xf32>
    }"""
    a, b, c = normal((2, 3)), normal(2, seed=1), normal((4, 1, 1), seed=2)
    difference = a - b[:, None]
    np.testing.assert_array_equal(run(way, source, a, b, c)[0], np.where(difference > c, difference, 1.5))


@every_way
def test_a_dynamic_size_may_turn_out_to_be_one(way):
    source = one_op("chlo.broadcast_divide", ["tensor<?x?xf32>", "tensor<?xf32>"], ["tensor<?x?xf32>"])
    (got,) = run(way, source, np.array([[2], [4]], np.float32), np.array([1, 2, 4], np.float32))
    np.testing.assert_allclose(got, [[2, 1, 0.5], [4, 2, 1]])


@every_way
def test_ragged_dot(way):
    lhs, sizes = normal((6, 3)), np.array([2, 0, 3], np.int32)

    def ragged(rhs, want, numbers):
        attribute = f"ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_ragged_dimensions = [0], {numbers}>"
        assert_close(apply(way, "chlo.ragged_dot", [lhs, rhs, sizes], [want], attribute)[0], want)

    rhs = normal((3, 3, 4), seed=1)
    want = np.concatenate([lhs[:2] @ rhs[0], lhs[2:5] @ rhs[2], np.zeros((1, 4), np.float32)])
    ragged(rhs, want, "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], rhs_group_dimensions = [0]")
    rhs = normal((6, 4), seed=2)
    want = np.stack([lhs[rows].T @ rhs[rows] for rows in (slice(2), slice(0), slice(2, 5))])
    ragged(rhs, want, "lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]")


@every_way
def test_scan(way):
    source = """
    func.func @main(%x: tensor<2x5xi32>, %init: tensor<2xi32>) -> (tensor<2x5xi32>, tensor<2xi32>) {
      %0:2 = chlo.scan(%x) inits (%init) dimension=1 attributes {is_reverse = true} {
      ^bb0(%slice: tensor<2xi32>, %carry: tensor<2xi32>):
        %sum = stablehlo.add %slice, %carry : tensor<2xi32>
        stablehlo.return %sum, %sum : tensor<2xi32>, tensor<2xi32>
      } : (tensor<2x5xi32>, tensor<2xi32>) -> (tensor<2x5xi32>, tensor<2xi32>)
      return %0#0, %0#1 : tensor<2x5xi32>, tensor<2xi32>
    }"""
    sums, last = run(way, source, np.arange(10, dtype=np.int32).reshape(2, 5), np.array([0, 100], np.int32))
    assert sums.tolist() == [[10, 10, 9, 7, 4], [135, 130, 124, 117, 109]]
    assert last.tolist() == [10, 135]


@pytest.mark.parametrize(
    ("name", "operands", "results", "attributes", "message"),
    [
        ("erf", ["2xi32"], ["2xi32"], "", "float elements"),
        ("zeta", ["2xf32", "3xf32"], ["2xf32"], "", "one shape"),
        ("broadcast_add", ["2xf32", "4x3xf32"], ["4x3xf32"], "", "cannot broadcast"),
        ("broadcast_add", ["2xf32", "2xf64"], ["2xf32"], "", "one element type"),
        ("broadcast_and", ["2xf32", "2xf32"], ["2xf32"], "", "integer elements"),
        ("broadcast_add", ["2xf32", "2x2xf32"], ["2x2xf32"], "broadcast_dimensions = array<i64: 2>", "has 2 in"),
        ("top_k", ["3xf32"], ["4xf32", "4xi32"], "k = 4", "cannot take 4 elements"),
        ("top_k", ["f32"], ["f32", "i32"], "k = 0", "cannot take 0 elements"),
        ("constant_like", ["3xf32"], ["3xf32"], 'value = "one"', "one number"),
    ],
)
def test_diagnostics(name, operands, results, attributes, message):
    operands, results = ([f"tensor<{type}>" for type in types] for types in (operands, results))
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(one_op(f"chlo.{name}", operands, results, attributes))
