"""Reading and writing files, with a diagnostic for each failure."""

from __future__ import annotations

import json
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pyre import system
from pyre.diagnostics import Error, Source, reporting

_BINARY_FORMATS = {  # by a pattern for their first bytes
    rb"ML\xefR": "MLIR bytecode; `mlir-opt FILE` or `stablehlo-translate --deserialize FILE` prints it as text",
    rb"\x89PYRE": "a compiled program; `pyre run FILE` and `pyre.load` take it",
    rb"\x03\x02#\x07|\x07#\x02\x03": "a SPIR-V binary; `pyre translate --deserialize-spirv FILE` prints it as text",
    rb"...\0TOSA": "a TOSA flatbuffer; give it as a file whose name ends in .tosa",
    rb"\x1f\x8b": "compressed; `gzip -dc FILE` prints it as text",
    rb"\xfd7zXZ": "compressed; `xz -dc FILE` prints it as text",
    rb"BZh[1-9]1AY&": "compressed; `bzip2 -dc FILE` prints it as text",
    rb"\(\xb5/\xfd": "compressed; `zstd -dc FILE` prints it as text",
    rb"BC\xc0\xde": "LLVM bitcode, not MLIR text",
    rb"\x7fELF": "an object file, not MLIR text",
    rb"\x93NUMPY": "a numpy array, not MLIR text",
    rb"PK\x03\x04": "a zip archive, not MLIR text",
}


def aligned(size: int) -> memoryview:
    """New memory that starts on a page."""
    raw = np.empty(size + mmap.PAGESIZE, np.uint8)
    return raw.data[-raw.ctypes.data % mmap.PAGESIZE :][:size]


def aligned_copy(data: bytes | memoryview) -> memoryview:
    memory = aligned(len(data))
    memory[:] = data
    return memory.toreadonly()


def read_file(path: Path, *, share: bool = False) -> memoryview:
    """Its bytes, read-only and starting on a page. They are a copy, unless `share` asks for the file's own pages."""
    with reporting("read", path), path.open("rb") as file:
        if not (size := os.fstat(file.fileno()).st_size):  # a pipe does not tell
            return aligned_copy(file.read())
        if share:
            return system.file_pages(file.fileno(), size)
        memory = aligned(size)
        return memory[: file.readinto(memory)].toreadonly()


def first_bytes(path: Path, count: int) -> bytes:
    with reporting("read", path), path.open("rb") as file:
        return file.read(count)


def decode(data: memoryview | bytes, name: str) -> Source:
    head = bytes(data[:8])
    for magic, what in _BINARY_FORMATS.items():
        if re.match(magic, head, re.DOTALL):
            raise Error(f"{name} is {what}")
    encoding = json.detect_encoding(head)  # MLIR starts with an ASCII character, as JSON does
    text = str(data, encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    if "\0" in text[:256]:
        raise Error(f"{name} is a binary file, not MLIR text")
    return Source(text, name)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete. It is open to the same users, or is `private`."""
    with reporting("write", path):
        if system.is_device(path):
            with path.open("wb") as file:
                yield file
            return
        final = path.resolve()
        partial = final.with_name(f".{os.urandom(8).hex()}.partial")
        try:
            old = final.stat() if final.exists() and not private else None
            with system.creating(partial, 0o600 if old or private else 0o666) as file:
                if old:
                    system.inherit_rights(file.fileno(), old)
                yield file
            system.replace_file(partial, final)
        finally:
            with suppress(OSError):
                partial.unlink()


def replace_all(files: Mapping[Path, bytes]) -> None:
    """Write files that belong together. None takes its place until all are complete."""
    with ExitStack() as stack:
        for path, data in files.items():
            file = stack.enter_context(replacing(path))
            file.write(data)
            file.flush()
