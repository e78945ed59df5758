"""The names by which users know a function's arguments and results. The IR's values have none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from pyre.diagnostics import Location, Source
from pyre.ir import FunctionLike, Module, TupleType, Type
from pyre.ir.types import leaves
from pyre.text.scanner import Scanner

_ATTRIBUTES = "jax.arg_info", "jax.result_info", "tf_saved_model.index_path", "ml_program.identifier"
_LAST_KEY = re.compile(r"(?:\['([^']+)'\]|\.(\w+))$")  # of a path in a JAX tree, such as params['dense'].bias


class FunctionLocation(Location):
    """The place of a function, with the `%name` and the `loc(...)` of each of its arguments."""

    __slots__ = ("arguments",)

    def __init__(self, place: Location, arguments: Sequence[tuple[str, str | None]]) -> None:
        super().__init__(place.source, place.offset, place.debug)
        self.arguments = arguments


class Names(TypedDict):
    """Positions by name, as a caller counts them: a tuple's members one by one."""

    inputs: dict[str, int]
    results: dict[str, int]


def names_in(module: Module) -> dict[str, Names]:
    return {function.sym_name: names_of(function) for function in module.entry_points}


def names_of(function: FunctionLike) -> Names:
    signature, place = function.function_type, function.loc
    inputs, results = _attributed(function, "arg_attrs"), _attributed(function, "res_attrs")
    written = []
    if isinstance(place, FunctionLocation):
        written = [(name[1:], i) for i, (name, _) in enumerate(place.arguments)]
        inputs += [(name, i) for i, (_, loc) in enumerate(place.arguments) if (name := _named(loc, place.source))]
    return Names(inputs=_positions(signature.inputs, inputs, written), results=_positions(signature.results, results))


def _attributed(function: FunctionLike, field: str) -> list[tuple[str, int]]:
    found = [(attrs.get(key), i) for i, attrs in enumerate(getattr(function, field, None) or ()) for key in _ATTRIBUTES]
    paths = [(path[0] if isinstance(path, tuple) and len(path) == 1 else path, i) for path, i in found]
    return [(name, i) for name, i in paths if isinstance(name, str)]


def _named(loc: str | None, source: Source) -> str | None:
    """The name in `loc("x")`, which may stand behind an alias. `loc("file":1:2)` has none."""
    text = source.location_aliases.get(loc[4:-1], loc) if loc else ""
    return Scanner(Source(text[4:])).string() if re.match(r'loc\("(?:[^"\\\n]|\\.)*+"[()]', text) else None


def _positions(
    types: Sequence[Type], exported: Sequence[tuple[str, int]], written: Sequence[tuple[str, int]] = ()
) -> dict[str, int]:
    """The text's names go before an exporter's, and those before their last keys. One that two share names neither."""
    starts, count = {}, 0
    for i, type in enumerate(types):
        if not isinstance(type, TupleType):
            starts[i] = count
        count += len(leaves([type]))
    keys = [(key[1] or key[2], i) for name, i in exported if (key := _LAST_KEY.search(name))]
    positions: dict[str, int] = {}
    for pairs in map(dict.fromkeys, (keys, exported, written)):
        uses = Counter(name for name, _ in pairs)
        positions |= {name: starts[i] for name, i in pairs if uses[name] == 1 and i in starts}
    return positions
