"""From what a user gives as a program, which may be text, a file or another library's object, to its `Source`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from pyre import progress
from pyre.diagnostics import Error, Location, Source, blame
from pyre.ir import Module
from pyre.registry import registry
from pyre.runtime.files import decode, first_bytes, read_file

_NO_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the surrogates that do not stand for a byte


class Imported(Source):
    """A program that is a module already. It is printed only for what needs its text."""

    def __init__(self, module: Module, name: str) -> None:
        self.module, self.name, self.first_line = module, name, 1
        self.location_aliases, self.blobs, self._known = {}, {}, (0, 1)

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        return str(self.module)


def read(source: object) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, Module):
        return Imported(source, "<module>")
    if isinstance(source, str):
        return _written(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return decode(bytes(source), "<string>")
    if isinstance(source, os.PathLike):
        return read_program(Path(source))
    kind = type(source).__name__
    if importer := registry().importer_of(source):
        return _imported(importer, source, kind, f"the importer of {kind} objects")
    hint = "; for another library's, pass str() of it" if kind == "Module" else ""
    others = "".join(f" or a {name}" for name in registry().names("importers") if not name.startswith("."))
    raise Error(f"a program is MLIR text (str or bytes) or a pathlib.Path{others}, not {kind}{hint}")


def _written(text: str) -> Source:
    suffix = "" if "\n" in text else os.path.splitext(text[-32:])[1].lower()
    if suffix == ".pyre":
        raise Error(f"a str is read as the program's text; for a compiled program, call pyre.load({text!r})")
    if suffix == ".mlir" or registry().is_foreign(suffix):
        raise Error(f"a str is read as the program's text; for a file, pass pathlib.Path({text!r})")
    if not text.isascii() and (found := _NO_CHARACTER.search(text)):
        raise Error(f"U+{ord(found[0]):04X} is not a character", Location(Source(text), found.start()))
    return Source(text.removeprefix("\ufeff"))


def importer_for(path: Path) -> Callable[[Path], str | Module] | None:
    return registry().importer(path.suffix) or registry().importer(path.suffix.lower())


def read_program(path: Path) -> Source:
    """The text in a file, or what a plugin's importer for its suffix makes of it."""
    if importer := importer_for(path):
        first_bytes(path, 0)  # a file that cannot be opened is no fault of the importer's
        return _imported(importer, path, str(path), f"the importer of {path.suffix} files")
    return decode(read_file(path), str(path))


def _imported(importer: Callable[[Any], object], given: object, name: str, who: str) -> Source:
    with progress.step(f"importing {Path(name).name}"), blame(who):
        match importer(given):
            case Module() as module:
                return Imported(module, name)
            case str(text):
                return Source(text, f"<{name} as MLIR>")
            case other:
                raise TypeError(f"it returned {type(other).__name__}, and not text or a pyre.Module")
