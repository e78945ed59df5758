"""Branches, loops, resource variables, and operators that only someone else can supply."""

from __future__ import annotations

from collections.abc import Sequence

from pyre import Error
from pyre.ir import tensor
from pyre_tflite.model import UINT8
from pyre_tflite.rules import Handle, Node, Operand, rule, tensors
from pyre_tflite.tensors import Tensor


@rule("IF")
def if_(node: Node, condition: Operand, *operands: Operand) -> list[Tensor]:
    then, otherwise = (node.function.subgraph(node[f"{name}_subgraph_index"]) for name in ("then", "else"))
    return node.emitter.cond(
        tensors([condition])[0],
        lambda: tensors(node.function.run(then, operands)),
        lambda: tensors(node.function.run(otherwise, operands)),
    )


@rule("WHILE")
def while_(node: Node, *operands: Operand) -> list[Operand]:
    """What the body hands on unchanged is not carried, so a constant or a handle stays known inside."""
    cond, body = (node.function.subgraph(node[f"{name}_subgraph_index"]) for name in ("cond", "body"))
    if not len(operands) == len(body.inputs) == len(body.outputs) or len(cond.outputs) != 1:
        raise Error("its subgraphs do not fit its inputs")
    carried = [i for i, (before, after) in enumerate(zip(body.inputs, body.outputs)) if before is not after]

    def whole(state: Sequence[Tensor]) -> list[Operand]:
        changed: dict[int, Operand] = dict(zip(carried, state))
        return [changed.get(i, x) for i, x in enumerate(operands)]

    def turn(*state: Tensor) -> list[Tensor]:
        results = node.function.run(body, whole(state))
        return [new.reshape(*old.shape) for new, old in zip(tensors([results[i] for i in carried]), state)]

    def goes_on(*state: Tensor) -> Tensor:
        return tensors(node.function.run(cond, whole(state)))[0]

    return whole(node.emitter.while_loop(goes_on, turn, *tensors([operands[i] for i in carried])))


@rule("CALL_ONCE")
def call_once(node: Node) -> list[Operand]:
    """It runs while compiling, and what it writes are the first values of the state."""
    function, before = node.function, node.function.is_initializing
    function.is_initializing = True
    function.run(function.subgraph(node["init_subgraph_index"]), [])
    function.is_initializing = before
    return []


@rule("VAR_HANDLE")
def var_handle(node: Node) -> list[Operand]:
    return [(node["container"] or b"", node["shared_name"] or b"")]


def _handle(operand: Operand) -> Handle:
    if isinstance(operand, Tensor):
        raise Error(f"it needs the handle of a variable, not {operand.value.type}")
    return operand


@rule("READ_VARIABLE")
def read_variable(node: Node, variable: Operand) -> Tensor:
    return node.function.read(_handle(variable), node.out)


@rule("ASSIGN_VARIABLE")
def assign_variable(node: Node, variable: Operand, value: Operand) -> list[Operand]:
    node.function.write(_handle(variable), *tensors([value]))
    return []


@rule("CUSTOM")
def custom(node: Node, *operands: Tensor) -> list[Tensor]:
    op = node.emitter.build.op(
        "tosa.custom",
        [x.to_outside() for x in operands],
        types=[tensor(own.shape, UINT8 if own.offset else own.element) for own in node.operator.outputs],
        domain_name="TFL",
        operator_name=node["name"] or "",
        implementation_attrs=(node["data"] or b"").decode(errors="surrogateescape"),
    )
    return [Tensor(node.emitter, x).from_outside(own) for x, own in zip(op.results, node.operator.outputs)]
