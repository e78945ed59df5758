"""Branches and loops, as those of scf."""

from __future__ import annotations

from pyre.ir import Builder, Patterns, Value, i1
from pyre_std import structured
from pyre_tosa.lower.scalars import parameter
from pyre_tosa.ops.control_flow import CondIf, WhileLoop

patterns = Patterns()


@patterns(CondIf)
def lower_cond_if(op: CondIf, build: Builder) -> list[Value]:
    return structured.if_else(
        build,
        parameter(build, op.condition, i1),
        lambda build: build.inline(op.then, op.inputs),
        lambda build: build.inline(op.otherwise, op.inputs),
    )


@patterns(WhileLoop)
def lower_while_loop(op: WhileLoop, build: Builder) -> list[Value]:
    return structured.while_loop(
        build,
        op.inputs,
        lambda build, *state: parameter(build, build.inline(op.cond, state)[0], i1),
        lambda build, *state: build.inline(op.body, state),
    )
