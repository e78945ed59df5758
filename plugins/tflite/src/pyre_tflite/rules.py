"""The table of operators, and what a rule is given."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar

from pyre import Error
from pyre_tflite.model import Declaration, Operator, Subgraph
from pyre_tflite.tensors import Emitter, Tensor

Handle = tuple[bytes, bytes]  # of a variable: its container and its name
Operand = Tensor | Handle
Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Tensor | Sequence[Operand]]] = {}
_TAKE_HANDLES = {"ASSIGN_VARIABLE", "READ_VARIABLE", "IF", "WHILE"}


class Function(Protocol):
    """What a rule may ask of the function that it adds to."""

    emitter: Emitter
    is_initializing: bool

    def subgraph(self, position: int) -> Subgraph: ...
    def run(self, subgraph: Subgraph, operands: Sequence[Operand]) -> list[Operand]: ...
    def read(self, key: Handle | Declaration, like: Declaration) -> Tensor: ...
    def write(self, key: Handle | Declaration | None, x: Tensor) -> None: ...


@dataclass(frozen=True)
class Node:
    """An operator that is being built. `node["stride_w"]` is an option, which as in TFLite is 0 if it is missing."""

    operator: Operator
    function: Function

    def __getitem__(self, option: str) -> Any:
        return self.operator.options.get(option) or 0

    @property
    def emitter(self) -> Emitter:
        return self.function.emitter

    @property
    def out(self) -> Declaration:
        if not self.operator.outputs:
            raise Error("it needs an output")
        return self.operator.outputs[0]

    def positive(self, option: str) -> int:
        if (value := self[option]) < 1:
            raise Error(f"it needs its {option} to be at least 1, not {value}")
        return value


def rule(*operators: str) -> Callable[[Rule], Rule]:
    """Decorate a function of a `Node` and its inputs. Only one that has a default may be left out."""

    def add(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(operators, function))
        return function

    return add


_signature = cache(inspect.signature)


def apply_rule(node: Node, operands: Sequence[Operand | None]) -> Sequence[Operand]:
    if (function := RULES.get(kind := node.operator.kind)) is None:
        raise Error("this operator is not supported")
    try:
        given = _signature(function).bind(node, *operands).arguments
    except TypeError:
        raise Error(f"it cannot have {len(operands)} inputs") from None
    for name, value in given.items():
        parameter = _signature(function).parameters[name]
        for each in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
            if each is None and parameter.default is not None and "None" not in str(parameter.annotation):
                raise Error("it lacks an input")
            if isinstance(each, tuple) and kind not in _TAKE_HANDLES:
                raise Error("it got the handle of a variable, and not a tensor")
    results = function(node, *operands)
    return [results] if isinstance(results, Tensor) else results


def tensors(operands: Sequence[Operand]) -> list[Tensor]:
    if not all(isinstance(x, Tensor) for x in operands):
        raise Error("it got the handle of a variable, and not a tensor")
    return [x for x in operands if isinstance(x, Tensor)]
