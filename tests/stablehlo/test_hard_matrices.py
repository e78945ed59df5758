"""Compiled factorizations of matrices that are hard in one way each. Backward errors stay a few rounding errors."""

import numpy as np
import pytest

from stablehlo.compound import adjoint, normal
from stablehlo.test_lapack import call

SHAPES = pytest.mark.parametrize(("m", "n", "dtype"), [(130, 97, "f4"), (33, 48, "c8"), (40, 3, "f8"), (1, 2, "c16")])
SQUARES = pytest.mark.parametrize(("n", "dtype"), [(130, "f4"), (33, "c8"), (64, "f8")])
_ONES = 12  # where that matrix stands


def hard(m, n, dtype, seed=0):
    """With m == n they are Hermitian."""
    k, epsilon = min(m, n), np.finfo(dtype).eps
    u, v = (np.linalg.qr(normal((size, size), np.result_type(dtype, float), seed)).Q[:, :k] for size in (m, n))
    at, signs = np.arange(k), (-1) ** np.arange(k)
    spectra = [at + 1, 1 + at * epsilon, at % 2, at == 0, signs * epsilon ** (at / k * 2), 1 + at % 3 + at * 1e-5]
    wilkinson = np.eye(m, n) * abs(np.arange(n) % 21 - 10) + np.eye(m, n, 1) + np.eye(m, n, -1)
    grades = [0.5 ** np.arange(size) for size in (m, n)]
    made = [u * spectrum @ adjoint(v) for spectrum in spectra]
    made += [wilkinson, np.eye(m, n), np.zeros((m, n)), made[0] * np.outer(*grades)]
    return np.stack([*made, made[0] * 1e30, made[0] * 1e-30, np.ones((m, n))]).astype(dtype)


def assert_near(got, want, a):
    """In the 2-norm. Rounding errors add up as at random, but for a matrix of ones, where they are all alike."""
    want, root = np.broadcast_to(want, got.shape).astype(np.result_type(want, float)), np.sqrt(max(a.shape[1:]))
    errors, sizes = (np.linalg.norm(x, 2, (1, 2)) for x in (got - want, want))
    ratios = errors / (np.finfo(a.dtype).eps * root * np.maximum(sizes, 1e-300))
    assert (ratios[:_ONES] <= 3).all() and (ratios[_ONES:] <= 2 * root).all(), ratios.round(1)


def wide(*arrays):
    return [x.astype(np.result_type(x, float)) for x in arrays]


def infos(a):
    return np.zeros(len(a), np.int32)


@SQUARES
def test_eigenvectors(n, dtype):
    a = hard(n, n, dtype)
    vectors, values, _ = wide(*call("host", "syevd", [a], [a, a[:, 0].real, infos(a)], uplo="L", mode="V"))
    assert (np.diff(values) >= 0).all()
    assert_near(vectors * values[:, None] @ adjoint(vectors), a, a)
    assert_near(adjoint(vectors) @ vectors, np.eye(n), a)


def test_eigenvectors_of_tiny_matrices_are_as_good_as_lapacks():
    """A few roundings do not average out: LAPACK itself misses `assert_near` on almost half of these draws."""
    a = np.concatenate([hard(3, 3, "c16", seed) for seed in range(100)])
    ours = call("host", "syevd", [a], [a, a[:, 0].real, infos(a)], uplo="L", mode="V")[:2]

    def errors(vectors, values):
        sizes = np.maximum(np.linalg.norm(a, 2, (1, 2)), 1e-300)
        backward = np.linalg.norm(vectors * values[:, None] @ adjoint(vectors) - a, 2, (1, 2)) / sizes
        return np.stack([backward, np.linalg.norm(adjoint(vectors) @ vectors - np.eye(3), 2, (1, 2))])

    got, want = errors(*ours), errors(*np.linalg.eigh(a)[::-1])
    assert (got.mean(1) <= 1.25 * want.mean(1)).all() and (got.max(1) <= 2 * want.max(1)).all()


@pytest.mark.parametrize(("m", "n", "dtype"), [(70, 49, "f4"), (9, 16, "c16")])
def test_singular_vectors(m, n, dtype):
    a, k = hard(m, n, dtype), min(m, n)
    results = [a, a[:, 0, :k].real, np.zeros((len(a), m, m), dtype), np.zeros((len(a), n, n), dtype), infos(a)]
    _, values, u, vh, _ = wide(*call("host", "gesdd", [a], results, mode="A"))
    assert (np.diff(values) <= 0).all() and (values >= 0).all()
    assert_near(u[:, :, :k] * values[:, None] @ vh[:, :k], a, a)
    assert_near(adjoint(u) @ u, np.eye(m), a)
    assert_near(vh @ adjoint(vh), np.eye(n), a)


@SHAPES
def test_qr(m, n, dtype):
    a, k = hard(m, n, dtype), min(m, n)
    packed, taus = call("host", "geqrf", [a], [a, a[:, 0, :k]])
    q, r = wide(*call("host", "orgqr", [packed[:, :, :k], taus], [a[:, :, :k]]), np.triu(packed[:, :k]))
    assert_near(q @ r, a, a)
    assert_near(adjoint(q) @ q, np.eye(k), a)


@SHAPES
def test_lu(m, n, dtype):
    a, k = hard(m, n, dtype), min(m, n)
    packed, pivots, _ = call("host", "getrf", [a], [a, np.zeros((len(a), k), np.int32), infos(a)])
    lower, upper = np.tril(packed[:, :, :k], -1) + np.eye(m, k), np.triu(packed[:, :k])
    for matrix, swaps in zip(a, pivots):
        for row, other in enumerate(swaps - 1):
            matrix[[row, other]] = matrix[[other, row]]
    assert_near(lower @ upper, a, a)
    assert np.abs(lower).max() <= (1.5 if a.dtype.kind == "c" else 1)


@SHAPES
def test_cholesky_and_substitution(m, n, dtype):
    roots, b = hard(n, n, dtype)[:-3], normal((10, n, m), dtype)
    a = roots @ adjoint(roots)
    a += np.eye(n) * (np.abs(a).max((1, 2), keepdims=True) + 1) * np.finfo(dtype).eps * 20 * n
    packed, info = call("host", "potrf", [a], [a, infos(a)], uplo="L")
    (x,) = call("host", "trsm", [packed, b], [b], side="L", uplo="L", diag="N", trans_x="N")
    factor, x = wide(np.tril(packed), x)
    assert_near(factor @ adjoint(factor), a, a)
    assert (abs(factor @ x - b) <= 4 * np.sqrt(n) * np.finfo(dtype).eps * (abs(factor) @ abs(x))).all()
    assert not info.any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_eigenvalues_of_a_diagonal_matrix_are_exact(dtype):
    diagonal = np.array([[3, 0, -1e-12, 1e-20, 3, -7.1]], dtype)
    a = diagonal[:, None] * np.eye(6, dtype=dtype)
    values = call("host", "syevd", [a], [a, diagonal, infos(a)], uplo="L", mode="N")[1]
    assert values.tolist() == np.sort(diagonal).tolist()


def test_what_is_not_finite_spoils_no_earlier_row_and_no_other_matrix():
    a, b = np.tril(normal((2, 40, 40))) + 9 * np.eye(40, dtype=np.float32), normal((2, 40, 3))
    want = np.linalg.solve(a, b)
    a[0, 21, 2], b[0, 20] = np.nan, np.inf
    (x,) = call("host", "trsm", [a, b], [b], side="L", uplo="L", diag="N", trans_x="N")
    np.testing.assert_allclose(np.vstack([x[0, :20], x[1]]), np.vstack([want[0, :20], want[1]]), atol=1e-6)
    _, values, info = call("host", "syevd", [a], [a, a[:, 0], infos(a)], uplo="L", mode="N")
    np.testing.assert_allclose(values, [[np.nan] * 40, np.linalg.eigvalsh(a[1])], atol=2e-5)
    assert info.tolist() == [1, 0]
