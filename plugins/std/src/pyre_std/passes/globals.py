"""`lower-ml-program`: a global that nothing stores to becomes a constant, and any other a value that is handed on.

Every function takes those last and returns them last. The runtime carries them from one call to the next.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Builder, CallLike, Constant, FunctionLike, Module, Op, Value
from pyre.target.convention import Hidden, is_variant
from pyre_std.dialects import arith
from pyre_std.dialects.ml_program import Access, Global, Load, Store
from pyre_std.passes.effects import Held, carry, carry_through, retype


def lower_globals(module: Module) -> None:
    accesses = [op for op in module.walk() if isinstance(op, Access)]
    stored = {op.sym_name: op for op in module.body.block if isinstance(op, Global) and op.mutable}
    if not is_variant(module):
        targets = {op.symbol for op in accesses if isinstance(op, Store)}
        stored = {name: variable for name, variable in stored.items() if name in targets}
    for op in accesses:
        if op.symbol not in stored:
            op.replace([arith.constant(Builder.before(op), op.variable.initial(), op.result.type)])
    if stored:
        first = [variable.value or Constant(0, variable.type) for variable in stored.values()]
        module.attrs.update(Hidden(state=(*Hidden.of(module).state, *first)).attrs)
        for function in module.functions:
            if function.body.blocks:
                _hand_on(function, list(stored.values()), Hidden.of(module))
    for variable in [op for op in module.body.block if isinstance(op, Global)]:
        variable.erase()


def _hand_on(function: FunctionLike, variables: Sequence[Global], hidden: Hidden) -> None:
    if len(function.body.blocks) != 1:
        raise function.error(f"@{function.sym_name} needs a body of one block, in a module that stores globals")
    places = {variable.sym_name: i for i, variable in enumerate(variables)}

    def step(op: Op, held: Held) -> Held:
        if isinstance(op, Load):
            op.replace([held[places[op.symbol]]])
        elif isinstance(op, Store):
            held = [op.value if i == places[op.symbol] else value for i, value in enumerate(held)]
            op.erase()
        elif any(map(_may_access, op.walk())):
            held = carry_through(op, held, step, "a call, or a global that changes,")
        return held

    block = function.body.block
    taken = [Value(variable.type, block) for variable in variables]
    given = carry(block, taken, step)
    block.set_arguments(_inserted(taken, block.arguments, hidden.seeded))
    block.terminator.set_operands(_inserted(given, block.terminator.operands, bool(hidden.assertions)))
    retype(function)


def _may_access(op: Op) -> bool:
    return isinstance(op, Access) or (isinstance(op, CallLike) and bool(op.function.body.blocks))


def _inserted(state: Held, values: Held, before_last: bool) -> Held:
    """A seed and a status stay last."""
    place = len(values) - before_last
    return [*values[:place], *state, *values[place:]]
