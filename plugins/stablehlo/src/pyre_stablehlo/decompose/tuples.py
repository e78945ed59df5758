"""The pass `stablehlo-flatten-tuples`: each tuple becomes its members, in signatures too."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Block, FunctionLike, FunctionType, Module, Op, TupleType, Value, leaves


def flatten_tuples(module: Module) -> None:
    members: dict[Value, list[Value]] = {}
    for op in module.walk():
        if op.name == "stablehlo.get_tuple_element":
            _take_member(op, members)
            continue
        if members:
            op.set_operands(member for value in op.operands for member in members.get(value, (value,)))
        if op.name == "stablehlo.tuple":
            members[op.result] = list(op.operands)
            op.erase()
            continue
        op.results = tuple(_flattened(op.results, op, members))
        for region in op.regions:
            for block in region.blocks:
                block.arguments = _flattened(block.arguments, block, members)
        if isinstance(op, FunctionLike):
            _flatten_signature(op)


def _flattened(values: Sequence[Value], owner: Op | Block, members: dict[Value, list[Value]]) -> list[Value]:
    """`values` with new ones in place of each tuple, which `members` gains."""
    flat: list[Value] = []
    for value in values:
        if isinstance(value.type, TupleType):
            members[value] = [Value(type, owner) for type in leaves([value.type])]
        flat += members.get(value, (value,))
    for i, value in enumerate(flat):
        value.index = i
    return flat


def _take_member(op: Op, members: dict[Value, list[Value]]) -> None:
    (source,), index = op.operands, op.attrs["index"]
    whole = source.type
    assert isinstance(whole, TupleType)
    start, end = (len(leaves(whole.members[:count])) for count in (index, index + 1))
    taken = members[source][start:end]
    if isinstance(op.result.type, TupleType):
        members[op.result] = taken
    else:
        op.result.replace_uses(taken[0])
    op.erase()


def _flatten_signature(function: FunctionLike) -> None:
    signature = function.function_type
    flat = FunctionType(leaves(signature.inputs), leaves(signature.results))
    if flat is not signature:
        function.function_type = flat
        for key in ("arg_attrs", "res_attrs"):  # tuples shift the positions
            function.attrs.pop(key, None)
