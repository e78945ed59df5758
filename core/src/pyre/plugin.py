"""All that a plugin's entry-point module imports: the hooks, and the records that they return.

A plugin is a module named in the entry-point group `pyre`. Its hooks return names and
`"module:attribute"` references, which are imported on first use.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pluggy

from pyre.collector import collector_paused
from pyre.isolation import isolated

__all__ = [
    "API_VERSION",
    "Deferred",
    "Entry",
    "Extension",
    "Lowering",
    "Pipeline",
    "collector_paused",
    "hookimpl",
    "isolated",
]

API_VERSION = 2  # a plugin that needs a later one says so with `REQUIRES_API = 3` in its module

hookimpl = pluggy.HookimplMarker("pyre")
_hookspec = pluggy.HookspecMarker("pyre")


@dataclass(frozen=True)
class Entry:
    """A dialect, a pass, a target, a command or the like, by name."""

    name: str
    reference: str
    summary: str = ""
    needs: str = ""  # for a target, a module without which it can load programs but not compile them

    @property
    def is_lacking(self) -> bool:
        return bool(self.needs) and importlib.util.find_spec(self.needs) is None


@dataclass(frozen=True)
class Pipeline:
    """A name for a list of passes. `@slot` in `passes` stands for what plugins add to that slot."""

    name: str
    passes: str
    summary: str = ""


@dataclass(frozen=True)
class Extension:
    """Passes to run wherever a pipeline says `@slot`. Those with a lower `order` run first."""

    slot: str
    passes: str
    order: int = 0


@dataclass(frozen=True)
class Lowering:
    """`pipeline` rewrites every op of `dialect` as ops of the dialects `into`."""

    dialect: str
    into: Collection[str]
    pipeline: str


@dataclass(frozen=True)
class Deferred:
    """What an importer may give in place of a module, so that a model that the cache has is never built.

    `build` makes a new module each time. `key` gives a text that changes whenever that would, or else None.
    """

    build: Callable[[], Any]
    key: Callable[[], str | None]


class Hooks:
    """What a plugin may implement. The order in which plugins are called never matters."""

    @_hookspec
    def pyre_dialects(self) -> Iterable[Entry]:
        """Each refers to a `pyre.ir.Dialect`. An older name for a dialect is one more entry."""
        return ()

    @_hookspec
    def pyre_passes(self) -> Iterable[Entry | Pipeline]:
        """Each entry refers to a function that changes a module; its keyword arguments are its options."""
        return ()

    @_hookspec
    def pyre_extensions(self) -> Iterable[Extension]:
        """Passes for the slots of other plugins' pipelines."""
        return ()

    @_hookspec
    def pyre_lowerings(self) -> Iterable[Lowering]:
        """How to get from a dialect toward those that targets accept."""
        return ()

    @_hookspec
    def pyre_targets(self) -> Iterable[Entry]:
        """Each refers to a subclass of `pyre.target.Target`."""
        return ()

    @_hookspec
    def pyre_commands(self) -> Iterable[Entry]:
        """Each refers to a function that typer can make a command of. The core's own commands keep their names."""
        return ()

    @_hookspec
    def pyre_importers(self) -> Iterable[Entry]:
        """Each is named by a file suffix, such as `.tflite`, or by a class, such as `jax.export.Exported`.

        It refers to a function from such a path or object to a `pyre.Module`, a `Deferred`, or MLIR text.
        """
        return ()

    @_hookspec
    def pyre_views(self) -> Iterable[Entry]:
        """Each refers to a function from a prepared function and its inputs to HTML, for `pyre view`'s last tab."""
        return ()

    @_hookspec
    def pyre_test_programs(self) -> Iterable[Entry]:
        """Each refers to a dict of programs by name, which every target should run as the interpreter does."""
        return ()
