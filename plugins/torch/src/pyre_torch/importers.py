"""The importers. They load without PyTorch, and a file that is in the cache never imports it."""

from __future__ import annotations

import hashlib
import re
import zipfile
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pyre import Error, Module
from pyre.plugin import Deferred

_OTHER_LIBRARY = re.compile(rb"torch\.ops\.(?!(aten|prims|higher_order)\.)")


def from_object(program: Any) -> Deferred:
    from pyre_torch.cache_keys import key_of
    from pyre_torch.exported import module_of

    return Deferred(partial(module_of, program, "ExportedProgram"), partial(key_of, program))


def from_file(path: Path) -> Deferred:
    if not zipfile.is_zipfile(path):
        raise Error(f"{path} is cut short, or is not a file that torch.export.save has written")
    if not find_spec("torch"):
        raise Error(f"reading {path} needs PyTorch: pip install torch")
    return Deferred(partial(_module, path), partial(_key, path))


def _module(path: Path) -> Module:
    from pyre_torch.exported import module_of, relaying
    from pyre_torch.pt2 import load

    with relaying(f"cannot load {path}"):
        program = load(path)
    return module_of(program, str(path))


def _key(path: Path) -> str | None:
    """None if it has operators of another library, whose meaning the file does not hold."""
    try:
        with zipfile.ZipFile(path) as archive:
            if any(_OTHER_LIBRARY.search(archive.read(name)) for name in archive.namelist() if name.endswith(".json")):
                return None
    except zipfile.BadZipFile as error:
        raise Error(f"{path} is damaged: {error}") from None
    with path.open("rb") as file:
        return ascii((path.name, version("torch"), hashlib.file_digest(file, "sha256").hexdigest()))
