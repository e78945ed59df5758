"""From what a user gives as a program, which may be text, a file or another library's object, to its `Source`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from pyre import progress
from pyre.diagnostics import Error, Location, Source, blame
from pyre.ir import Module, verify
from pyre.plugin import Deferred
from pyre.registry import registry
from pyre.storage.files import decode, first_bytes, read_file

_NO_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the surrogates that do not stand for a byte
_PATH = re.compile(r"[\w.-]+/[\w./-]{1,200}")  # as a hub names a model
_CHECKPOINTS = ".pt", ".pth", ".safetensors"
_HEAD = 16  # bytes
_BY_FIRST_BYTES = {  # these importers take bytes too
    rb"\x08.[\x12\x1a\x22\x28\x32\x3a\x42]": ".onnx",
    rb"...\0TFL3": ".tflite",
    rb"ML\xefR.StableHLO_v": ".mlirbc",
    rb"[ -\x80]\0\0\0(\0\0){0,3}[ -~]\0[ -\xff]\0": ".jaxexport",  # a flatbuffer with no name, and a large root
}


class Imported(Source):
    """A program that was never text. It is printed only for what needs that."""

    def __init__(self, given: Module | Deferred, name: str, who: str = "the importer") -> None:
        self._given, self._who, self.name, self.first_line = given, who, name, 1
        self.location_aliases, self.blobs, self._known = {}, {}, (0, 1)

    @property
    def module(self) -> Module:
        """A module to look at, and not to change."""
        if isinstance(self._given, Deferred):
            self._given = self.fresh()
        return self._given

    def fresh(self) -> Module:
        """A verified module to use up. Nothing else holds the weights of one that is built for this."""
        with _importing(self.name, self._who):
            module = self._given.build() if isinstance(self._given, Deferred) else self._given.clone()
        verify(module)
        return module

    def identity(self) -> str | Module:
        """What the cache goes by."""
        with _importing(self.name, self._who):
            if isinstance(self._given, Deferred) and (key := self._given.key()) is not None:
                return f"\0{key}"  # no program's text starts so
        verify(self.module)
        return self.module

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        return str(self.module)


def read(source: object) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, Module | Deferred):
        return Imported(source, "<module>")
    if isinstance(source, str):
        return _written(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return read_bytes(bytes(source), "<string>")
    if isinstance(source, os.PathLike):
        return read_program(Path(source))
    kind = type(source).__name__
    if importer := registry().importer_of(source):
        return _imported(importer, source, kind, f"the importer of {kind} objects")
    if any(base.__module__ == "torch.nn.modules.module" for base in type(source).__mro__):
        raise Error(f"{kind} is a PyTorch module, and not yet a program; pass torch.export.export(module, inputs)")
    hint = "; for another library's, pass str() of it" if kind == "Module" else ""
    classes = ["pyre.Module", *(name for name in registry().names("importers") if not name.startswith("."))]
    wanted = f"MLIR text (str or bytes), a pathlib.Path or an instance of {' or '.join(classes)}"
    raise Error(f"a program is {wanted}, not {kind}{hint}")


def _written(text: str) -> Source:
    suffix = "" if "\n" in text else os.path.splitext(text[-32:])[1].lower()
    if suffix == ".pyre":
        raise Error(f"a str is read as the program's text; for a compiled program, call pyre.load({text!r})")
    if suffix == ".mlir" or registry().is_foreign(suffix):
        raise Error(f"a str is read as the program's text; for a file, pass pathlib.Path({text!r})")
    if _PATH.fullmatch(text):
        raise Error("a str is read as the program's text, and nothing is downloaded; pass a model file's pathlib.Path")
    if not text.isascii() and (found := _NO_CHARACTER.search(text)):
        raise Error(f"U+{ord(found[0]):04X} is not a character", Location(Source(text), found.start()))
    return Source(text.removeprefix("\ufeff"))


def _suffix_for(head: bytes) -> str:
    return next((suffix for magic, suffix in _BY_FIRST_BYTES.items() if re.match(magic, head, re.DOTALL)), "")


def format_of(path: Path) -> str | None:
    """The suffix whose importer reads this file, or None for text."""
    if named := next(filter(registry().is_foreign, (path.suffix, path.suffix.lower())), None):
        return named
    return _suffix_for(first_bytes(path, _HEAD)) or None if os.path.isfile(path) else None


def read_program(path: Path) -> Source:
    """The text in a file, or what a plugin's importer for its format makes of it."""
    if suffix := format_of(path):
        first_bytes(path, 0)  # a file that cannot be opened is no fault of the importer's
        return _imported(registry().importer(suffix), path, str(path), f"the importer of {suffix} files")
    if path.suffix in _CHECKPOINTS:
        raise Error(f"{path} is named as weights, which are no program; torch.export.save writes one to a .pt2 file")
    return read_bytes(read_file(path), str(path))


def read_bytes(data: bytes | memoryview, name: str) -> Source:
    if suffix := _suffix_for(bytes(data[:_HEAD])):
        return _imported(registry().importer(suffix), bytes(data), name, f"the importer of {suffix} files")
    return decode(data, name)


@contextmanager
def _importing(name: str, who: str) -> Iterator[None]:
    with progress.step(f"importing {Path(name).name}"), blame(who):
        yield


def _imported(importer: Callable[[Any], object], given: object, name: str, who: str) -> Source:
    with _importing(name, who):
        match importer(given):
            case Module() | Deferred() as made:
                return Imported(made, name, who)
            case str(text):
                return Source(text, f"<{name} as MLIR>")
            case other:
                raise TypeError(f"it returned {type(other).__name__}, and not text or a pyre.Module")
