"""All that writing LLVM IR needs to know of a target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pyre_codegen.machine import Machine
from pyre_llvm.ir.function import Rule


class Subtarget(NamedTuple):
    """Each is as the member of `LLVMTarget` that has its name."""

    machine: Machine
    rules: Mapping[str, Rule]
    attributes: str
    target_machine: Mapping[str, str]
    float_mode: tuple[str, int] | None

    def adding(self, attributes: str) -> Subtarget:
        return self._replace(attributes=f"{self.attributes} {attributes}")
