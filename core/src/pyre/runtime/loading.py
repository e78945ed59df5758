"""From what is in a `.pyre` file, which may be an entry of the cache, to a program.

The core builds programs around those of targets. These wrappers nest in one artifact.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, ClassVar

from pyre.diagnostics import Error, Source
from pyre.ir import FunctionType
from pyre.runtime.baked import target_for
from pyre.runtime.compiled import Compiled
from pyre.storage.headers import check_form
from pyre.target import Artifact, Program, Target, create_target
from pyre.target.convention import ASSERTIONS, SEEDED, STATE
from pyre.text import AttributeParser

_NAMES = {"inputs": {str: int}, "results": {str: int}}
_HEADER = {"target": str, "functions": {str: str}, "names": {str: _NAMES}, "options": dict}
WRAPPER = "pyre.wrapper"  # in metadata, the kind of the wrapper that it belongs to; a target's own has none


class Wrapper(Program):
    """It stores itself with `nest`, and `Loader` finds its class again by `kind`."""

    kind: ClassVar[str]

    @classmethod
    @abstractmethod
    def load(cls, own: Artifact, parts: Mapping[str, Artifact], loader: Loader) -> Wrapper:
        """The program that gave these to `nest`. `loader.program` opens a part."""

    @classmethod
    def nest(cls, own: Artifact, parts: Mapping[str, Artifact]) -> Artifact:
        """One artifact for what it stores of itself, and what the programs inside it store."""
        return _nest(cls.kind, own, parts)


def _nest(kind: str, own: Artifact, parts: Mapping[str, Artifact]) -> Artifact:
    metadata = {WRAPPER: kind, "own": own.metadata, "parts": {name: p.metadata for name, p in parts.items()}}
    sections = {f"{name}/{key}": data for name, part in parts.items() for key, data in part.sections.items()}
    return Artifact(metadata, own.sections | sections)


def _unnest(artifact: Artifact) -> tuple[str, Artifact, dict[str, Artifact]]:
    """A wrapper's kind, and what it gave to `nest`."""
    metadata = artifact.metadata
    check_form(metadata, {WRAPPER: str, "own": dict, "parts": {str: dict}}, "metadata")
    own, parts = Artifact(metadata["own"]), {name: Artifact(each) for name, each in metadata["parts"].items()}
    for key, data in artifact.sections.items():
        name, _, rest = key.partition("/")
        owner, key = (parts[name], rest) if name in parts else (own, key)
        owner.sections[key] = data
    return metadata[WRAPPER], own, parts


class Loader:
    """Opens one file, with the `options` that the user gives again. It may hold these `wrappers`."""

    def __init__(
        self,
        header: dict[str, Any],
        artifact: Artifact,
        path: str,
        options: Mapping[str, Any],
        wrappers: Iterable[type[Wrapper]],
    ) -> None:
        self._wrappers = {wrapper.kind: wrapper for wrapper in wrappers}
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
            kind, own, parts = _unnest(artifact)
            if kind not in self._wrappers:
                raise Error(f"{self._path} holds a program of the kind '{kind}', which this Pyre lacks; upgrade Pyre")
            return self._wrappers[kind].load(own, parts, self)
        target = self.target
        try:
            return target.load(artifact)
        except (KeyError, TypeError, ValueError, AttributeError) as error:  # a plugin need not check its metadata
            raise Error(f"{self._path} is damaged: its header does not describe a program for {target.name}") from error

    def compiled(self) -> Compiled:
        program = self.program(_upgraded(self._header, self._artifact))
        functions = {name: stored_signature(name, text) for name, text in self._header["functions"].items()}
        return Compiled(self.target, program, functions, self._header.get("names"))


def _upgraded(header: Mapping[str, Any], artifact: Artifact) -> Artifact:
    """The first release told of its wrappers by a flag in the header, and by sections among the target's."""
    if header.get("specializing"):
        return _nest("variants", artifact, {})
    hidden = {name: data for name, data in artifact.sections.items() if name in (STATE, SEEDED, ASSERTIONS)}
    if WRAPPER in artifact.metadata or not hidden:
        return artifact
    return _nest("stateful", Artifact(sections=hidden), {"inner": artifact})


def stored_signature(name: str, text: str) -> FunctionType:
    return AttributeParser(Source(text, f"<stored type of @{name}>")).function_type()
