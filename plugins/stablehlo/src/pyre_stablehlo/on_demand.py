"""Rewrites that are imported when a program first has their op: a small compile takes mostly the time of imports."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from pyre.ir import Patterns


def imported(package: str, reference: str) -> Callable[..., Any]:
    """The function `module:name` of a package, which its first call imports."""
    module, name = reference.split(":")
    load = cache(lambda: getattr(import_module(f"{package}.{module}"), name))
    return lambda *arguments, **keywords: load()(*arguments, **keywords)


def patterns_of(package: str, table: Mapping[str, str]) -> Patterns:
    """`table` has, for each function of the package, the mnemonics of the ops that it rewrites."""
    patterns = Patterns()
    for reference, mnemonics in table.items():
        patterns(*(f"stablehlo.{mnemonic}" for mnemonic in mnemonics.split()))(imported(package, reference))
    return patterns
