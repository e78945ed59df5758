"""Where a model's bytes are: in its own file, and in the external files beside that.

Each weight is read into an array of its own, which is freed once the compiler has stored it. A mapped file would not
do, since a program that outlives the compile would then change, or crash, when the model is exported again.
"""

from __future__ import annotations

import hashlib
import io
import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from pyre import Error
from pyre_onnx import wire

if TYPE_CHECKING:
    from onnx import TensorProto

_HEAD = 256  # bytes that tell what a file is
_OWN_PAGES = 1 << 18  # bytes of a weight whose memory must go back to the system when it is freed


def location_of(tensor: TensorProto) -> str | None:
    """The file that has its elements, unless the tensor has them itself."""
    location = _entries(tensor).get("location")
    if location == wire.OWN_FILE or tensor.data_location == tensor.EXTERNAL:
        return None if tensor.HasField("raw_data") else location or ""
    return None


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


class Storage:
    """A model's path, its bytes, or None for one that is parsed already. No file stays open."""

    def __init__(self, source: Path | bytes | None) -> None:
        self.name = str(source) if isinstance(source, Path) else "<model>"
        self._stamps: dict[Path, tuple[int, ...]] = {}
        if isinstance(source, Path) and source.is_fifo():
            source = source.read_bytes()
        self._source = source.absolute() if isinstance(source, Path) else source

    def slimmed(self) -> bytes:
        with self._opened(wire.OWN_FILE) as (file, size):
            return wire.slimmed(file, size, self.name)

    def key(self, locations: Iterable[str] = (), choices: object = None) -> str:
        """For the cache. It covers the model's own file, and these others."""
        digests = []
        for location in dict.fromkeys([wire.OWN_FILE, *locations]):
            with self._opened(location) as (file, _):
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return ascii((Path(self.name).name, version("onnx"), choices, digests))

    def read(self, tensor: TensorProto, size: int) -> np.ndarray[Any, Any]:
        """The bytes of an external tensor, which must have that many."""
        entries = _entries(tensor)
        location, numbers = entries.get("location", ""), [entries.get("offset") or "0", entries.get("length") or "0"]
        if not all(number.isascii() and number.isdigit() and len(number) < 20 for number in numbers):
            raise Error(f"the tensor's offset and length in its file must be numbers, not {numbers}")
        offset, length = map(int, numbers)
        if length not in (0, size):
            raise Error(f"the tensor has {length:,} bytes, and its type and shape need {size:,}")
        with self._opened(location) as (file, whole):
            if offset + size > whole:
                raise Error(
                    f"{location} is cut short: it has {whole:,} bytes, and this tensor ends at {offset + size:,}"
                )
            memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY) if size >= _OWN_PAGES else bytearray(size)
            data = np.frombuffer(memory, np.uint8)
            file.seek(offset)
            file.readinto(data.data)
        return data

    @contextmanager
    def _opened(self, location: str) -> Iterator[tuple[io.BytesIO | io.BufferedReader, int]]:
        """A file and its size. It must stay as it was first seen, or a program could mix two models."""
        is_own = location == wire.OWN_FILE
        if is_own and isinstance(self._source, bytes):
            yield io.BytesIO(self._source), len(self._source)
            return
        if not isinstance(self._source, Path):
            raise Error(
                f"the model's weights are in '{location}', and a model in memory has no folder to find that in;"
                " give the model's path, or load it with its external data"
            )
        path = self._source if is_own else _beside(self._source, location)
        name = self.name if is_own else str(Path(self.name).parent / location)
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise Error(f"cannot read {name}: it is not a regular file")
            with path.open("rb") as file:
                first = self._stamps.setdefault(path, _stamp(file))
                if not is_own and first[0]:
                    wire.check_is_no_stand_in(file.read(_HEAD), name)
                    file.seek(0)
                if _stamp(file) == first:
                    yield file, first[0]
                if _stamp(file) != first:
                    raise Error(f"{name} has changed since Pyre began to read the model")
        except OSError as error:
            role = "" if is_own else ", which has the model's weights"
            raise Error(f"cannot read {name}{role}: {error.strerror or error}") from None


def _stamp(file: BinaryIO) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns, status.st_ino


def _beside(model: Path, location: str) -> Path:
    """A model from a stranger must not get to read any other file, whether by `..` or by a link."""
    if not isinstance(location, str) or not location or "\0" in location:
        raise Error(f"{location!r} is not the name of a file of weights")
    folder = Path(os.path.realpath(model.parent))
    found = Path(os.path.realpath(folder / location))
    is_below = not os.path.isabs(location) and os.path.normpath(location).split(os.sep)[0] != os.pardir
    if not is_below or not (found.is_relative_to(folder) or _is_in_same_store(Path(os.path.realpath(model)), found)):
        raise Error(f"the weights in '{location}' are outside the model's folder, so they are not read")
    return found


def _is_in_same_store(model: Path, found: Path) -> bool:
    """Hugging Face's cache links all files to blobs: those of a repository, or those that all repositories share."""
    stores = [[folder for folder in path.parents[:2] if folder.name == "blobs"] for path in (model, found)]
    return any(
        a == b or a.parent.parent == b.parent or b.parent.parent == a.parent for a in stores[0] for b in stores[1]
    )
