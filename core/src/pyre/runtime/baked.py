"""The options that are baked into a program's code: those that change its target's fingerprint."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from pyre.diagnostics import Error
from pyre.options import convert, declared, spelled
from pyre.target import Target, create_target
from pyre.target.lookup import target_class

# These are chosen anew at each load, even where a fingerprint has them.
_WHILE_RUNNING = {"cache", "device", "openmp", "seed", "threads"}


def baked_options(target: Target) -> dict[str, Any]:
    """As few of its options as make a target generate the same code."""
    given, defaults = dataclasses.asdict(target.options), dataclasses.asdict(target.Options())
    running = {key: value for key, value in given.items() if key in _WHILE_RUNNING}
    baked = {key: value for key, value in given.items() if key not in running and value != defaults[key]}
    for key in list(baked):
        rest = {other: value for other, value in baked.items() if other != key}
        if _same_code(target.name, running | baked, running | rest):
            baked = rest
    return baked


def target_for(path: str, name: str, stored: Mapping[str, Any] | None, given: Mapping[str, Any]) -> Target:
    """The target of a file whose code has the options `stored`, which a file of the first release does not say."""
    kind: Any = target_class(name, {}).Options
    options = convert(kind, f"the target {name}", given)
    baked = {key: value for key, value in (stored or {}).items() if key in declared(kind)}
    base = baked | {key: value for key, value in options.items() if key in _WHILE_RUNNING}
    if stored is None:  # either value of a switch may be the wrong one
        base = {key: not value for key, value in options.items() if isinstance(value, bool)} | base
    if not _same_code(name, base, base | options):
        key = next((k for k in options if not _same_code(name, base, base | {k: options[k]})), ", ".join(options))
        had = (
            ", with options that it does not record"
            if stored is None
            else f" with {key}={spelled(baked.get(key, getattr(kind, key, '')))}"
        )
        raise Error(f"{path} is compiled already{had}; to change the option '{key}', compile the program again")
    return create_target(name, **base | options)


def _same_code(name: str, first: dict[str, Any], second: dict[str, Any]) -> bool:
    try:
        return first == second or (
            create_target(name, **first).fingerprint() == create_target(name, **second).fingerprint()
        )
    except Error:  # some options hold only together, such as an ABI and the features that it needs
        return False
