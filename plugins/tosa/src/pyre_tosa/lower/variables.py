"""Variables, as the mutable globals of ml_program."""

from __future__ import annotations

from typing import Any

from pyre.ir import Builder, Module, Patterns, Value
from pyre_std import structured
from pyre_tosa.ops.variables import Variable, VariableRead, VariableWrite

patterns = Patterns()


@patterns(Variable)
def lower_variable(op: Variable, build: Builder) -> list[Value]:
    structured.variable(build, op.sym_name, op.first_value)
    return []


@patterns(VariableRead)
def lower_read(op: VariableRead, build: Builder) -> Value:
    return build("ml_program.global_load", symbol=op.symbol, type=op.result.type)


@patterns(VariableWrite)
def lower_write(op: VariableWrite, build: Builder) -> list[Value]:
    declared: Any = Module.lookup(op, op.symbol)  # the variable, or the global that it has become
    build.op("ml_program.global_store", structured.reshape(build, op.input, declared.type.sizes), symbol=op.symbol)
    return []
