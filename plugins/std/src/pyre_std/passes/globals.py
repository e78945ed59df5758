"""`lower-ml-program`: a global that nothing stores to becomes a constant, and any other a value that is handed on.

Every function takes those last and returns them last. The runtime carries them from one call to the next.
"""

from __future__ import annotations

from collections.abc import Iterable

from pyre.ir import Block, Builder, CallLike, Constant, Dictionary, Module, Op, Value
from pyre.runtime.state import SHARED, STATE
from pyre_std.dialects import arith, scf
from pyre_std.dialects.ml_program import Access, Global, Load, Store
from pyre_std.dialects.scf.ops import Branching

Held = dict[str, Value]  # what each global holds at some point


def lower_globals(module: Module) -> None:
    accesses = [op for op in module.walk() if isinstance(op, Access)]
    stored = {op.sym_name: op for op in module.body.block if isinstance(op, Global) and op.mutable}
    if SHARED not in module.attrs:
        targets = {op.symbol for op in accesses if isinstance(op, Store)}
        stored = {name: variable for name, variable in stored.items() if name in targets}
    for op in accesses:
        if op.symbol not in stored:
            op.replace([arith.constant(Builder.before(op), op.variable.initial(), op.result.type)])
    if stored:
        first = [variable.value or Constant(0, variable.type) for variable in stored.values()]
        module.attrs[STATE] = (*module.attrs.get(STATE, ()), *first)
        for function in module.functions:
            if len(function.body.blocks) != 1:
                raise function.error(f"@{function.sym_name} needs a body of one block, in a module that stores globals")
            block = function.body.block
            _carry(block, {name: block.add_argument(variable.type) for name, variable in stored.items()})
            function.retype()
            for key in {"arg_attrs", "res_attrs"} & function.attrs.keys():
                function.attrs[key] += (Dictionary(),) * len(stored)
    for variable in [op for op in module.body.block if isinstance(op, Global)]:
        variable.erase()


def _carry(block: Block, held: Held) -> None:
    """Replace the loads and stores in a block, and pass the last values to its terminator."""
    for op in block:
        if isinstance(op, Load):
            op.replace([held[op.symbol]])
        elif isinstance(op, Store):
            held = held | {op.symbol: op.value}
            op.erase()
        elif any(isinstance(inner, Access | CallLike) for inner in op.walk()):
            held = _carry_through(op, held)
    _append_operands(block.terminator, held.values())


def _carry_through(op: Op, held: Held) -> Held:
    if isinstance(op, Branching) and all(len(region.blocks) <= 1 for region in op.regions):
        for region in op.regions:
            if not region.blocks:
                Builder(region.append(Block()), None, op.loc).op(scf.Yield)
            _carry(region.block, held)
    elif isinstance(op, CallLike | scf.For | scf.While):
        _append_operands(op, held.values())
        for region in op.regions:
            _carry(region.block, {name: region.block.add_argument(value.type) for name, value in held.items()})
    else:
        raise op.error("cannot be compiled with a call, or a global that changes, inside it")
    results = [Value(value.type, op, i) for i, value in enumerate(held.values(), len(op.results))]
    op.results += tuple(results)
    return dict(zip(held, results))


def _append_operands(op: Op, values: Iterable[Value]) -> None:
    op.set_operands([*op.operands, *values])
