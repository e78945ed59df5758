"""The `.pyre` file: a compiled program as JSON and raw sections. docs/formats.md has the layout."""

from __future__ import annotations

import json
import struct
import zlib
from dataclasses import dataclass, field
from typing import Any

from pyre.diagnostics import Error
from pyre.storage.headers import check_form, damaged

MAGIC = b"\x89PYRE\r\n\x1a"
VERSION = 1
_PREFIX = struct.Struct("<8sII")  # magic, version, CRC-32 of all that follows
_SIZES = struct.Struct("<QQ")  # of the file, and of its JSON
_PAGE = 4096


@dataclass
class Artifact:
    """What a target stores of a program: anything that JSON can hold, and named runs of bytes.

    On loading, each section is a read-only view of the file's bytes, aligned to a page.
    """

    metadata: dict[str, Any] = field(default_factory=dict)
    sections: dict[str, memoryview] = field(default_factory=dict)


def encode_artifact(header: dict[str, Any], artifact: Artifact) -> list[memoryview]:
    """The pieces of a file. Weights are not copied."""
    places, body, size = {}, [], 0
    for name, section in artifact.sections.items():
        places[name] = [size, section.nbytes]
        body += [section, memoryview(bytes(-section.nbytes % _PAGE))]
        size += section.nbytes + body[-1].nbytes
    text = json.dumps({**header, "metadata": artifact.metadata, "sections": places}).encode()
    start = _PREFIX.size + _SIZES.size
    text += b" " * (-(start + len(text)) % _PAGE)
    pieces, checksum = [memoryview(_SIZES.pack(start + len(text) + size, len(text)) + text), *body], 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return [memoryview(_PREFIX.pack(MAGIC, VERSION, checksum)), *pieces]


def decode_artifact(data: memoryview, path: str) -> tuple[dict[str, Any], Artifact]:
    start = _PREFIX.size + _SIZES.size
    if data[: len(MAGIC)] != MAGIC:
        if bytes(data[:64]).startswith(b"version https://git-lfs"):
            raise Error(f"{path} is a Git LFS pointer, and not a compiled Pyre program; `git lfs pull` fetches that")
        hint = "" if path.lower().endswith(".pyre") else "; a model goes to pyre.compile"
        raise Error(f"{path} is not a compiled Pyre program{hint}")
    if len(data) < start:
        raise Error(f"{path} is cut short: it has {len(data)} bytes")
    _, version, checksum = _PREFIX.unpack_from(data)
    if version != VERSION:
        raise Error(f"{path} has format version {version}, and this Pyre reads version {VERSION}; upgrade Pyre")
    size, length = _SIZES.unpack_from(data, _PREFIX.size)
    if len(data) < size:
        raise Error(f"{path} is cut short: it has {len(data)} of its {size} bytes")
    if zlib.crc32(data[_PREFIX.size :]) != checksum:
        raise Error(f"{path} is damaged: its checksum does not match")
    try:
        header = json.loads(bytes(data[start : start + length]))
    except (ValueError, RecursionError):
        raise Error(f"{path} is damaged: its header cannot be read") from None
    check_form(header, {"sections": {str: (int, int)}, "metadata": dict}, "header")
    sections = _sections(data[start + length :], header.pop("sections"))
    return header, Artifact(header.pop("metadata"), sections)


def _sections(body: memoryview, places: dict[str, list[int]]) -> dict[str, memoryview]:
    for name, (offset, count) in places.items():
        if offset + count > len(body):
            raise damaged(f"its section '{name}' ends at byte {offset + count} of {len(body)}")
    return {name: body[offset : offset + count] for name, (offset, count) in places.items()}
