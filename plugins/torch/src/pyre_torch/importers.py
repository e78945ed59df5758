"""The importers. They load without PyTorch, which only a call needs."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pyre import Error, Module


def from_object(program: Any) -> Module:
    from pyre_torch.programs import module_of

    return module_of(program, "ExportedProgram")


def from_file(path: Path) -> Module:
    if not find_spec("torch"):
        raise Error(f"reading {path} needs PyTorch: pip install torch")
    from pyre_torch.programs import load, module_of

    return module_of(load(path), str(path))
