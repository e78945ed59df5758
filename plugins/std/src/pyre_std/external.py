"""Calls of functions without a body, which an object leaves to C."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from pyre.ir import Builder, CallLike, FunctionLike, FunctionType, Module, Op, Patterns, TensorType, Value
from pyre.target import c_identifier
from pyre.target.convention import is_object
from pyre_std import structured
from pyre_std.dialects import func, scf, tensor

__all__ = ["ADVICE", "CONFIG", "call", "is_in_object"]

CONFIG = "pyre.config"  # of a declaration: the text that its operator came with
ADVICE = "an object can call a C function for it: compile with -o NAME.o"
patterns = Patterns()


def _module_of(op: Op) -> Module:
    while not isinstance(op, Module):
        assert op.parent
        op = op.parent
    return op


def is_in_object(op: Op) -> bool:
    return is_object(_module_of(op))


def call(op: Op, name: str, arguments: Sequence[Value], config: str) -> Sequence[Value]:
    """What C gives for an operator's results. Each further set of types and `config` gets a numbered function."""
    module, name = _module_of(op), c_identifier(name)
    signature = FunctionType(tuple(value.type for value in arguments), tuple(op.result_types))
    for symbol in (f"{name}_{number}" if number > 1 else name for number in count(1)):
        if not (found := module.symbol(symbol)):
            build = Builder(module.body.block, None, op.loc)
            found = build.op(func.Func, sym_name=symbol, function_type=signature, visibility="private")
            found.attrs[CONFIG] = config
        if isinstance(found, FunctionLike) and (found.function_type, found.attrs.get(CONFIG)) == (signature, config):
            break
    return Builder.before(op).op(func.Call, arguments, callee=symbol, types=signature.results).results


def check(op: CallLike) -> None:
    if not is_in_object(op):
        raise op.error(f"cannot be compiled: @{op.callee} has no body; {ADVICE}")
    signature, around = op.function.function_type, op.parent
    for type in (*signature.inputs, *signature.results):
        if not type.static or type.dtype.kind == "O":
            raise op.error(f"cannot pass {type} to the C function {op.callee}, which takes numbers in static shapes")
    while isinstance(around, scf.For | scf.While | scf.If | scf.IndexSwitch | scf.ExecuteRegion):
        around = around.parent
    if around and not isinstance(around, FunctionLike):
        raise op.error(f"cannot call the C function {op.callee} inside {around.name}; pass it whole tensors")


@patterns(func.Call)
def _with_tensors(op: func.Call, build: Builder) -> list[Value] | None:
    """C gets a scalar by pointer, as it does a tensor of rank 0."""
    if all(isinstance(value.type, TensorType) for value in (*op.operands, *op.results)):
        return None
    arguments = [
        x if isinstance(x.type, TensorType) else build(tensor.FromElements, [x], type=x.type.with_shape(()))
        for x in op.operands
    ]
    types = tuple(type.with_shape(type.sizes) for type in op.result_types)
    op.function.function_type = FunctionType(tuple(value.type for value in arguments), types)
    results = build.op(func.Call, arguments, callee=op.callee, types=types).results
    return [
        new if new.type is old.type else structured.extract(build, new).value for new, old in zip(results, op.results)
    ]
