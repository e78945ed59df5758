"""The names by which users know a function's arguments and results. The IR's values have none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any, NotRequired, TypedDict

from pyre.diagnostics import Error, Location, Source, plural
from pyre.ir import Constant, Dictionary, FunctionLike, Module, TupleType, Type, f32, i64, leaves
from pyre.ir.spelling.scanner import Scanner

_OWN, _WRITTEN = "pyre.name", "pyre.written"
_ATTRIBUTES = "jax.arg_info", "jax.result_info", "tf_saved_model.index_path", "ml_program.identifier"
_NUMBERED = re.compile(r"(?:arg|%)\d+")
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
    written: NotRequired[list[int]]  # the inputs whose new values are the last results
    quantized: NotRequired[dict[str, list[Any]]]  # for "inputs" and "results", positions with scales and zero points


def names_in(module: Module) -> dict[str, Names]:
    return {function.sym_name: names_of(function) for function in module.entry_points}


def labels_in(module: Module) -> Dictionary:
    """For each public function, what is known of its first inputs and results: `name`, `scale` and `zero_point`."""

    def listed(names: Names, side: str) -> tuple[Dictionary, ...]:
        positions: Mapping[str, int] = names[side]  # type: ignore[literal-required]
        scales = {i: (scale, point) for i, scale, point in names.get("quantized", {}).get(side, ())}
        return tuple(
            Dictionary(
                {"name": label(positions, i) or ""}
                | (
                    {"scale": Constant(scales[i][0], f32), "zero_point": Constant(scales[i][1], i64)}
                    if i in scales
                    else {}
                )
            )
            for i in range(max([*positions.values(), *scales], default=-1) + 1)
        )

    return Dictionary({f: (listed(n, "inputs"), listed(n, "results")) for f, n in names_in(module).items()})


def names_of(function: FunctionLike) -> Names:
    signature, place = function.function_type, function.loc
    inputs, results = (_attributed(function, field, *_ATTRIBUTES) for field in ("arg_attrs", "res_attrs"))
    written = []
    if isinstance(place, FunctionLocation):
        written = [(name if name[1:].isdigit() else name[1:], i) for i, (name, _) in enumerate(place.arguments)]
        inputs += [(name, i) for i, (_, loc) in enumerate(place.arguments) if (name := _named(loc, place.source))]
    names = Names(
        inputs=_positions(signature.inputs, inputs, written, _attributed(function, "arg_attrs", _OWN)),
        results=_positions(signature.results, results, _attributed(function, "res_attrs", _OWN)),
    )
    if changed := [i for i, attrs in enumerate(getattr(function, "arg_attrs", None) or ()) if _WRITTEN in attrs]:
        names["written"] = changed
    sides = {"inputs": ("arg_attrs", signature.inputs), "results": ("res_attrs", signature.results)}
    quantized = {
        side: _quantized(getattr(function, field, None) or (), types) for side, (field, types) in sides.items()
    }
    if any(quantized.values()):
        names["quantized"] = quantized
    return names


def _quantized(attrs: Sequence[Dictionary], types: Sequence[Type]) -> list[Any]:
    """The position, the scale and the zero point of each tensor that has them as attributes, or in its element type."""
    found, position = [], 0
    for own, type in zip(attrs or [Dictionary()] * len(types), types):
        match own.get("pyre.scale"), own.get("pyre.zero_point"), getattr(type.element, "scales", ()):
            case Constant() as scale, Constant() as point, _ if (scale.type, point.type) == (f32, i64):
                found.append([position, scale.item(), point.item()])
            case _, _, [scale]:
                found.append([position, scale, *type.element.zero_points])  # type: ignore[attr-defined]
        position += len(leaves([type]))
    return [row for row in found if isfinite(row[1])]


def input_names(function: FunctionLike) -> list[str | None]:
    """The name by which a user best knows each input."""
    names = names_of(function)["inputs"]
    return [label(names, i) for i in range(len(leaves(function.function_type.inputs)))]


def set_names(
    function: FunctionLike,
    inputs: Sequence[str | None] = (),
    results: Sequence[str | None] = (),
    *,
    moved: bool = False,
) -> None:
    """Name the first arguments and results of a `func.func`. None leaves one as it is.

    `moved` says that the arguments are no longer those of its text, whose `%names` and locations then name nothing.
    """
    if moved and function.loc:
        function.loc = FunctionLocation(function.loc, ())
    signature = function.function_type
    for field, what, names, count in (
        ("arg_attrs", "argument", inputs, len(signature.inputs)),
        ("res_attrs", "result", results, len(signature.results)),
    ):
        if len(names) > count:
            raise Error(f"@{function.sym_name} has {plural(count, what)}, but got {len(names)} names for them")
        attrs = list(function.attrs.get(field) or [Dictionary()] * count)
        for i, name in enumerate(names):
            attrs[i] = attrs[i] if name is None else Dictionary({**attrs[i], _OWN: name})
        if any(attrs):
            function.attrs[field] = tuple(attrs)


def spellings(names: Mapping[str, int], count: int) -> dict[str, int]:
    """Each way to refer to one of `count` values: by a name, with or without `%`, or by its position."""
    known = {f"arg{i}": i for i in range(count)} | {name: i for name, i in names.items() if i < count}
    return {f"%{name}": i for name, i in known.items()} | {str(i): i for i in range(count)} | known


def label(names: Mapping[str, int], position: int) -> str | None:
    """The name that best tells a user which value this is."""
    return next(
        (name for name in reversed([*names]) if names[name] == position and not _NUMBERED.fullmatch(name)), None
    )


def _attributed(function: FunctionLike, field: str, *keys: str) -> list[tuple[str, int]]:
    found = [(attrs.get(key), i) for i, attrs in enumerate(getattr(function, field, None) or ()) for key in keys]
    paths = [(path[0] if isinstance(path, tuple) and len(path) == 1 else path, i) for path, i in found]
    return [(name, i) for name, i in paths if isinstance(name, str)]


def _named(loc: str | None, source: Source) -> str | None:
    """The name in `loc("x")`, which may stand behind an alias. `loc("file":1:2)` has none."""
    text = source.location_aliases.get(loc[4:-1], loc) if loc else ""
    return Scanner(Source(text[4:])).string() if re.match(r'loc\("(?:[^"\\\n]|\\.)*+"[()]', text) else None


def _positions(
    types: Sequence[Type], exported: Sequence[tuple[str, int]], *others: Sequence[tuple[str, int]]
) -> dict[str, int]:
    """Each list of names overrules those before it, and the exporter's their last keys. One that two share is none."""
    starts, count = {}, 0
    for i, type in enumerate(types):
        if not isinstance(type, TupleType):
            starts[i] = count
        count += len(leaves([type]))
    keys = [(key[1] or key[2], i) for name, i in exported if (key := _LAST_KEY.search(name))]
    positions: dict[str, int] = {}
    for pairs in map(dict.fromkeys, (keys, exported, *others)):
        uses = Counter(name for name, _ in pairs)
        positions |= {name: starts[i] for name, i in pairs if uses[name] == 1 and i in starts}
    return positions
