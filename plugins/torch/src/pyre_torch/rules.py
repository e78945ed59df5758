"""The table from PyTorch's operators to rules.

A rule is a function. It gets the arguments of the operator's schema, with their defaults, less those about devices and
layouts. A `SymInt` is a size, and a `Scalar` is a number, a size or a tensor of rank 0. A keyword `node` gets the
`Node`. What a rule gives is converted and reshaped to the type that PyTorch has inferred.
"""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from pyre.ir import Size
from pyre_stablehlo.tensors import FunctionBuilder, Tensor, constant
from pyre_torch.arrays import converted, dtype_of
from pyre_torch.sizes import Sizes

Scalar = Any  # a number, a size or a tensor of rank 0
F = TypeVar("F", bound=Callable[..., Any])


def example(argument: Any) -> Any:
    """The fake tensor or the number that stood for an argument while PyTorch traced."""
    return argument.meta.get("val") if isinstance(argument, torch.fx.Node) else argument


@dataclass(frozen=True)
class Node:
    """What a rule may need besides its arguments."""

    build: FunctionBuilder
    source: torch.fx.Node
    sizes: Sizes
    key: Callable[[], Tensor]  # gives a new one for random numbers

    @property
    def _first(self) -> Any:
        result = example(self.source)
        return result[0] if isinstance(result, tuple | list) else result

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the first result."""
        return dtype_of(self._first.dtype)

    @property
    def shape(self) -> list[Size]:
        return [*map(self.sizes.get, self._first.shape)]

    def promoted(self, count: int = 2) -> np.dtype[Any]:
        """The dtype in which the first operands meet."""
        operands = map(example, self.source.args[:count])
        return dtype_of(elementwise_dtypes(*operands, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT)[1])

    def uses(self, result: int) -> bool:
        return any(user.args[1:] == (result,) and user.users for user in self.source.users)

    def tensor(self, x: Scalar, dtype: Any = None) -> Tensor:
        """An operand as a tensor of the result's dtype, or of this one."""
        dtype = self.dtype if dtype is None else dtype
        return converted(x, dtype) if isinstance(x, Tensor) else constant(self.build, x, dtype)


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    takes_node: bool


_RULES: dict[object, Rule] = {}


def rule(*operators: str | Callable[..., Any]) -> Callable[[F], F]:
    """The function is what these mean. A name is like `mm`, `add.Tensor`, `add.*` or `prims::iota`."""

    def register(function: F) -> F:
        made = Rule(function, "node" in inspect.signature(function).parameters)
        for each in operators:
            _RULES[f"aten::{each}" if isinstance(each, str) and "::" not in each else each] = made
        return function

    return register


def rules(table: Mapping[str, Callable[..., Any]]) -> None:
    """A key may have several names, with spaces between them."""
    for names, function in table.items():
        rule(*names.split())(function)


@cache
def _import_rules() -> None:
    importlib.import_module("pyre_torch.ops")


def find_rule(target: Any) -> Rule | None:
    _import_rules()
    if isinstance(target, torch._ops.HigherOrderOperator):
        return _RULES.get(f"higher_order::{target.name()}")
    if not isinstance(target, torch._ops.OpOverload):
        return _RULES.get(target)
    name = target.name().replace("_copy", "") if torch.Tag.view_copy in target.tags else target.name()
    return None if target._schema.is_mutable else _RULES.get(name) or _RULES.get(f"{target._schema.name}.*")
