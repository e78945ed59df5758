import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyre
from pyre.passes import PassManager
from stablehlo.compound import adjoint, apply, assert_close, both_ways, every_way, normal, one_op


def fft_attributes(kind, lengths):
    return f"fft_type = #stablehlo<fft_type {kind}>, fft_length = array<i64: {', '.join(map(str, lengths))}>"


@both_ways
@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("lengths", [(1,), (2,), (23,), (67,), (360,), (2 * 131,), (4096,), (3, 1), (4, 5, 6)], ids=str)
def test_fft(way, real, lengths):
    axes, complex = range(-len(lengths), 0), np.result_type(real, np.complex64)
    z, x = normal((2, *lengths), complex), normal((2, *lengths), real)
    half = z[..., : lengths[-1] // 2 + 1]
    for kind, operand, want in [
        ("FFT", z, np.fft.fftn(z, axes=axes)),
        ("IFFT", z, np.fft.ifftn(z, axes=axes)),
        ("RFFT", x, np.fft.rfftn(x, axes=axes)),
        ("IRFFT", half, np.fft.irfftn(half, lengths, axes)),
    ]:
        assert_close(apply(way, "stablehlo.fft", [operand], [want], fft_attributes(kind, lengths))[0], want, 12)


@settings(max_examples=25)
@given(
    st.sampled_from(["FFT", "IFFT", "RFFT", "IRFFT"]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([1, 3, 16, 27]),
    st.integers(1, 300) | st.sampled_from([400, 1024, 1155]),
)
def test_compiled_ffts_are_as_accurate_as_numpys(kind, real, count, length):
    shape = (count, length // 2 + 1 if kind == "IRFFT" else length)
    x, function = normal(shape, real if kind == "RFFT" else np.result_type(real, 1j)), getattr(np.fft, kind.lower())
    exact = function(x.astype(np.result_type(x, np.longdouble)), length)
    (got,) = apply("host", "stablehlo.fft", [x], [function(x, length)], fft_attributes(kind, [length]))
    assert np.linalg.norm(got - exact) <= 3 * np.finfo(real).eps * np.linalg.norm(exact)


def test_a_sequence_that_is_not_finite_spoils_no_other():
    x = normal((16, 40))
    x[3, 5], x[4] = np.nan, x[4] * 1e30
    want = np.fft.rfft(x)
    (got,) = apply("host", "stablehlo.fft", [x], [want], fft_attributes("RFFT", [40]))
    assert np.isnan(got[3]).all()
    for row in (2, 4, 5):
        assert_close(got[row], want[row], 4)


@pytest.mark.parametrize("length", [1 << 16, 65521, 59 * 61 * 17])
def test_fft_needs_about_n_log_n_ops(length):
    types = [f"tensor<{length}xcomplex<f32>>"]
    module = pyre.parse(one_op("stablehlo.fft", types, types, fft_attributes("FFT", [length])))
    PassManager().run(module, "stablehlo-decompose")
    work = [math.prod(op.extents) * len(op.walk()) for op in module.walk() if op.name == "linalg.generic"]
    assert 0 < sum(work) < 70 * length * math.log2(length)


@both_ways
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 0), (np.float32, 1), (np.complex64, 7), (np.complex128, 131)])
def test_cholesky_reads_one_triangle(way, dtype, size, lower):
    root = normal((2, size, size), dtype)
    a = root @ adjoint(root) + size * np.eye(size, dtype=dtype)
    passed = np.where(np.tri(size, dtype=bool), a, np.nan)
    attributes = f"lower = {str(lower).lower()}"
    (got,) = apply(way, "stablehlo.cholesky", [passed if lower else adjoint(passed)], [a], attributes)
    assert_close(got if lower else adjoint(got), np.linalg.cholesky(a))


@every_way
def test_cholesky_of_an_indefinite_matrix_is_nan(way):
    a = np.array([[[1, 2], [2, 1]], [[4, 2], [2, 2]]], np.float16)
    (got,) = apply(way, "stablehlo.cholesky", [a], [a], "lower = true")
    assert np.isnan(got[0]).all()
    assert got[1].tolist() == [[2, 0], [1, 1]]


SOLVES = [(5, *row) for row in itertools.product(*[[True, False]] * 3, ["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])]


@both_ways
@pytest.mark.parametrize(
    ("size", "left", "lower", "unit", "transpose"), [*SOLVES, (133, False, True, False, "ADJOINT")]
)
def test_triangular_solve(way, size, left, lower, unit, transpose):
    eye, triangle = np.eye(size, dtype=bool), np.tri(size, dtype=bool) if lower else np.tri(size, dtype=bool).T
    a = np.where(eye, 1 if unit else 2 + 1j, normal((2, size, size), complex) * triangle / size)
    passed = np.where(triangle & ~(eye & unit), a, np.nan)
    b = normal((2, size, 3) if left else (2, 3, size), complex, seed=1)
    flags = f"left_side = {left}, lower = {lower}, unit_diagonal = {unit}".lower()
    attributes = f"{flags}, transpose_a = #stablehlo<transpose {transpose}>"
    (x,) = apply(way, "stablehlo.triangular_solve", [passed, b], [b], attributes)
    a = {"NO_TRANSPOSE": a, "TRANSPOSE": a.swapaxes(1, 2), "ADJOINT": adjoint(a)}[transpose]
    assert_close(a @ x if left else x @ a, b)


@every_way
def test_batch_norms_agree_with_each_other_and_with_differences(way):
    x, gradient, step = (normal((4, 3, 5), float, seed) for seed in range(3))
    scale, offset = normal((2, 3), float)

    def call(name, inputs, results, way=way):
        return apply(way, f"stablehlo.batch_norm_{name}", inputs, results, "epsilon = 0.125 : f32, feature_index = 1")

    y, mean, variance = call("training", [x, scale, offset], [x, scale, scale])
    assert_close(np.stack([mean, variance]), np.stack([x.mean((0, 2)), x.var((0, 2))]))
    assert_close(y, (x - mean[:, None]) / np.sqrt(variance[:, None] + 0.125) * scale[:, None] + offset[:, None])
    assert_close(call("inference", [x, scale, offset, mean, variance], [x])[0], y)
    gradients = call("grad", [x, scale, mean, variance, gradient], [x, scale, scale])
    for i, direction in enumerate([step, step[0, :, 0], step[1, :, 0]]):
        moved = [value + 1e-7 * direction if i == j else value for j, value in enumerate([x, scale, offset])]
        change = np.sum((call("training", moved, [x, scale, scale], "reference")[0] - y) * gradient) / 1e-7
        assert change == pytest.approx(np.sum(gradients[i] * direction), rel=1e-4)


SOLVE = "left_side = true, lower = true, unit_diagonal = true, transpose_a = #stablehlo<transpose NO_TRANSPOSE>"
NORM = "epsilon = 0.1 : f32, feature_index ="


@pytest.mark.parametrize(
    ("name", "operands", "result", "attributes", "message"),
    [
        ("fft", ["4xf32"], "4xf32", fft_attributes("FFT", [4]), "takes complex<f32> or complex<f64>, not f32"),
        ("fft", ["4xf32"], "3xcomplex<f32>", fft_attributes("RFFT", [5]), r"needs last dimensions of \[5\]"),
        ("fft", ["4xf32"], "3xcomplex<f32>", fft_attributes("RFFT", [4, 4]), "transforms 2 dimensions"),
        ("fft", ["4xf32"], "3xcomplex<f32>", fft_attributes("RFFT", [-4]), "none negative"),
        ("cholesky", ["2x3xf32"], "2x3xf32", "", "square"),
        ("cholesky", ["2xf32"], "2xf32", "", "rank 2 or more"),
        ("triangular_solve", ["2x2xf32", "3x2xf32"], "3x2xf32", SOLVE, "needs 2 rows"),
        ("triangular_solve", ["4x2x2xf32", "2x2xf32"], "2x2xf32", SOLVE, "same batch dimensions"),
        ("batch_norm_inference", ["2x3xf32", *["3xf32"] * 4], "2x3xf32", f"{NORM} 0", "one shape"),
        ("batch_norm_inference", ["2x3xf32", *["3xf32"] * 4], "2x3xf32", f"{NORM} 2", "has 2 in feature_index"),
    ],
)
def test_diagnostics(name, operands, result, attributes, message):
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(one_op(f"stablehlo.{name}", [f"tensor<{t}>" for t in operands], [f"tensor<{result}>"], attributes))
