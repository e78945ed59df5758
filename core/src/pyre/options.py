"""Options of passes and targets: declared as typed parameters, given as values or as strings."""

from __future__ import annotations

import inspect
import operator
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal

from pyre.diagnostics import Error, suggest

_BOOLEANS = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}
_LISTS: dict[Any, type] = {tuple: tuple, list: list, Sequence: tuple}


@cache
def declared(owner: Callable[..., Any]) -> dict[str, Any]:
    """The options of a function or a dataclass, with their types: its parameters that have defaults."""
    parameters = [p for p in inspect.signature(owner).parameters.values() if p.default is not p.empty]
    if inspect.isfunction(owner):  # the types of its other parameters may be imported only for a type checker
        written = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
        hints = typing.get_type_hints(types.SimpleNamespace(__annotations__=written), inspect.unwrap(owner).__globals__)
    else:
        hints = typing.get_type_hints(owner) if parameters else {}
    return {p.name: hints.get(p.name, str | None if p.default is None else type(p.default)) for p in parameters}


def convert(owner: Callable[..., Any], what: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments for `owner`. Dashes in a name count as underscores."""
    known, options = declared(owner), {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in known:
            names = sorted(name.replace("_", "-") for name in known)
            listing = f"its options are {', '.join(names)}" if names else "it has none"
            raise Error(f"unknown option '{key}' of {what}: {listing}{suggest(key, names)}")
        options[name] = convert_one(key, what, value, known[name])
    return options


def convert_one(key: str, what: str, value: Any, kind: Any) -> Any:
    try:
        return _convert(value, kind)
    except (TypeError, ValueError, KeyError):
        raise Error(f"the option '{key}' of {what} must be {describe(kind)}, not {value!r}") from None


def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    """A generic type's origin and arguments. A list that names no type for its items holds strings."""
    return (kind, (str,)) if kind in _LISTS else (typing.get_origin(kind), typing.get_args(kind))


def _convert(value: Any, kind: Any) -> Any:
    origin, arguments = _parts(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _convert(value, arguments[0])
    if origin is Literal:
        return {str(choice): choice for choice in arguments}[str(value)]
    if origin in _LISTS:
        items = [item for item in value.split(",") if item] if isinstance(value, str) else value
        return _LISTS[origin](_convert(item, arguments[0]) for item in items)
    if isinstance(value, str):
        return _BOOLEANS[value.lower()] if kind is bool else kind(value)
    if kind is str or (kind is bool and value not in (True, False)):
        raise TypeError
    return operator.index(value) if kind is int else kind(value)


def spelled(value: Any) -> str:
    """An option's value as a command line gives it."""
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def describe(kind: Any) -> str:
    origin, arguments = _parts(kind)
    if origin is Literal:
        return f"one of {', '.join(map(str, arguments))}"
    if origin:
        return ("a list, each " if origin in _LISTS else "") + describe(arguments[0])
    return {bool: "true or false", int: "an integer", float: "a number"}.get(kind, "a string")
