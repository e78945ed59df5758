"""Variables, as values that every function takes last and returns last.

The module's state attribute lists their first values, and the runtime carries them from one call to the next.
"""

from __future__ import annotations

from collections.abc import Iterable

from pyre.ir import Block, Builder, CallLike, Dictionary, Module, Op, Value
from pyre.runtime.state import STATE
from pyre_std import scf
from pyre_tosa.ops.variables import Access, Variable, VariableRead, VariableWrite

Values = dict[str, Value]  # what each variable holds at some point


def carry_variables(module: Module) -> None:
    variables = [op for op in module.body.block if isinstance(op, Variable)]
    if not variables:
        return
    for function in module.functions:
        if len(function.body.blocks) != 1:
            raise function.error(f"@{function.sym_name} must have a body of one block, in a module with variables")
        block = function.body.block
        _carry(block, {op.sym_name: block.add_argument(op.first_value.type) for op in variables})
        function.retype()
        for key in {"arg_attrs", "res_attrs"} & function.attrs.keys():
            function.attrs[key] += (Dictionary(),) * len(variables)
    module.attrs[STATE] = (*module.attrs.get(STATE, ()), *(op.first_value for op in variables))
    for op in variables:
        op.erase()


def _carry(block: Block, values: Values) -> None:
    """Replace the reads and writes in a block, and pass the last values to its terminator."""
    for op in block:
        if isinstance(op, VariableRead):
            op.replace([values[op.symbol]])
        elif isinstance(op, VariableWrite):
            values = values | {op.symbol: op.input}
            op.erase()
        elif any(isinstance(inner, Access | CallLike) for inner in op.walk()):
            values = _carry_through(op, values)
    _append_operands(block.terminator, values.values())


def _carry_through(op: Op, values: Values) -> Values:
    if not isinstance(op, CallLike | scf.If | scf.For | scf.While):
        raise op.error("cannot have variables read or written inside it")
    if isinstance(op, scf.If):
        if not op.otherwise.blocks:
            Builder(op.otherwise.append(Block()), None, op.loc).op(scf.Yield)
        for region in op.regions:
            _carry(region.block, values)
    else:
        _append_operands(op, values.values())
        for region in op.regions:
            _carry(region.block, {name: region.block.add_argument(value.type) for name, value in values.items()})
    results = [Value(value.type, op, i) for i, value in enumerate(values.values(), len(op.results))]
    op.results += tuple(results)
    return dict(zip(values, results))


def _append_operands(op: Op, values: Iterable[Value]) -> None:
    op.set_operands([*op.operands, *values])
