"""The pass `stablehlo-to-linalg`: one simple loop nest for each op. Fusing them is left to the back end."""

from __future__ import annotations

from functools import partial

from pyre.ir import Builder, Module, Op, Patterns, TensorType, Value
from pyre.passes import rewrite
from pyre.target import Target
from pyre_stablehlo.decompose import decompose
from pyre_stablehlo.decompose.tuples import flatten_tuples
from pyre_stablehlo.lower import (  # importing a module adds its rewrites to `lowering`
    contractions,
    elementwise,
    movement,
    reductions,
    searches,
)
from pyre_stablehlo.lower.nests import early, lowering
from pyre_stablehlo.ops import is_plain, stablehlo
from pyre_stablehlo.ops.constraints import is_quantized
from pyre_stablehlo.ops.derived import Derived, expand_derived
from pyre_std import structured
from pyre_std.lowering import named_sizes

_first = Patterns()
_first(Derived)(expand_derived)


@_first(stablehlo)
def _refuse_quantized(op: Op, build: Builder) -> None:
    for value in (*op.operands, *op.results):
        if is_quantized(value.type):
            raise op.error(f"has a value of type {value.type}; run stablehlo-decompose first")


@_first(stablehlo)
def _without_elements(op: Op, build: Builder) -> list[Value] | None:
    """Takes care of empty results for every op, so that the other rewrites need not."""
    types = op.result_types
    if not types or not all(isinstance(type, TensorType) and type.static and 0 in type.sizes for type in types):
        return None
    return [structured.empty(build, type) for type in types] if op.pure else None


def to_linalg(module: Module, target: Target | None) -> None:
    before, after = Patterns(early), Patterns()
    if not is_plain(module):
        from pyre_stablehlo.lower import control_flow, dynamic, indexing, sorting

        is_scalar, has_fast_f64 = (target.is_scalar, target.has_fast_f64) if target else (False, False)
        before("stablehlo.sort")(partial(sorting.lower_sort, is_scalar=is_scalar))
        after("stablehlo.scatter")(partial(indexing.lower_scatter, has_fast_f64=has_fast_f64))
        flatten_tuples(module)
    with named_sizes(module) as named:
        if named:  # decomposing needs the sizes too, so it could not be done before
            decompose(module)
        rewrite(module, before)
        rewrite(module, Patterns(_first, lowering, after))
