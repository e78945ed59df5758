"""The LAPACK routines that JAX calls on the CPU: their signatures, and what they give, in numpy."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from pyre import Error
from pyre.ir import Array, ComplexType, Type, compatible, f32, f64, i32, tensor
from pyre.ir.sizes import fits, smallest
from pyre_stablehlo.ops.base import listed
from pyre_stablehlo.ops.constraints import Tensor
from pyre_stablehlo.ops.linear_algebra import adjoint, cholesky, doubles, solve_triangular

_ELEMENTS = {"s": f32, "d": f64, "c": ComplexType(f32), "z": ComplexType(f64)}
_SYNONYMS = {"heevd": "syevd", "ungqr": "orgqr", "unmqr": "ormqr", "gesvd": "gesdd"}
_TARGET = re.compile(r"lapack_([sdcz])([a-z]+)_ffi")
_TRANSPOSES = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}


class Call(Protocol):
    """What a routine asks of its custom call."""

    @property
    def target(self) -> str: ...
    def option(self, key: str) -> Any: ...
    def letter(self, key: str, allowed: str) -> str: ...
    def error(self, message: str) -> Error: ...


def phase_weights(positions: Any) -> Any:
    """Any multiple of an eigenvector is one. Pyre's is the one whose sum with these weights is real and positive."""
    return 1 / (positions + math.e)


def _phases(vectors: Array) -> Array:
    total = phase_weights(np.arange(len(vectors))) @ vectors
    return np.where(total == 0, 1, total.conj() / np.abs(total))


def solve_options(op: Call) -> dict[str, bool | str]:
    """The options of trsm, as `triangular_solve` names them."""
    return {
        "left": op.letter("side", "LR") == "L",
        "lower": op.letter("uplo", "LU") == "L",
        "unit": op.letter("diag", "UN") == "U",
        "transpose": _TRANSPOSES[op.letter("trans_x", "NTC")],
    }


# Each function below takes one problem of a batch, in double precision.


def _getrf(op: Call, a: Array) -> list[Array | int]:
    pivots, info = np.zeros(min(a.shape), int), 0
    for k in range(len(pivots)):
        row = k + int(np.argmax(np.abs(a[k:, k].real) + np.abs(a[k:, k].imag)))
        a[[k, row]], pivots[k] = a[[row, k]], row + 1
        if a[k, k] == 0:
            info = info or k + 1
        else:
            a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return [a, pivots, info]


def _potrf(op: Call, a: Array) -> list[Array]:
    lower, triangle = op.letter("uplo", "LU") == "L", np.tri(len(a), dtype=bool)
    factor, info = cholesky(a if lower else adjoint(a))
    return [np.where(triangle, factor, a) if lower else np.where(triangle.T, adjoint(factor), a), info]


def _trsm(op: Call, a: Array, b: Array) -> list[Array]:
    return [solve_triangular(a, b, **solve_options(op))]  # type: ignore[arg-type]


def _geqrf(op: Call, a: Array) -> list[Array]:
    packed, taus = np.linalg.qr(a, "raw")
    return [packed.T, taus]


def _reflections(packed: Array, taus: Array) -> Array:
    """The unitary product of the reflections that geqrf stored."""
    q, vectors = np.eye(len(packed), dtype=packed.dtype), np.tril(packed, -1) + np.eye(*packed.shape)
    for vector, tau in zip(vectors.T, taus):
        q -= tau * np.outer(q @ vector, vector.conj())
    return q


def _orgqr(op: Call, packed: Array, taus: Array) -> list[Array]:
    return [_reflections(packed, taus)[:, : packed.shape[1]]]


def _ormqr(op: Call, packed: Array, taus: Array, c: Array) -> list[Array]:
    q = adjoint(_reflections(packed, taus)) if op.option("transpose") else _reflections(packed, taus)
    return [q @ c if op.option("left") else c @ q]


def _syevd(op: Call, a: Array) -> list[Array | int]:
    lower = np.tril(a if op.letter("uplo", "LU") == "L" else adjoint(a))
    if not np.isfinite(lower).all():
        return [a * np.nan, np.full(len(a), np.nan), 1]
    values, vectors = np.linalg.eigh(lower)
    return [vectors * _phases(vectors) if op.letter("mode", "VN") == "V" else a, values, 0]


def _gesdd(op: Call, a: Array) -> list[Array | int | float]:
    mode, count = op.letter("mode", "ASN"), min(a.shape)
    if not np.isfinite(a).all():
        return [a, np.nan, np.nan, np.nan, 1]
    if mode == "N":
        return [a, np.linalg.svdvals(a), 0, 0, 0]
    u, values, vh = np.linalg.svd(a, full_matrices=mode == "A")
    phases = _phases(adjoint(vh[:count]))
    u[:, :count] *= phases
    vh[:count] *= phases.conj()[:, None]
    return [a, values, u, vh, 0]


def _gtsv(op: Call, below: Array, diagonal: Array, above: Array, b: Array) -> list[Array | int]:
    size = len(diagonal)
    if not size:
        return [below, diagonal, above, b, 0]
    augmented = np.hstack([np.diag(below[1:], -1) + np.diag(diagonal) + np.diag(above[:-1], 1), b])
    packed, _, info = _getrf(op, augmented)
    assert isinstance(packed, np.ndarray)
    x = solve_triangular(
        packed[:, :size], packed[:, size:], left=True, lower=False, unit=False, transpose="NO_TRANSPOSE"
    )
    return [below, diagonal, above, x, info]


# A type is a letter for its elements (Any, Real or Integer), then one for each dimension after the batch.
# k is the lesser of m and n; s, u and v depend on the routine's options.
_ROUTINES: dict[str, tuple[str, str, Callable[..., object]]] = {
    "getrf": ("Amn", "Amn Ik I", _getrf),
    "potrf": ("Ann", "Ann I", _potrf),
    "trsm": ("Ass Amn", "Amn", _trsm),
    "geqrf": ("Amn", "Amn Ak", _geqrf),
    "orgqr": ("Amn At", "Amn", _orgqr),
    "ormqr": ("Asr At Amn", "Amn", _ormqr),
    "syevd": ("Ann", "Ann Rn I", _syevd),
    "gesdd": ("Amn", "Amn Rk Amu Avn I", _gesdd),
    "gtsv": ("An An An Anr", "An An An Anr I", _gtsv),
}


@dataclass(frozen=True)
class Routine:
    """A routine under its name for real numbers, and the type of the numbers that a call gives it."""

    name: str
    element: Type

    @staticmethod
    def of(target: str) -> Routine | None:
        found = _TARGET.fullmatch(target)
        name = found and _SYNONYMS.get(found[2], found[2])
        return Routine(name, _ELEMENTS[found[1]]) if found and name in _ROUTINES else None

    def batch_rank(self, first: Type) -> int:
        return first.rank - (len(_ROUTINES[self.name][0].split()[0]) - 1)

    def infer(self, op: Call, *operands: Type) -> list[Type]:
        takes, gives = (codes.split() for codes in _ROUTINES[self.name][:2])
        if len(operands) != len(takes) or not all(map(Tensor.accepts, operands)) or self.batch_rank(operands[0]) < 0:
            raise op.error(f"cannot call @{op.target} with {listed(operands)}")
        rank = self.batch_rank(operands[0])
        sizes: dict[str, int | None] = {}
        for code, type in zip(takes, operands):
            sizes |= {letter: n for letter, n in zip(code[1:], type.shape[rank:]) if sizes.get(letter) is None}
        self._derive(op, sizes)
        elements = {"A": self.element, "R": getattr(self.element, "part", self.element), "I": i32}

        def spelled(code: str) -> Type:
            return tensor([*operands[0].shape[:rank], *map(sizes.get, code[1:])], elements[code[0]])

        if not all(map(compatible, operands, wanted := [spelled(code) for code in takes])):
            raise op.error(f"needs {listed(wanted)} for @{op.target}, not {listed(operands)}")
        return [spelled(code) for code in gives]

    def _derive(self, op: Call, sizes: dict[str, int | None]) -> None:
        m, n = sizes.get("m"), sizes.get("n")
        k = sizes["k"] = None if m is None or n is None else smallest(m, n)
        if self.name == "gesdd":
            sizes["u"], sizes["v"] = {"A": (m, n), "S": (k, k), "N": (None, None)}[op.letter("mode", "ASN")]
        if self.name in ("trsm", "ormqr"):
            sizes["s"] = m if (solve_options(op)["left"] if self.name == "trsm" else op.option("left")) else n
        chain = [sizes.get(letter) for letter in {"orgqr": "tnm", "ormqr": "ts"}.get(self.name, "")]
        for fewer, more in (*pairwise(chain), (sizes.get("t"), sizes.get("r"))):
            if not fits(fewer, more):
                raise op.error(f"has {fewer} reflections or columns for @{op.target}, where at most {more} fit")

    def evaluate(self, op: Call, types: list[Type], *operands: Array) -> list[Array]:
        results = [np.zeros([size or 0 for size in type.shape], type.dtype) for type in types]
        batch = operands[0].shape[: self.batch_rank(tensor(operands[0].shape, self.element))]
        for at in np.ndindex(*batch) if results[0].size else ():
            for result, part in zip(results, _ROUTINES[self.name][2](op, *(doubles(x[at]) for x in operands))):  # type: ignore[call-overload]
                result[at] = part
        return results
