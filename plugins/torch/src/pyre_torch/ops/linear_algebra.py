"""Factorizations and solvers, as the LAPACK routines that Pyre compiles."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyre import Error
from pyre.ir import Constant, Dictionary, Size, i32, tensor
from pyre.ir.sizes import smallest
from pyre_stablehlo.tensors import (
    Tensor,
    arange,
    broadcast_to,
    constant,
    pad,
    repeat,
    require,
    take_along_axis,
    where,
)
from pyre_torch.ops.operands import counts
from pyre_torch.rules import Node, rule

_PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}


def _lapack(
    routine: str, operands: Sequence[Tensor], results: Sequence[tuple[str, list[Size]]], **letters: str
) -> list[Tensor]:
    """A result is of the matrix's type (A), real (R) or an integer (I), and has these sizes after the batch."""
    a = operands[0]
    elements, code = {"A": a.element, "R": a.real.element, "I": i32}, constant(a.build, 0, "u1").type
    options = {name: Constant(np.array(ord(letter), "u1"), code) for name, letter in letters.items()}
    return a.emit_all(
        "stablehlo.custom_call",
        operands,
        target=f"lapack_{_PREFIXES[a.dtype.name]}{routine}_ffi",
        backend_config=Dictionary(options),
        api_version=4,
        types=[tensor([*a.shape[:-2], *sizes], elements[kind]) for kind, sizes in results],
    )


def _triangle(a: Tensor, *, upper: bool) -> Tensor:
    return where(counts(a, -2) <= counts(a, -1) if upper else counts(a, -2) >= counts(a, -1), a, 0)


@rule("_linalg_check_errors")
def check_errors(info: Tensor, name: str, *, is_matrix: bool) -> None:
    require(info == 0, f"{name} failed: the matrix is singular, or is not positive definite")


def _checked(info: Tensor, checks: bool) -> Tensor:
    if checks:
        check_errors(info, "a factorization", is_matrix=True)
    return info


@rule("linalg_cholesky_ex")
def cholesky(a: Tensor, *, upper: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    factor, info = _lapack("potrf", [a], [("A", [*a.shape[-2:]]), ("I", [])], uplo="LU"[upper])
    return _triangle(factor, upper=upper), _checked(info, check_errors)


@rule("linalg_solve_triangular")
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool, unitriangular: bool, node: Node) -> Tensor:
    a, b = (broadcast_to(x, [*node.shape[:-2], *x.shape[-2:]]) for x in (a, b))
    return _substituted(a, b, upper=upper, left=left, unit=unitriangular)


def _substituted(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unit: bool = False) -> Tensor:
    return a.emit("stablehlo.triangular_solve", a, b, left=left, lower=not upper, unit=unit, transpose="NO_TRANSPOSE")


@rule("linalg_lu_factor_ex")
def lu(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    if not pivot:
        raise Error("as in PyTorch on a CPU, this factorization needs pivots")
    packed, pivots, info = _lapack("getrf", [a], [("A", [*a.shape[-2:]]), ("I", [smallest(*a.shape[-2:])]), ("I", [])])
    return packed, pivots, _checked(info, check_errors)


def _solved(packed: Tensor, pivots: Tensor, b: Tensor) -> Tensor:
    at = broadcast_to(arange(pivots.shape[-1], like=b), pivots.shape)

    def swap(k: Tensor, order: Tensor) -> list[Tensor]:
        other = pivots[..., k, None] - 1
        return [take_along_axis(order, where(at == k, other, where(at == other, k, at)), -1)]

    rows = take_along_axis(b, broadcast_to(repeat(at.shape[-1], swap, at)[0][..., None], b.shape), -2)
    packed = broadcast_to(packed, [*b.shape[:-1], b.shape[-2]])
    return _substituted(packed, _substituted(packed, rows, upper=False, unit=True), upper=True)


@rule("_linalg_solve_ex")
def solve(a: Tensor, b: Tensor, *, left: bool, check_errors: bool, node: Node) -> tuple[Tensor, ...]:
    packed, pivots, info = lu(a, check_errors=check_errors)
    b = broadcast_to(b, node.shape)
    if b.ndim < a.ndim or (b.ndim == 1 and left):
        return _solved(packed, pivots, b[..., None]), packed, pivots, info
    x = _solved(packed, pivots, b) if left else _solved(*lu(a.transposed)[:2], b.transposed).transposed
    return x, packed, pivots, info


@rule("linalg_inv_ex")
def inverse(a: Tensor, *, check_errors: bool) -> tuple[Tensor, Tensor]:
    packed, pivots, info = lu(a, check_errors=check_errors)
    return _solved(packed, pivots, broadcast_to((counts(a, -2) == counts(a, -1)).astype(a.element), a.shape)), info


def _signed_pivots(packed: Tensor, pivots: Tensor) -> Tensor:
    """Their product is the determinant."""
    diagonal = where(counts(packed, -2) == counts(packed, -1), packed, 0).sum(-1)
    return where(pivots == counts(pivots, -1) + 1, diagonal, -diagonal)


@rule("_linalg_det")
def determinant(a: Tensor) -> tuple[Tensor, ...]:
    factors = lu(a)[:2]
    return _signed_pivots(*factors).prod(-1), *factors


@rule("_linalg_slogdet")
def log_determinant(a: Tensor) -> tuple[Tensor, ...]:
    terms = _signed_pivots(*(factors := lu(a)[:2]))
    return terms.sign().prod(-1), abs(terms).log().sum(-1), *factors


@rule("_linalg_svd")
def svd(a: Tensor, full: bool, has_vectors: bool, *, driver: str | None) -> tuple[Tensor | None, ...]:
    (m, n), k = a.shape[-2:], smallest(*a.shape[-2:])
    results = [("A", [m, n]), ("R", [k]), ("A", [m, m if full else k]), ("A", [n if full else k, n]), ("I", [])]
    _, values, u, v, info = _lapack("gesdd", [a], results, mode="SA"[full])
    require(info == 0, "the matrix is not finite")
    return (u, values, v) if has_vectors else (None, values, None)


@rule("_linalg_eigh")
def eigh(a: Tensor, triangle: str, has_vectors: bool) -> tuple[Tensor, Tensor | None]:
    results = [("A", [*a.shape[-2:]]), ("R", [a.shape[-1]]), ("I", [])]
    vectors, values, _ = _lapack("syevd", [a], results, mode="V", uplo=triangle.upper())
    return values, vectors if has_vectors else None


@rule("linalg_qr")
def qr(a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    (m, n), k = a.shape[-2:], smallest(*a.shape[-2:])
    packed, taus = _lapack("geqrf", [a], [("A", [m, n]), ("A", [k])])
    width = m if mode == "complete" else k
    (q,) = _lapack("orgqr", [pad(packed, [(0, width - n)]), taus], [("A", [m, width])])
    return constant(a.build, 0, a.element, [0]) if mode == "r" else q, _triangle(packed[..., :width, :], upper=True)
