"""The custom calls that Pyre knows, as ordinary ops."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from pyre import Error
from pyre.ir import Builder, Region, Type, Value, i32, leaves
from pyre.ir.sizes import is_symbolic, natural
from pyre.text import AttributePrinter
from pyre_stablehlo import tensors
from pyre_stablehlo.chlo import functions
from pyre_stablehlo.factor import elimination, spectra
from pyre_stablehlo.factor.matrices import diagonal, first_failure, grid, identity, stacked
from pyre_stablehlo.factor.reflections import Reflections, qr
from pyre_stablehlo.ops.base import RETURN
from pyre_stablehlo.ops.custom_call import FORWARDING, SLOT, CustomCall, assertion_message, settle_assertion, window_of
from pyre_stablehlo.ops.elementwise import Compare
from pyre_stablehlo.ops.lapack import Routine, solve_options
from pyre_stablehlo.ops.random import Algorithm
from pyre_stablehlo.tensors import Tensor, values, where
from pyre_stablehlo.tensors.ordering import total_top_k
from pyre_std import external

# What to tell someone whose export has a call that Pyre lacks, by a pattern for its target.
_REFUSED = {
    r"^lapack_.*_ffi$": "of LAPACK, Pyre has LU, Cholesky, QR, eigh, SVD, and triangular and tridiagonal solves",
    r"^(lapack|blas)_[a-z]+$": "this is the LAPACK call of an older JAX; export the program again with a current one",
    r"^(cu|hip)(solver|blas|sparse|_)": "this call is for a GPU; export the program for the platform 'cpu'",
    r"python_.*callback$": "it calls back into Python, as jax.debug.print does; export the program without that",
}


def expand(op: CustomCall, build: Builder) -> list[Value]:
    if op.target in FORWARDING:
        return op.arguments
    routine, arguments = Routine.of(op.target), tensors.wrap(build, op.arguments)
    if not routine and op.target not in _EXPANSIONS:
        notes = [note for pattern, note in _REFUSED.items() if re.search(pattern, op.target)]
        if not notes and external.is_in_object(op):
            return _call_c(op)
        notes += [f"a plugin can supply it with a pass in the slot '{SLOT}'", *[external.ADVICE] * (not notes)]
        raise Error(f"unknown custom call @{op.target}", op.loc, [(note, None) for note in notes])
    types = list(leaves(op.infer(*op.operand_types) or []))
    if routine:
        return values(_call_routine(op, routine, arguments, types, build))
    results = values(_EXPANSIONS[op.target](op, build, types, *arguments))
    return [build("stablehlo.tuple", results)] if op.packs(len(results)) else results


def _call_c(op: CustomCall) -> list[Value]:
    layouts = [layout.array.tolist() for layout in (*(op.operand_layouts or ()), *(op.result_layouts or ()))]
    if op.aliases or op.computations or any(layout != sorted(layout, reverse=True) for layout in layouts):
        raise op.error(f"cannot call @{op.target} in C with aliases, computations, or layouts that are not row-major")
    config = op.backend_config or op.attrs.get("mhlo.backend_config") or ""
    text = config if isinstance(config, str) else AttributePrinter().attribute(config)
    return list(external.call(op, op.target, op.arguments, text))


def _zeros(op: CustomCall, build: Builder, types: list[Type]) -> list[Tensor]:
    return [tensors.constant(build, 0, type.element, type.sizes) for type in types]


def _called_region(op: CustomCall, build: Builder) -> Region:
    body = op.computation().body
    return build.region([x.type for x in body.arguments], lambda inner, *xs: inner.inline(body, xs), RETURN)


def _assertion(op: CustomCall, build: Builder, types: list[Type], *arguments: Tensor) -> list[Tensor]:
    if settle_assertion(op, build) is None:
        message = assertion_message(op, [detail.constant for detail in op.arguments[1:]])
        build.op("cf.assert", build("tensor.extract", op.arguments[0]), message=message)
    return []


def _top_k(op: CustomCall, build: Builder, types: list[Type], x: Tensor, *k: Tensor) -> list[Tensor]:
    return total_top_k(x, types[0].sizes[-1])


def _xla_top_k(op: CustomCall, build: Builder, types: list[Type], x: Tensor) -> list[Tensor]:
    if not op.computations or _is_greater(body := op.computation().body):
        return _top_k(op, build, types, x)
    operands = x, tensors.broadcast_to(tensors.arange(x.shape[-1], like=x), x.shape, [x.ndim - 1])
    scalars = [operand.type.with_shape(()) for operand in operands for _ in range(2)]
    comparator = build.region(scalars, lambda inner, *xs: inner.inline(body, xs[: len(body.arguments)]), RETURN)
    ordered = x.emit_all("stablehlo.sort", operands, dimension=x.ndim - 1, is_stable=True, comparator=comparator)
    return [result[..., : types[0].sizes[-1]] for result in ordered]


def _is_greater(comparator: Region) -> bool:
    """Whether it is the order of `top_k`, which then needs no sort."""
    test = comparator.yielded[0].producer(Compare)
    if not test or test.direction != "GT" or list(test.operands) != list(comparator.arguments[:2]):
        return False
    return test.compare_type == "TOTALORDER" or test.lhs.type.is_integer


def _approximate_top_k(op: CustomCall, build: Builder, types: list[Type], *arguments: Tensor) -> list[Tensor]:
    """The exact answer is within any recall."""
    options = {"dimension": op.option("reduction_dim"), "is_stable": True, "comparator": _called_region(op, build)}
    ordered = arguments[0].emit_all("stablehlo.sort", arguments[:2], **options)
    return [x[tuple(map(slice, type.sizes))] for x, type in zip(ordered, types)]


def _random_bits(op: CustomCall, build: Builder, types: list[Type], state: Tensor, shape: Tensor) -> list[Tensor]:
    algorithm = Algorithm.decode(op.attrs.get("rng_algorithm"))
    types = [type.with_shape(type.sizes) for type in types]
    return state.emit_all("stablehlo.rng_bit_generator", state, algorithm=algorithm, types=types)


def _reduce_window(op: CustomCall, build: Builder, types: list[Type], *arguments: Tensor) -> list[Tensor]:
    if (found := window_of(op)) is None:
        raise op.error("has a window that does not follow from the shapes of the inputs")
    inputs, inits, (sizes, window) = arguments[: len(types)], arguments[len(types) : -5], found
    fields = {"sizes": sizes, "body": _called_region(op, build), **vars(window)}
    return inputs[0].emit_all("stablehlo.reduce_window", inputs, inits, **fields)


_EXPANSIONS: dict[str, Callable[..., list[Tensor]]] = {
    "shape_assertion": _assertion,
    "AllocateBuffer": _zeros,
    "ApproxTopK": _approximate_top_k,
    "TopK": _xla_top_k,
    "cpu_digamma_ffi": lambda op, build, types, x: [functions.digamma(x.widened()).astype(x.element)],
    "cpu_lgamma_ffi": lambda op, build, types, x: [functions.lgamma(x.widened()).astype(x.element)],
    "mhlo.erf": lambda op, build, types, x: [x.emit("math.erf", x)],
    "mhlo.tan": lambda op, build, types, x: [tensors.tan(x)],
    "mhlo.topk": _top_k,
    "stablehlo.dynamic_approx_top_k": _approximate_top_k,
    "stablehlo.dynamic_reduce_window": _reduce_window,
    "stablehlo.dynamic_rng_bit_generator": _random_bits,
    "stablehlo.dynamic_top_k": _top_k,
}


def _call_routine(
    op: CustomCall, routine: Routine, arguments: Sequence[Tensor], types: list[Type], build: Builder
) -> list[Tensor]:
    zeros, rank = _zeros(op, build, types), routine.batch_rank(arguments[0].type)

    def solved() -> list[Tensor]:
        results = _ROUTINES[routine.name](op, *(stacked(x, rank) for x in arguments))
        return [zero if x is None else x.reshape(zero.shape) for x, zero in zip(results, zeros)]

    if 0 in zeros[0].shape:
        return zeros
    if is_symbolic(some := natural(math.prod(zeros[0].shape[rank:]) - 1)):
        return tensors.cond(tensors.constant(build, some, bool), solved, lambda: _zeros(op, build, types))
    return solved()


# Each function below takes and gives tensors with one batch dimension. None is a result that was not asked for.


def _getrf(op: CustomCall, a: Tensor) -> list[Tensor]:
    packed, pivots = elimination.lu(a)
    return [packed, pivots + 1, first_failure(diagonal(packed) == 0)]


def _potrf(op: CustomCall, a: Tensor) -> list[Tensor]:
    lower, (row, column) = op.letter("uplo", "LU") == "L", grid(a)
    factor = elimination.cholesky(a if lower else a.adjoint)
    packed = where(row >= column, factor, a) if lower else where(row <= column, factor.adjoint, a)
    return [packed, first_failure(~(diagonal(factor).real > 0))]


def _trsm(op: CustomCall, a: Tensor, b: Tensor) -> list[Tensor]:
    options: dict[str, Any] = solve_options(op)
    return [elimination.solve_triangular(a, b, **options)]


def _orgqr(op: CustomCall, packed: Tensor, taus: Tensor) -> list[Tensor]:
    return [Reflections.unpacked(packed, taus).apply(identity(packed, *packed.shape[1:]), is_upper=True)]


def _ormqr(op: CustomCall, packed: Tensor, taus: Tensor, c: Tensor) -> list[Tensor]:
    if op.option("left"):
        return [Reflections.unpacked(packed, taus).apply(c, adjoint=op.option("transpose"))]
    return [Reflections.unpacked(packed, taus).apply(c.adjoint, adjoint=not op.option("transpose")).adjoint]


def _or_nan(finite: Tensor, x: Tensor) -> Tensor:
    return where(finite[(..., *[None] * (x.ndim - 1))], x, math.nan)


def _is_read(op: CustomCall, *results: int) -> bool:
    return len(op.results) == 1 or any(op.results[i].uses for i in results)  # one is a tuple of them all


def _syevd(op: CustomCall, a: Tensor) -> list[Tensor]:
    lower = a if op.letter("uplo", "LU") == "L" else a.adjoint
    eigenvalues, finite, *vectors = spectra.eigh(lower, has_vectors=op.letter("mode", "VN") == "V" and _is_read(op, 0))
    first = vectors[0] if vectors else a
    return [_or_nan(finite, first), _or_nan(finite, eigenvalues), (~finite).astype(i32)]


def _gesdd(op: CustomCall, a: Tensor) -> list[Tensor | None]:
    singular, finite, *vectors = spectra.svd(a, op.letter("mode", "ASN") if _is_read(op, 2, 3) else "N")
    u, vh = [_or_nan(finite, x) for x in vectors] if vectors else (None, None)
    return [a, _or_nan(finite, singular), u, vh, (~finite).astype(i32)]


def _gtsv(op: CustomCall, *arguments: Tensor) -> list[Tensor]:
    x, pivots = elimination.solve_tridiagonal(*arguments)
    return [*arguments[:3], x, first_failure(pivots == 0)]


_ROUTINES: dict[str, Callable[..., Sequence[Tensor | None]]] = {
    "getrf": _getrf,
    "potrf": _potrf,
    "trsm": _trsm,
    "geqrf": lambda op, a: qr(a),
    "orgqr": _orgqr,
    "ormqr": _ormqr,
    "syevd": _syevd,
    "gesdd": _gesdd,
    "gtsv": _gtsv,
}
