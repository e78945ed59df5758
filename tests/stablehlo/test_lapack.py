import itertools

import numpy as np
import pytest

import pyre
from stablehlo.compound import adjoint, apply, assert_close, both_ways, normal, one_op

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.complex128])
INFO = np.zeros(2, np.int32)


def attributes(target, **options):
    texts = {k: f"{ord(v)} : ui8" if isinstance(v, str) else str(v).lower() for k, v in options.items()}
    entries = ", ".join(f"{key} = {text}" for key, text in texts.items())
    return f'call_target_name = "lapack_{target}_ffi", api_version = 4 : i32, backend_config = {{{entries}}}'


def call(way, routine, inputs, results, **options):
    letter = {"f": "s", "d": "d", "F": "c", "D": "z"}[inputs[0].dtype.char]
    return apply(way, "stablehlo.custom_call", inputs, results, attributes(letter + routine, **options))


def assert_orthonormal(columns):
    assert_close(adjoint(columns) @ columns, np.broadcast_to(np.eye(columns.shape[2]), (2, *[columns.shape[2]] * 2)))


@both_ways
@DTYPES
@pytest.mark.parametrize("shape", [(1, 1), (6, 4), (4, 6), (0, 3), (70, 75)], ids=str)
def test_lu(way, dtype, shape):
    a, count = normal((2, *shape), dtype), min(shape)
    packed, pivots, info = call(way, "getrf", [a], [a, np.zeros((2, count), np.int32), INFO])
    lower, upper = np.tril(packed[:, :, :count], -1) + np.eye(shape[0], count), np.triu(packed[:, :count])
    for matrix, swaps in zip(a, pivots):
        for row, other in enumerate(swaps - 1):
            matrix[[row, other]] = matrix[[other, row]]
    assert_close((lower @ upper).astype(dtype), a)
    assert np.abs(lower).max(initial=0) <= (1.5 if a.dtype.kind == "c" else 1)
    assert not info.any()


@both_ways
def test_failures_are_reported_by_position(way):
    a = np.array([[[1, 2], [2, 4]], [[0, 0], [0, 1]]], np.float32)
    packed, _, info = call(way, "getrf", [a], [a, np.zeros((2, 2), np.int32), INFO])
    assert (info.tolist(), np.isfinite(packed).all()) == ([2, 1], True)
    assert call(way, "potrf", [a], [a, INFO], uplo="L")[1].tolist() == [2, 1]
    a[0, 1, 0] = np.nan
    _, values, info = call(way, "syevd", [a], [a, a[0], INFO], uplo="L", mode="V")
    np.testing.assert_array_equal([*values, info], [[np.nan] * 2, [0, 1], [1, 0]])
    _, values, _, _, info = call(way, "gesdd", [a], [a, a[0], a, a, INFO], mode="A")
    np.testing.assert_array_equal([*values, info], [[np.nan] * 2, [1, 0], [1, 0]])


@both_ways
@pytest.mark.parametrize("uplo", "LU")
def test_cholesky_keeps_the_other_triangle_and_feeds_trsm(way, uplo):
    root, b = normal((2, 4, 4), complex), normal((2, 4, 3), complex)
    a = root @ adjoint(root)
    packed, info = call(way, "potrf", [a], [a, INFO], uplo=uplo)
    other = ~np.tri(4, dtype=bool) if uplo == "L" else np.tri(4, k=-1, dtype=bool)
    assert (packed[:, other] == a[:, other]).all()
    x = b
    for transpose in "NC" if uplo == "L" else "CN":
        (x,) = call(way, "trsm", [packed, x], [x], side="L", uplo=uplo, diag="N", trans_x=transpose)
    assert_close(a @ x, b, 1000)
    assert not info.any()


@both_ways
@DTYPES
@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (3, 5), (4, 4)], ids=str)
def test_qr_has_lapacks_signs(way, dtype, shape):
    a, count = normal((2, *shape), dtype) * dtype(1e30), min(shape)
    a[1, :, 0] = 0
    packed, taus = call(way, "geqrf", [a], [a, a[:, 0, :count]])
    (q,) = call(way, "orgqr", [packed[:, :, :count], taus], [a[:, :, :count]])
    assert_close(q, np.linalg.qr(a).Q)
    assert_close(np.triu(packed[:, :count]), np.linalg.qr(a).R)
    full, c = np.linalg.qr(a, "complete").Q, normal((2, shape[0], shape[0]), dtype, seed=1)
    for left, transpose in itertools.product([True, False], repeat=2):
        factor = adjoint(full) if transpose else full
        (got,) = call(way, "ormqr", [packed, taus, c], [c], left=left, transpose=transpose)
        assert_close(got, factor @ c if left else c @ factor)


@DTYPES
@pytest.mark.parametrize(("size", "uplo"), [(1, "L"), (2, "U"), (5, "L"), (12, "U")])
def test_eigenvectors_are_the_same_both_ways(dtype, size, uplo):
    a = normal((2, size, size), dtype) * dtype(1e-25)
    vectors, values, info = call("decomposed", "syevd", [a], [a, a[:, 0].real, INFO], uplo=uplo, mode="V")
    assert_close(values, np.linalg.eigvalsh(a, uplo))
    assert_close(vectors, call("reference", "syevd", [a], [a, values, INFO], uplo=uplo, mode="V")[0], 500)
    assert not info.any()


@DTYPES
@pytest.mark.parametrize("shape", [(1, 1), (7, 4), (3, 8), (5, 5)], ids=str)
def test_singular_vectors_are_the_same_both_ways(dtype, shape):
    a, count = normal((2, *shape), dtype) * dtype(1e25), min(shape)
    results = [a, a[:, 0, :count].real, a[:, :, :count], a[:, :count], INFO]
    for got, want in zip(*(call(way, "gesdd", [a], results, mode="S")[1:4] for way in ("decomposed", "reference"))):
        assert_close(got, want, 500)
    assert_close(call("decomposed", "gesdd", [a], results, mode="N")[1], np.linalg.svdvals(a))


@both_ways
@DTYPES
def test_deficient_matrices_still_get_whole_bases(way, dtype):
    a = np.stack([np.ones((6, 3), dtype), np.zeros((6, 3), dtype)])
    square = a @ adjoint(a)
    _, values, u, vh, _ = call(way, "gesdd", [a], [a, a[:, 0].real, square, a[:, :3], INFO], mode="A")
    assert_close(u[:, :, :3] * values[:, None] @ vh, a)
    vectors, values, _ = call(way, "syevd", [square], [square, square[:, 0].real, INFO], uplo="L", mode="V")
    assert_close(vectors * values[:, None] @ adjoint(vectors), square)
    for basis in (u, vh, vectors):
        assert_orthonormal(basis)


@both_ways
@DTYPES
@pytest.mark.parametrize("size", [1, 2, 9])
def test_tridiagonal_systems_pivot(way, dtype, size):
    (below, middle, above), b = normal((3, 2, size), dtype), normal((2, size, 2), dtype, seed=1)
    middle[:, 0] *= size == 1
    *_, x, info = call(way, "gtsv", [below, middle, above, b], [below, middle, above, b, INFO])
    a = sum(band[:, :, None] * np.eye(size, k=k) for k, band in enumerate([below, middle, above], -1))
    assert_close(x, np.linalg.solve(a, b), 500)
    assert not info.any()


@pytest.mark.parametrize(
    ("attribute", "operands", "results", "message"),
    [
        (attributes("spotrf", uplo="L"), ["2x3xf32"], ["2x3xf32", "i32"], r"needs \(tensor<3x3xf32>\)"),
        (attributes("dpotrf", uplo="L"), ["2x2xf32"], ["2x2xf32", "i32"], r"needs \(tensor<2x2xf64>\)"),
        (attributes("spotrf", uplo="L"), ["2x2xf32"], ["2x2xf32"], "gets 2 results"),
        (attributes("sgeqrf"), ["2xf32"], ["2xf32", "2xf32"], "cannot call"),
        (attributes("sorgqr"), ["2x3xf32", "2xf32"], ["2x3xf32"], "at most 2 fit"),
        (attributes("strsm"), ["2x2xf32", "2x2xf32"], ["2x2xf32"], "needs the option 'side'"),
        (attributes("sgesdd", mode="O"), ["2x2xf32"], ["2x2xf32"], "one of A, S, N"),
    ],
)
def test_diagnostics(attribute, operands, results, message):
    operands, results = ([f"tensor<{type}>" for type in types] for types in (operands, results))
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(one_op("stablehlo.custom_call", operands, results, attribute))
