"""A program with what its `.pyre` file says about it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pyre.ir import FunctionType
from pyre.runtime.baked import baked_options
from pyre.storage.artifact import encode_artifact
from pyre.target import Program, Target
from pyre.text.names import Names


class Compiled:
    """`functions` has the signature of each public function."""

    def __init__(
        self,
        target: Target,
        program: Program,
        functions: Mapping[str, FunctionType],
        names: Mapping[str, Names] | None = None,
    ) -> None:
        self.target, self.program, self.functions = target, program, dict(functions)
        self.names = dict(names or {})

    def encoded(self) -> list[memoryview]:
        """The pieces of its `.pyre` file."""
        return encode_artifact(self.header(), self.program.store())

    def header(self) -> dict[str, Any]:
        header: dict[str, Any] = {
            "target": self.target.name,
            "functions": {n: str(t) for n, t in self.functions.items()},
            "names": self.names,
        }
        if self.program.is_finished:
            header["options"] = baked_options(self.target)
        return header
