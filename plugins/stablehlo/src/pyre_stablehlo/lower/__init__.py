"""The pass `stablehlo-to-linalg`: one simple loop nest for each op. Fusing them is left to the back end."""

from __future__ import annotations

from functools import partial

from pyre.ir import Builder, Module, Op, Patterns, TensorType, Value
from pyre.passes import rewrite
from pyre.target import Target
from pyre_stablehlo.decompose import decompose
from pyre_stablehlo.decompose.tuples import flatten_tuples
from pyre_stablehlo.lower.scalars import ELEMENTWISE
from pyre_stablehlo.on_demand import imported, patterns_of
from pyre_stablehlo.ops import stablehlo
from pyre_stablehlo.ops.constraints import is_quantized
from pyre_stablehlo.ops.derived import Derived, expand_derived
from pyre_std import structured
from pyre_std.lowering import named_sizes

LOWERINGS = {
    "elementwise:lower_regrouping_bitcast": "bitcast_convert",
    "elementwise:lower_elementwise": " ".join(name.removeprefix("stablehlo.") for name in ELEMENTWISE),
    "elementwise:lower_iota": "iota",
    "movement:lower_constant": "constant",
    "movement:lower_get_dimension_size": "get_dimension_size",
    "movement:lower_broadcast_in_dim": "broadcast_in_dim",
    "movement:lower_reshape": "reshape",
    "movement:lower_transpose": "transpose",
    "movement:lower_reverse": "reverse",
    "movement:lower_concatenate": "concatenate",
    "movement:lower_pad": "pad",
    "movement:lower_slice": "slice",
    "movement:lower_dynamic_slice": "dynamic_slice",
    "movement:lower_dynamic_update_slice": "dynamic_update_slice",
    "contractions:lower_dot_general": "dot_general",
    "contractions:lower_convolution": "convolution",
    "reductions:lower_reduce": "reduce",
    "reductions:lower_select_and_scatter": "select_and_scatter",
    "indexing:lower_gather": "gather",
    "control_flow:lower_while": "while",
    "control_flow:lower_if": "if",
    "control_flow:lower_case": "case",
    "control_flow:lower_composite": "composite",
    "control_flow:lower_optimization_barrier": "optimization_barrier",
    "control_flow:lower_map": "map",
    "dynamic:lower_real_dynamic_slice": "real_dynamic_slice",
    "dynamic:lower_dynamic_pad": "dynamic_pad",
    "dynamic:lower_dynamic_conv": "dynamic_conv",
}
# A wide target tries these first.
_WIDE = {"wide.scattering:lower_scatter": "scatter", "wide.scattering:lower_select_and_scatter": "select_and_scatter"}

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
    is_scalar, has_fast_f64 = (target.is_scalar, target.has_fast_f64) if target else (False, False)
    is_wide = bool(target and target.is_wide)
    early, late = Patterns(), Patterns(_first, patterns_of(__name__, (_WIDE if is_wide else {}) | LOWERINGS))
    early("stablehlo.reduce")(imported(__name__, "searches:lower_search"))  # these look at their neighbours
    early("stablehlo.sort")(partial(imported(__name__, "sorting:lower_sort"), is_scalar=is_scalar, is_wide=is_wide))
    late("stablehlo.reduce_window")(partial(imported(__name__, "reductions:lower_reduce_window"), is_wide=is_wide))
    late("stablehlo.scatter")(partial(imported(__name__, "indexing:lower_scatter"), has_fast_f64=has_fast_f64))
    flatten_tuples(module)
    with named_sizes(module) as named:
        if named:  # decomposing needs the sizes too, so it could not be done before
            decompose(module)
        rewrite(module, early)
        rewrite(module, late)
