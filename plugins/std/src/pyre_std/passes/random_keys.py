"""`lower-random`: every public function takes a seed last, and counts its keys from that."""

from __future__ import annotations

from pyre.ir import Builder, Module, Op, i64
from pyre.target.convention import Hidden
from pyre_std.dialects.random import STEP, Key
from pyre_std.passes.effects import Held, carry, carry_through, holds, inlined_functions, retype
from pyre_std.scalar import Scalar

_WHAT = "random numbers"


def lower_random(module: Module) -> None:
    if not holds(module, Key):
        return
    if Hidden.of(module).seeded:
        raise module.error("has 'pyre.seeded' already, and so cannot draw more keys")
    for function in inlined_functions(module, _WHAT):
        carry(function.body.block, [function.body.block.add_argument(i64)], _count)
        retype(function)
    module.attrs.update(Hidden(seeded=True).attrs)


def _count(op: Op, held: Held) -> Held:
    if not isinstance(op, Key):
        return carry_through(op, held, _count, _WHAT) if holds(op, Key) else held
    following = Scalar(Builder.before(op), held[0]) + STEP
    op.replace(held)
    return [following.value]
