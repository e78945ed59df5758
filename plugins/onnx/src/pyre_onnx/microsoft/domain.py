"""What the rules of this domain are written with."""

from __future__ import annotations

from functools import partial
from typing import Any

from pyre import Error
from pyre_onnx.rules import find_rule, rule
from pyre_stablehlo.tensors import Tensor

microsoft = partial(rule, domain="com.microsoft")


def standard(operator: str, *inputs: Tensor | None, version: int = 21, **attributes: Any) -> Tensor:
    """What an operator of the default domain gives."""
    found = find_rule("", operator, version)
    if not found:
        raise Error(f"the operator set {version} has no {operator}")
    try:
        found.signature.bind(*inputs, **attributes)
    except TypeError as error:
        raise Error(f"the node's attributes do not fit {operator}: {error}") from None
    result: Tensor = found.function(*inputs, **attributes)
    return result


def refuse(**given: Tensor | int | None) -> None:
    """Inputs and attributes that must be left out, or be 0."""
    for name, value in given.items():
        if isinstance(value, Tensor) or value:
            raise Error(f"{name} is not supported")
