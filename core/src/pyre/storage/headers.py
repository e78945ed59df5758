"""Checks that what a `.pyre` file's header holds has the form that its reader expects.

A library would slow every start that finds its program in the cache: pydantic takes as long to import as numpy does.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any

from pyre.diagnostics import Error

_NAMES = {
    int: "a whole number from 0 to 2^63 - 1",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}


def damaged(reason: str) -> Error:
    return Error(f"the compiled program is damaged: {reason}")


def check_keys(keys: Collection[str], place: str, *needed: str) -> None:
    for key in needed:
        if key not in keys:
            raise damaged(f"'{key}' is missing from its {place}")


def check_form(value: Any, form: Any, place: str) -> None:
    """Raise `pyre.Error` unless `value`, which was read from JSON and is called `place`, has this form.

    A form is a type in `_NAMES`, `object` for anything, `[form]` for a list of any length, a tuple of forms for a list
    of that length, `{str: form}` for an object with any keys, or `{"key": form}` for one with at least these.
    """
    match form, value:
        case type(), _ if _is_a(value, form):
            pass
        case list([each]), list():
            check_form(value, (each,) * len(value), place)
        case tuple(), list() if len(value) == len(form):
            for i, (item, each) in enumerate(zip(value, form)):
                check_form(item, each, f"{place}[{i}]")
        case dict(), dict():
            fields = dict.fromkeys(value, form[str]) if str in form else form
            check_keys(value, place, *fields)
            for key, each in fields.items():
                check_form(value[key], each, f"{place}.{key}")
        case _:
            raise damaged(f"its {place} must be {_describe(form)}, not {json.dumps(value)[:60]}")


def _is_a(value: Any, kind: type) -> bool:
    if kind is int:
        return type(value) is int and 0 <= value < 1 << 63
    return isinstance(value, (int, float) if kind is float else kind)


def _describe(form: Any) -> str:
    if isinstance(form, tuple):
        return f"a list of {len(form)}"
    return _NAMES[form if isinstance(form, type) else type(form)]
