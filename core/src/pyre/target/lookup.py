"""From a name and options to an installed target."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from pyre import system
from pyre.diagnostics import Error, InternalError, blame
from pyre.options import convert
from pyre.registry import registry
from pyre.target.interface import Target

_log = logging.getLogger("pyre")


def create_target(name: str, /, **options: Any) -> Target:
    """The target `name` with these options. `host` is the one that runs natively here."""
    kind = target_class(name, options)
    with blame(f"the target {kind.name}"):
        return kind(kind.Options(**convert(kind.Options, f"the target {kind.name}", options)))


def target_class(name: str, options: Mapping[str, Any], within: tuple[str, ...] = ()) -> type[Target]:
    kind = _host(options) if name == "host" else _installed(str(name))
    if not kind.rest:
        return kind
    from pyre.target.split import joined

    if kind.name in within:
        raise Error(f"the targets leave the rest to each other: {' -> '.join((*within, kind.name))}")
    return joined(kind, target_class(kind.rest, {}, (*within, kind.name)))


def _installed(name: str) -> type[Target]:
    kind = registry().load("targets", name)
    # A stored program finds its target again by that name.
    if not (isinstance(kind, type) and issubclass(kind, Target) and getattr(kind, "name", None) == name):
        plugin, entry = registry().find("targets", name)
        wanted = f"a subclass of pyre.target.Target with name = '{name}'"
        raise InternalError(f"internal error in {plugin.name}: {entry.reference} must be {wanted}")
    return kind


def _host(options: Mapping[str, Any]) -> type[Target]:
    machine, entries = system.HERE.architecture, registry().records("targets")
    lacking = {entry.name: entry.needs for entry in entries if entry.is_lacking}
    # Each target that is asked must be imported, so one that is named like this machine goes first.
    for name in sorted(
        sorted({entry.name for entry in entries} - lacking.keys()), key=lambda n: not machine.startswith(n)
    ):
        try:
            kind = _installed(name)
        except Error as error:
            _log.warning("warning: skipping the target %s: %s", name, error.message)
            continue
        if kind.is_host():
            if not (fault := _fault(name, options)):
                return kind
            _log.warning("note: the target %s fails on %s, so the interpreter is used: %s", name, system.HERE, fault)
            return _installed("interpreter")
    package = registry().missing_package(machine.partition("_")[0])
    hint = f"; {package} has one" if package else ""
    if lacking:
        needed = " and ".join(sorted(set(lacking.values())))
        hint += f"; without {needed}, which is not installed, these are missing: {', '.join(sorted(lacking))}"
    _log.warning("note: no installed target runs natively on this machine, so the interpreter is used%s", hint)
    return _installed("interpreter")


def _fault(name: str, options: Mapping[str, Any]) -> str:
    if system.HERE.has_been_run:
        return ""
    from pyre.target.trial import fault

    return fault(name, options)
