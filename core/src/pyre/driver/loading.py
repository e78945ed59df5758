"""From what is in a `.pyre` file, which may be an entry of the cache, to an executable."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Any

from pyre.claims.program import Chained
from pyre.diagnostics import Error, Source
from pyre.driver.variants import Specializing
from pyre.ir import FunctionType
from pyre.runtime.baked import target_for
from pyre.runtime.executable import Executable
from pyre.runtime.forms import check_form
from pyre.runtime.hidden import ASSERTIONS, SEEDED, STATE
from pyre.runtime.stateful import Stateful
from pyre.runtime.wrappers import WRAPPER, Wrapper, unnest
from pyre.target import Artifact, Program, Target, create_target
from pyre.text import AttributeParser

_WRAPPERS: dict[str, type[Wrapper]] = {wrapper.kind: wrapper for wrapper in (Stateful, Specializing, Chained)}
_NAMES = {"inputs": {str: int}, "results": {str: int}}
_HEADER = {"target": str, "functions": {str: str}, "names": {str: _NAMES}, "options": dict}


class Loader:
    """Opens one file, with the `options` that the user gives again."""

    def __init__(self, header: dict[str, Any], artifact: Artifact, path: str, options: Mapping[str, Any]) -> None:
        self._path, self._options = path, dict(options)
        self._header, self._artifact = header, artifact
        check_form({"names": {}, "options": {}} | self._header, _HEADER, "header")  # the first release wrote neither
        for function, names in header.get("names", {}).items():
            check_form(names.get("written", []), [int], f"header.names.{function}.written")
            check_form(names.get("quantized", {}), {str: [(int, float, float)]}, f"header.names.{function}.quantized")

    @cached_property
    def target(self) -> Target:
        """Unless another is set first, one that refuses the options which would have changed the stored code."""
        return target_for(self._path, self._header["target"], self._header.get("options"), self._options)

    def open_target(self, defaults: Mapping[str, Any]) -> Target:
        """Set a target that follows all the options, since no code can conflict with them."""
        self.target = create_target(self._header["target"], **{**defaults, **self._options})
        return self.target

    def on(self, target: Target) -> Loader:
        """The loader of a part that is for another target."""
        other = copy(self)
        other.target = target
        return other

    def program(self, artifact: Artifact) -> Program:
        if WRAPPER in artifact.metadata:
            kind, own, parts = unnest(artifact)
            if kind not in _WRAPPERS:
                raise Error(f"{self._path} holds a program of the kind '{kind}', which this Pyre lacks; upgrade Pyre")
            return _WRAPPERS[kind].load(own, parts, self)
        target = self.target
        try:
            return target.load(artifact)
        except (KeyError, TypeError, ValueError, AttributeError) as error:  # a plugin need not check its metadata
            raise Error(f"{self._path} is damaged: its header does not describe a program for {target.name}") from error

    def executable(self) -> Executable:
        program = self.program(_nested(self._header, self._artifact))
        functions = {name: stored_signature(name, text) for name, text in self._header["functions"].items()}
        return Executable(self.target, program, functions, self._header.get("names"))


def _nested(header: Mapping[str, Any], artifact: Artifact) -> Artifact:
    """The first release told of its wrappers by a flag in the header, and by sections among the target's."""
    if header.get("specializing"):
        return Specializing.nest(artifact, {})
    hidden = {name: data for name, data in artifact.sections.items() if name in (STATE, SEEDED, ASSERTIONS)}
    if WRAPPER in artifact.metadata or not hidden:
        return artifact
    return Stateful.nest(Artifact(sections=hidden), {"inner": artifact})


def stored_signature(name: str, text: str) -> FunctionType:
    return AttributeParser(Source(text, f"<stored type of @{name}>")).function_type()
