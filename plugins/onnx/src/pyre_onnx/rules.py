"""The table from operators to rules.

A rule is a function. Its positional parameters are the node's inputs, with None for an omitted one, and its keywords
are the attributes. An attribute that later became an input thus fills the same parameter. It returns a value, or a
tuple of them. A keyword `node` gets the `Node`.
"""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from typing import Any, TypeVar

from pyre import Error
from pyre_onnx.values import Value, described
from pyre_stablehlo.tensors import FunctionBuilder, Tensor

F = TypeVar("F", bound=Callable[..., Any])

_OWN = {"": "pyre_onnx.ops", "com.microsoft": "pyre_onnx.microsoft"}
_KINDS: dict[str, Callable[[Any], bool]] = {
    "None": lambda x: x is None,
    "Tensor": lambda x: isinstance(x, Tensor),
    "int": lambda x: isinstance(x, int),
    "float": lambda x: isinstance(x, int | float),
    "str": lambda x: isinstance(x, str),
    "Sequence[int]": lambda x: isinstance(x, list) and all(isinstance(each, int) for each in x),
    "Sequence[float]": lambda x: isinstance(x, list) and all(isinstance(each, int | float) for each in x),
}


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
    is_foreign: bool = False  # from outside this package

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def apply(
        self, node: Node, inputs: Sequence[Value], attributes: dict[str, Any], *, is_checked: bool
    ) -> Sequence[Value]:
        """Unless a schema has checked the node, the rule's own annotations do."""
        keywords = {**attributes, "node": node} if "node" in self.signature.parameters else attributes
        try:
            bound = self.signature.bind(*inputs, **keywords)
        except TypeError as error:
            raise Error(f"the node's inputs and attributes do not fit its operator: {error}") from None
        for name, value in () if is_checked else bound.arguments.items():
            _check(self.signature.parameters[name], value)
        try:
            results = self.function(*inputs, **keywords)
        except (ValueError, LookupError, ArithmeticError) as error:  # a rank or an attribute that no schema rules out
            given = ", ".join(map(described, inputs)) or "no inputs"
            raise Error(f"its operator cannot take {given} with these attributes: {error}") from error
        results = results if isinstance(results, tuple) else [results]
        if self.is_foreign and (odd := [x for x in results if not isinstance(x, Tensor)]):
            raise Error(f"its rule must give a tensor or a tuple of tensors, not {type(odd[0]).__name__}")
        return results


def _check(parameter: inspect.Parameter, value: Any) -> None:
    kinds = inspect.formatannotation(parameter.annotation).strip("'").split(" | ")
    tests = [_KINDS.get(kind.rpartition(".")[2]) for kind in kinds]
    if parameter.kind != parameter.VAR_KEYWORD and all(tests):
        for each in value if parameter.kind == parameter.VAR_POSITIONAL else [value]:
            if not any(test and test(each) for test in tests):
                raise Error(f"its {parameter.name} {'is missing' if each is None else f'must be of type {kinds[0]}'}")


_RULES: dict[tuple[str, str], list[Rule]] = {}


def rule(*operators: str, since: int = 1, domain: str = "", is_foreign: bool = False) -> Callable[[F], F]:
    """The function is what these operators mean, from the operator set `since` until a later rule's."""

    def register(function: F) -> F:
        for operator in operators:
            _RULES.setdefault((domain, operator), []).append(Rule(since, function, is_foreign))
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
    """A rule from outside comes before one of this package, and a rule that is made again replaces the old one."""
    _import_rules(domain)
    found = [each for each in _RULES.get((domain, operator), ()) if each.since <= version]
    return max(reversed(found), key=lambda each: (each.is_foreign, each.since), default=None)
