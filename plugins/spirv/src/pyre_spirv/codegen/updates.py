"""Keeps a call that has failed an assertion from updating its state in place."""

from __future__ import annotations

from pyre.ir import Block, Builder, FunctionLike, Op, Region, Value
from pyre_codegen.kernel import Alloc, Output, Store
from pyre_std.dialects import arith, scf
from pyre_std.scalar import Scalar

FAILS_LATE = "spirv.fails_late"  # of a function with an assertion that comes after such an update


def is_reused(memory: Value) -> bool:
    """Whether it is an argument's, which the function may overwrite."""
    return memory.made_by("kernel.reuse") is not None


def guard_updates(function: FunctionLike) -> None:
    """A device cannot return early. So what follows `kernel.leave` goes into a branch."""
    *ops, end = function.body.block
    if not (leave := next((op for op in ops if op.name == "kernel.leave"), None)):
        return
    before, after = ops[: ops.index(leave)], ops[ops.index(leave) + 1 :]
    if _updates(before):
        function.attrs[FAILS_LATE] = True
    if _updates(after):
        outputs = [op for op in after if isinstance(op, Output)]
        returned = {*end.operands, *(op.buffer for op in outputs)}
        build, inside = Builder.before(leave), Builder(Block(), None, leave.loc)
        for op in after:
            if op not in outputs:
                stays = isinstance(op, Alloc | arith.Constant) and op.result in returned
                (build if stays else inside).insert(op)
        made = [value for op in inside.block for value in op.results if value in returned]
        inside.op(scf.Yield, made)
        zeros = build.region((), lambda inner: [Scalar.constant(inner, 0, v.type).value for v in made], scf.Yield)
        passed = Scalar(build, leave.operands[0]) == 0
        branch = build.op(
            scf.If, passed.value, then=Region(inside.block), otherwise=zeros, types=[value.type for value in made]
        )
        results = dict(zip(made, branch.results))
        end.set_operands([results.get(value, value) for value in end.operands])
    leave.erase()


def _updates(ops: list[Op]) -> bool:
    return any(isinstance(inner, Store) and is_reused(inner.memory) for op in ops for inner in op.walk())
