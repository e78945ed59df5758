"""Rules from outside this package."""

from __future__ import annotations

from collections.abc import Callable, Collection
from importlib.metadata import entry_points
from typing import Any, TypeVar

from pyre_onnx import rules

F = TypeVar("F", bound=Callable[..., Any])

_extended = set[str]()  # domains


def rule(*operators: str, domain: str, since: int = 1) -> Callable[[F], F]:
    """The function is what these operators mean, from the operator set `since` until a later rule's."""
    domain = "" if domain == "ai.onnx" else domain
    _extended.add(domain)
    return rules.rule(*operators, domain=domain, since=since)


def is_extended(domains: Collection[str]) -> bool:
    """Whether a model of these domains may be built by code that the cache's key does not cover."""
    return any(domain in domains for domain in (*_extended, *entry_points(group="pyre.onnx").names))
