"""The table from operators to rules.

A rule is a function. Its positional parameters are the node's inputs, with None for an omitted one, and its keywords
are the attributes. An attribute that later became an input thus fills the same parameter. It returns a value, or a
tuple of them. A keyword `node` gets the `Node`.
"""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from typing import Any, TypeVar

from pyre_stablehlo.tensors import FunctionBuilder, Tensor

Value = Tensor | list[Tensor] | None  # a tensor, a sequence, or an optional that is empty
F = TypeVar("F", bound=Callable[..., Any])

_OWN = {"": "pyre_onnx.ops", "com.microsoft": "pyre_onnx.microsoft"}


@dataclass(frozen=True)
class Node:
    """What a rule may need besides its inputs and attributes."""

    build: FunctionBuilder
    version: int  # of the operator set
    outputs: int  # how many the model asks for


@dataclass(frozen=True)
class Rule:
    since: int
    function: Callable[..., Any]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


_RULES: dict[tuple[str, str], list[Rule]] = {}


def rule(*operators: str, since: int = 1, domain: str = "") -> Callable[[F], F]:
    """The function is what these operators mean, from the operator set `since` until a later rule's."""

    def register(function: F) -> F:
        for operator in operators:
            _RULES.setdefault((domain, operator), []).append(Rule(since, function))
        return function

    return register


def rules(table: dict[str, Callable[..., Any]], *, domain: str = "") -> None:
    for operator, function in table.items():
        rule(operator, domain=domain)(function)


@cache
def _import_rules(domain: str) -> None:
    if domain in _OWN:
        importlib.import_module(_OWN[domain])
    for point in entry_points(group="pyre.onnx", name=domain) if domain else ():
        point.load()


def find_rule(domain: str, operator: str, version: int) -> Rule | None:
    _import_rules(domain)
    found = [each for each in _RULES.get((domain, operator), ()) if each.since <= version]
    return max(found, key=lambda each: each.since, default=None)
