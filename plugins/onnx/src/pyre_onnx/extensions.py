"""Rules from outside this package."""

from __future__ import annotations

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_extended = set[str]()  # domains


def rule(*operators: str, domain: str, since: int = 1) -> Callable[[F], F]:
    """The function is what these operators mean, from the operator set `since` until a later rule's."""
    from pyre_onnx import rules  # a model in the cache needs none

    domain = "" if domain == "ai.onnx" else domain
    _extended.add(domain)
    return rules.rule(*operators, domain=domain, since=since, is_foreign=True)


def extended() -> set[str]:
    """The domains that may be built by code which the cache's key does not cover."""
    return _extended | entry_points(group="pyre.onnx").names
