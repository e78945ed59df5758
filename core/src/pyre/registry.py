"""Finds the installed plugins, and looks up what they provide."""

from __future__ import annotations

import importlib
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import pluggy

from pyre.diagnostics import Error, blame, suggest
from pyre.isolation import isolated
from pyre.plugin import API_VERSION, Entry, Extension, Hooks, Lowering, Pipeline

__all__ = ["Registry", "registry"]

_log = logging.getLogger("pyre")
_RECORDS: dict[str, Any] = {
    "dialects": Entry,
    "passes": Entry | Pipeline,
    "extensions": Extension,
    "lowerings": Lowering,
    "targets": Entry,
    "commands": Entry,
    "importers": Entry,
    "views": Entry,
    "test_programs": Entry,
}

# Pyre's own plugins, which the core never imports. A pass goes by the first word of its name.
_PACKAGES = {
    "pyre-plugin-std": "func arith math complex tensor linalg scf cf affine index shape size ml_program random quant",
    "pyre-plugin-stablehlo": "stablehlo chlo mhlo sdy tm_tensor .jaxexport .mlirbc"
    " jax.export.Exported jax.stages.Lowered",
    "pyre-plugin-tosa": "tosa .tosa",
    "pyre-plugin-tflite": ".tflite",
    "pyre-plugin-onnx": ".onnx onnx.ModelProto",
    "pyre-plugin-torch": ".pt2 torch.export.ExportedProgram",
    "pyre-plugin-codegen": "kernel",
    "pyre-plugin-x86": "x86",
    "pyre-plugin-arm": "aarch64",
    "pyre-plugin-riscv": "riscv32",
    "pyre-plugin-spirv": "spirv spv translate",
}


@dataclass
class Plugin:
    """One plugin, with the records that its hooks returned, by kind."""

    name: str
    version: str
    package: str
    provides: dict[str, list[Any]] = field(default_factory=dict)


class Registry:
    def __init__(self) -> None:
        self.plugins: list[Plugin] = []
        self._manager = pluggy.PluginManager("pyre")
        self._manager.add_hookspecs(Hooks)
        self._loaded: dict[tuple[str, str], Any] = {}

    @isolated
    def discover(self) -> None:
        """Load the entry points one by one, so that a broken plugin costs only a warning."""
        for point in sorted(entry_points(group="pyre"), key=lambda p: p.name):
            name, version = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
            try:
                self.add(point.load(), name, version)
            except (Exception, SystemExit) as error:
                _log.warning("warning: skipping the plugin %s: %s: %s", name, type(error).__name__, error)

    def add(self, hooks: object, name: str, version: str = "") -> Plugin:
        """Register a module or an object that has hooks."""
        plugin = Plugin(name, version, getattr(hooks, "__name__", "").partition(".")[0])
        if (needed := getattr(hooks, "REQUIRES_API", 1)) > API_VERSION:
            raise ImportError(
                f"it needs version {needed} of the plugin API, and this Pyre has {API_VERSION}; upgrade Pyre"
            )
        try:
            self._manager.register(hooks)
            self._manager.check_pending()
            others = self._manager.get_plugins() - {hooks}
            for kind, expected in _RECORDS.items():
                answers = self._manager.subset_hook_caller(f"pyre_{kind}", others)()
                plugin.provides[kind] = [record for answer in answers for record in answer]
                if wrong := [record for record in plugin.provides[kind] if not isinstance(record, expected)]:
                    raise TypeError(f"pyre_{kind} returned {wrong[0]!r}, which is not one of its records")
        finally:
            if self._manager.is_registered(hooks):
                self._manager.unregister(hooks)
        self.plugins.append(plugin)
        self._loaded.clear()
        return plugin

    @contextmanager
    def including(self, hooks: object, name: str = "test") -> Iterator[None]:
        """Have a plugin for the length of a `with` block, without installing it."""
        plugin = self.add(hooks, name)
        try:
            yield
        finally:
            self.plugins.remove(plugin)
            self._loaded.clear()

    def records(self, kind: str) -> list[Any]:
        return [record for plugin in self.plugins for record in plugin.provides[kind]]

    def is_own(self, dialect: str) -> bool:
        """Whether a dialect is released together with the core."""
        return dialect == "builtin" or any(dialect in names.split() for names in _PACKAGES.values())

    def names(self, kind: str) -> list[str]:
        return sorted({record.name for record in self.records(kind)})

    def is_foreign(self, suffix: str) -> bool:
        """Whether files with this suffix need an importer, be that installed or not."""
        return suffix.startswith(".") and suffix in {*self.names("importers"), *" ".join(_PACKAGES.values()).split()}

    def importer(self, suffix: str) -> Any:
        """What converts files with this suffix, or None if they are text already."""
        return self.load("importers", suffix) if self.is_foreign(suffix) else None

    def importer_of(self, thing: object) -> Any:
        """What converts such an object, or None. A library that is not imported yet cannot have made it."""
        for name in self.names("importers"):
            module, _, kind = name.rpartition(".")
            if isinstance(thing, getattr(sys.modules.get(module), kind, ())):
                return self.load("importers", name)
        return None

    def find(self, kind: str, name: str) -> tuple[Plugin, Any]:
        """The one dialect, pass, target or command called `name`, and its plugin."""
        found = [(p, record) for p in self.plugins for record in p.provides[kind] if record.name == name]
        what = f"{'pass' if kind == 'passes' else kind[:-1]} '{name}'"
        if len(found) > 1:
            raise Error(f"the {what} is provided by both {found[0][0].name} and {found[1][0].name}; uninstall one")
        if not found:
            if package := self.missing_package(name):
                raise Error(f"the {what} is not installed; it comes with {package}")
            if kind == "targets":
                known = f"'host' is this machine's CPU, and the installed ones are {', '.join(self.names(kind))}"
                raise Error(f"unknown {what}: {known}{suggest(name, ['host', *self.names(kind)])}")
            raise Error(f"unknown {what}{suggest(name, self.names(kind))}")
        return found[0]

    def missing_package(self, name: str) -> str | None:
        """The package of Pyre's own that has something called `name`, if that package is not installed."""
        word, installed = name.partition("-")[0], {plugin.name for plugin in self.plugins}
        return next((p for p, names in _PACKAGES.items() if word in names.split() and p not in installed), None)

    def load(self, kind: str, name: str) -> Any:
        """Import what an entry refers to."""
        if (kind, name) not in self._loaded:
            plugin, entry = self.find(kind, name)
            assert isinstance(entry, Entry)
            with blame(f"loading {entry.reference} of {plugin.name}"):
                self._loaded[kind, name] = resolve(entry.reference)
        return self._loaded[kind, name]


def resolve(reference: str) -> Any:
    """What "module:attribute" stands for."""
    module, _, attribute = reference.partition(":")
    return getattr(importlib.import_module(module), attribute)


@cache
def registry() -> Registry:
    """The process's registry, filled from the entry points on first use."""
    found = Registry()
    found.discover()
    return found
