"""Converts the operand that all lanes of a tile share beforehand, so that one instruction can load and spread it."""

from __future__ import annotations

from pyre.ir import Affine, Builder, tensor
from pyre.ir.sizes import typical
from pyre_codegen.analysis import Analysis, Contraction
from pyre_codegen.builder import Draft, after_definition, empty, erase_unused
from pyre_codegen.kernel import Load, contents

_WORTH_WIDENING = 64  # uses of each element


def widen_broadcast(analysis: Analysis, along: int) -> None:
    assert analysis.reduction
    found = [each for each in Contraction.all(analysis.reduction) if each.product and each.total.type.is_float]
    for factor in found[0].factors if found else ():
        if not factor.is_simple or len(factor.ops) == 1 or along in analysis.dims(factor.load):
            continue
        load, length = factor.load, contents(factor.load.memory).length
        if analysis.points * analysis.steps >= _WORTH_WIDENING * typical(length):
            build = after_definition(load.memory, analysis.op)
            draft = Draft(build, [length], [empty(build, tensor([length], factor.value.type))])
            draft.store_at(factor.at(draft.scope.front(), {load: Affine.dim(0)}), Affine.dim(0))
            draft.finish()
            factor.value.replace_uses(Builder.before(load)(Load, draft.op.result, (), offset=load.offset))
            erase_unused(factor.ops)
            return
