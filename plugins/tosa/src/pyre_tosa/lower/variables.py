"""Variables, as the mutable globals of ml_program."""

from __future__ import annotations

from pyre.ir import Builder, Module, Patterns, Value
from pyre_std import structured
from pyre_std.dialects.ml_program import Global, Load, Store
from pyre_tosa.ops.variables import Variable, VariableRead, VariableWrite

patterns = Patterns()


@patterns(Variable)
def lower_variable(op: Variable, build: Builder) -> list[Value]:
    first = op.first_value
    fields = {"sym_name": op.sym_name, "sym_visibility": "private", "is_mutable": True}
    build.insert(Global(attrs={**fields, "value": first, "type": first.type}, loc=op.loc))
    return []


@patterns(VariableRead)
def lower_read(op: VariableRead, build: Builder) -> Value:
    return build(Load, symbol=op.symbol, type=op.result.type)


@patterns(VariableWrite)
def lower_write(op: VariableWrite, build: Builder) -> list[Value]:
    declared = Module.lookup(op, op.symbol)
    assert isinstance(declared, Variable | Global)
    build.op(Store, structured.reshape(build, op.input, declared.type.sizes), symbol=op.symbol)
    return []
