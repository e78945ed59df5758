"""Copies out the few rows that a product takes of a large tensor, so that only those are balanced and rounded."""

from __future__ import annotations

from pyre.ir import Affine, Builder, Module, tensor
from pyre.ir.sizes import is_symbolic, typical
from pyre_codegen.analysis import Contraction
from pyre_codegen.builder import Draft, empty
from pyre_codegen.kernel import Load, Map, contents
from pyre_codegen.kernel.indexing import bounds, dims
from pyre_codegen.kernel.weights import is_constant

_SHARE = 4  # of a tensor, they are at most one in so many elements


def copy_out_rows(module: Module) -> None:
    for kernel in [op for op in module.walk() if isinstance(op, Map) and not is_symbolic(*op.all_extents)]:
        factors = found.factors if (found := Contraction.of(kernel)) else ()
        varying = [factor for factor in factors if not all(is_constant(load.memory) for load in factor.loads)]
        if len(varying) == 1 and len(varying[0].loads) == 1:
            _copy_out(varying[0].load, kernel)


def _copy_out(load: Load, kernel: Map) -> None:
    terms = {atom: step for atom, step in load.offset.terms.items() if atom.kind == "d"}
    if not load.offset.linear or is_symbolic(*terms.values()) or not set(kernel.captures()).issuperset(load.symbols):
        return
    low, high = bounds(moving := Affine(0, terms), kernel.all_extents)
    if (length := high + 1 - low) * _SHARE > typical(contents(load.memory).length):
        return
    build = Builder.before(kernel)
    draft = Draft(build, [length], [empty(build, tensor([length], load.result.type))])
    offset = load.offset - moving + low + Affine.dim(0)
    draft.store(draft.scope.front()(Load, load.memory, load.symbols, offset=offset), dims(1))
    draft.finish()
    load.set_operands([draft.op.result])
    load.offset = moving - low
