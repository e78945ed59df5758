"""The option `donate`, and the offer of its arguments to a target."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from pyre.diagnostics import Error, suggest
from pyre.ir import I64Array, Module
from pyre.target import Target
from pyre.target.convention import DONATED, outer_signature
from pyre.text.names import names_of, spellings


def read_donated(given: Any) -> list[str]:
    """The option `donate`, as positions and names in words. A string may have several, with commas between them."""
    if given is None:
        return []
    if isinstance(given, str):
        return [word.strip() for word in given.split(",") if word.strip()]
    try:
        items = list(given) if isinstance(given, Iterable) and not isinstance(given, bytes | dict) else [given]
        if not any(isinstance(item, bool) for item in items):
            return [item if isinstance(item, str) else str(operator.index(item)) for item in items]
    except TypeError:
        pass
    raise Error(f"donate must be a list of positions or names of arguments, not {given!r}")


def donate(module: Module, arguments: Sequence[str], target: Target) -> None:
    """Offer a target the state, and these arguments of each public function that has them."""
    known: list[str] = []
    for function in module.entry_points:
        positions = spellings(names_of(function)["inputs"], len(outer_signature(function).inputs))
        known += positions
        function.attrs.pop(DONATED, None)
        if target.updates_in_place:
            function.attrs[DONATED] = I64Array.encode(
                tuple(sorted({positions[a] for a in arguments if a in positions}))
            )
    for argument in arguments:
        if argument not in known:
            raise Error(f"donate names argument {argument}, which no public function has{suggest(argument, known)}")
