"""Turns effects into data flow: hands values from op to op in the order of the program, through loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyre.ir import Block, Builder, CallLike, Dictionary, FunctionLike, Module, Op, Value
from pyre.passes import PassManager
from pyre_std.dialects import scf
from pyre_std.dialects.scf.ops import Branching
from pyre_std.passes.branches import lift_cf_to_scf

Held = Sequence[Value]
Step = Callable[[Op, Held], Held]  # rewrites an op, given the values before it, and returns those after it


def carry(block: Block, held: Held, step: Step) -> Held:
    """The values at the end of a block."""
    for op in block:
        held = step(op, held)
    return held


def carry_through(op: Op, held: Held, step: Step, what: str) -> Held:
    """Give a loop, a branch or a call the values last, and more results for them. `what` is the effect inside it."""
    if isinstance(op, Branching) and all(len(region.blocks) <= 1 for region in op.regions):
        for region in op.regions:
            if not region.blocks:
                Builder(region.append(Block()), None, op.loc).op(scf.Yield)
            append_operands(region.block.terminator, carry(region.block, held, step))
    elif isinstance(op, CallLike | scf.For | scf.While):
        append_operands(op, held)
        for region in op.regions:
            taken = [region.block.add_argument(value.type) for value in held]
            append_operands(region.block.terminator, carry(region.block, taken, step))
    else:
        raise op.error(f"cannot be compiled with {what} inside it")
    results = tuple(Value(value.type, op, i) for i, value in enumerate(held, len(op.results)))
    op.results += results
    return results


def append_operands(op: Op, values: Held) -> None:
    op.set_operands([*op.operands, *values])


def holds(op: Op, *kinds: type[Op]) -> bool:
    return any(isinstance(inner, kinds) for inner in op.walk())


def inlined_functions(module: Module, what: str) -> list[FunctionLike]:
    """The public functions, each as one block without calls, so that their types can change."""
    lift_cf_to_scf(module)
    PassManager(verify_each=False).run(module, "inline")
    for op in module.walk():
        if isinstance(op, CallLike) and op.function.body.blocks:
            raise op.error(f"cannot be compiled in a program with {what}: @{op.callee} calls itself, or is not inlined")
    return module.entry_points


def retype(function: FunctionLike) -> None:
    """Follow the arguments and results that were added at the end."""
    function.retype()
    for key, types in ("arg_attrs", function.function_type.inputs), ("res_attrs", function.function_type.results):
        if key in function.attrs:
            function.attrs[key] += (Dictionary(),) * (len(types) - len(function.attrs[key]))
