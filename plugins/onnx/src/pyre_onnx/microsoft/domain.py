"""What the rules of this domain are written with."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from pyre import Error
from pyre_onnx.rules import Node, Rule, find_rule, rule
from pyre_stablehlo.tensors import FunctionBuilder, Tensor

microsoft = partial(rule, domain="com.microsoft")


def checked(function: Callable[..., Any], first: Tensor, *others: Tensor | None, **attributes: Any) -> tuple[Any, ...]:
    """What another rule gives, once its annotations have checked what is passed on to it."""
    node = Node(cast(FunctionBuilder, first.build), version=21, outputs=1)
    return tuple(Rule(1, function).apply(node, [first, *others], attributes, is_checked=False))


def standard(operator: str, first: Tensor, *others: Tensor | None, version: int = 21, **attributes: Any) -> Tensor:
    """What an operator of the default domain gives."""
    if not (found := find_rule("", operator, version)):
        raise Error(f"the operator set {version} has no {operator}")
    result: Tensor = checked(found.function, first, *others, **attributes)[0]
    return result


def refuse(**given: Tensor | int | None) -> None:
    """Inputs and attributes that must be left out, or be 0."""
    for name, value in given.items():
        if isinstance(value, Tensor) or value:
            raise Error(f"{name} is not supported")
