"""The operands of a contraction's product, and copies of them that are ready to be multiplied."""

from __future__ import annotations

from typing import NamedTuple

from pyre.ir import Affine, Builder, Op, Value, tensor
from pyre.ir.sizes import typical
from pyre_codegen.analysis import Analysis
from pyre_codegen.builder import Draft, after_definition, empty, erase_unused
from pyre_codegen.kernel import Index, Load, contents

_WORTH_WIDENING = 64  # uses of each element


class Factor(NamedTuple):
    """A `value` that `ops` make of one load, as by widening it and taking its zero point off."""

    load: Load
    ops: list[Op]
    value: Value

    @staticmethod
    def of(value: Value, analysis: Analysis) -> Factor | None:
        order = {op: position for position, op in enumerate(analysis.op.walk())}
        ops, pending = set[Op](), [value]
        while pending:
            op = pending.pop().owner
            if not isinstance(op, Op) or op not in order or op.regions or isinstance(op, Index):
                return None
            if op not in ops:
                ops.add(op)
                pending += () if isinstance(op, Load) else op.operands
        loads = [op for op in ops if isinstance(op, Load)]
        if len(loads) != 1 or loads[0].symbols or not loads[0].offset.linear:
            return None
        return Factor(loads[0], sorted(ops, key=order.__getitem__), value)

    def at(self, build: Builder, offset: Affine) -> Value:
        """The value for the element at another offset."""
        known = {self.load.result: build(Load, self.load.memory, (), offset=offset)}
        for op in self.ops:
            if op is not self.load:
                build.insert(op.clone(known))
        return known[self.value]


def widen_broadcast(analysis: Analysis, along: int) -> None:
    """Convert the operand that all lanes share beforehand, so that one instruction can load and spread it."""
    assert analysis.reduction
    product = next((op for op in analysis.reduction.body.block if op.name in ("math.fma", "arith.mulf")), None)
    for value in product.operands[:2] if product else ():
        factor = Factor.of(value, analysis)
        if not factor or len(factor.ops) == 1 or along in analysis.dims(factor.load):
            continue
        source, length = factor.load.memory, contents(factor.load.memory).length
        if analysis.points * analysis.steps >= _WORTH_WIDENING * typical(length):
            build = after_definition(source, analysis.op)
            draft = Draft(build, [length], [empty(build, tensor([length], value.type))])
            draft.store_at(factor.at(draft.scope.front(), Affine.dim(0)), Affine.dim(0))
            draft.finish()
            value.replace_uses(Builder.before(factor.load)(Load, draft.op.result, (), offset=factor.load.offset))
            erase_unused(factor.ops)
            return
