"""Programs that the core builds around those of targets, and how they nest in one artifact."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from pyre.runtime.forms import check_form
from pyre.target import Artifact, Program

if TYPE_CHECKING:
    from pyre.driver.loading import Loader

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
        metadata = {WRAPPER: cls.kind, "own": own.metadata, "parts": {name: p.metadata for name, p in parts.items()}}
        sections = {f"{name}/{key}": data for name, part in parts.items() for key, data in part.sections.items()}
        return Artifact(metadata, own.sections | sections)


def unnest(artifact: Artifact) -> tuple[str, Artifact, dict[str, Artifact]]:
    """A wrapper's kind, and what it gave to `nest`."""
    metadata = artifact.metadata
    check_form(metadata, {WRAPPER: str, "own": dict, "parts": {str: dict}}, "metadata")
    own, parts = Artifact(metadata["own"]), {name: Artifact(each) for name, each in metadata["parts"].items()}
    for key, data in artifact.sections.items():
        name, _, rest = key.partition("/")
        owner, key = (parts[name], rest) if name in parts else (own, key)
        owner.sections[key] = data
    return metadata[WRAPPER], own, parts
