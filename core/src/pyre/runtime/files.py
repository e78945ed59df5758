"""Reading and writing files, with a diagnostic for each failure."""

from __future__ import annotations

import codecs
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pyre import progress
from pyre.diagnostics import Error, Source, blame
from pyre.registry import registry

_BINARY_FORMATS = {  # by a pattern for their first bytes
    rb"ML\xefR": "MLIR bytecode; `mlir-opt FILE` or `stablehlo-translate --deserialize FILE` prints it as text",
    rb"\x89PYRE": "a compiled program; `pyre run FILE` and `pyre.load` take it",
    rb"\x03\x02#\x07|\x07#\x02\x03": "a SPIR-V binary; `pyre translate --deserialize-spirv FILE` prints it as text",
    rb"...\0TFL3": "a TFLite model; give it as a file whose name ends in .tflite",
    rb"...\0TOSA": "a TOSA flatbuffer; give it as a file whose name ends in .tosa",
    rb"\x08.[\x12\x3a]": "an ONNX model; torch-mlir converts it to TOSA or linalg text",
    rb"\x1f\x8b": "compressed; `gzip -dc FILE` prints it as text",
    rb"\xfd7zXZ": "compressed; `xz -dc FILE` prints it as text",
    rb"BZh[1-9]1AY&": "compressed; `bzip2 -dc FILE` prints it as text",
    rb"\(\xb5/\xfd": "compressed; `zstd -dc FILE` prints it as text",
    rb"BC\xc0\xde": "LLVM bitcode, not MLIR text",
    rb"\x7fELF": "an object file, not MLIR text",
    rb"\x93NUMPY": "a numpy array, not MLIR text",
    rb"PK\x03\x04": "a zip archive, not MLIR text",
}


@contextmanager
def reporting(action: str, path: object) -> Iterator[None]:
    if "\0" in str(path):
        raise Error(f"cannot {action} {path}: a path cannot hold a null character")
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot {action} {path}: {error.strerror or error}") from None


def map_file(path: Path) -> mmap.mmap | bytes:
    with reporting("read", path), path.open("rb") as file:
        try:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except (ValueError, OSError):  # it is empty, or a pipe
            return file.read()


def read_program(path: Path) -> Source:
    """The text in a file, or what a plugin's importer for its suffix makes of it."""
    data = map_file(path)
    if importer := registry().importer(path.suffix):
        with progress.step(f"importing {path.name}"), blame(f"the importer of {path.suffix} files"):
            return Source(importer(path), f"<{path} as MLIR>")
    return decode(data, str(path))


def decode(data: mmap.mmap | bytes, name: str) -> Source:
    head = data[:8]
    for magic, what in _BINARY_FORMATS.items():
        if re.match(magic, head, re.DOTALL):
            raise Error(f"{name} is {what}")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not wide and b"\0" in data[:256]:
        raise Error(f"{name} is a binary file, not MLIR text")
    return Source(str(data, "utf-16", "replace") if wide else str(data, "utf-8-sig", "surrogateescape"), name)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    with reporting("write", path):
        if path.exists() and (not path.is_file() or path.parent == Path("/dev")):  # a pipe, or /dev/stdout
            with path.open("wb") as file:
                yield file
            return
        final = path.resolve()
        partial = final.with_name(f".{os.urandom(8).hex()}.partial")
        try:
            with _creating(partial) as file:
                yield file
            os.replace(partial, final)
        finally:
            with suppress(OSError):
                partial.unlink()


@contextmanager
def _creating(path: Path) -> Iterator[BinaryIO]:
    """A new file. Where the system allows, it gets its name last, so that a process that is killed leaves nothing."""
    with ExitStack() as stack:
        try:
            stack.callback(os.close, opened := os.open("/proc/self/fd", os.O_RDONLY))
            unnamed = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except (AttributeError, OSError):
            unnamed = None
        file = stack.enter_context(path.open("xb") if unnamed is None else os.fdopen(unnamed, "wb"))
        yield file
        file.flush()
        if unnamed is not None:
            os.link(str(unnamed), path, src_dir_fd=opened)


def replace_all(files: Mapping[Path, bytes]) -> None:
    """Write files that belong together. None takes its place until all are complete."""
    with ExitStack() as stack:
        for path, data in files.items():
            file = stack.enter_context(replacing(path))
            file.write(data)
            file.flush()
