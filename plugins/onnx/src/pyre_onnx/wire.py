"""Leaves the large weights out of a model's file, since protobuf would copy them twice on their way to an array."""

from __future__ import annotations

import re
from typing import BinaryIO

from pyre import Error

OWN_FILE = "."  # the location of a weight that has been left in the model's file
_LARGE = 1 << 14  # bytes
_DEEPEST = 90  # messages inside messages, which is within protobuf's limit
_RAW_DATA, _EXTERNAL_DATA = 9, 13  # fields of a tensor
# For each kind of message, the fields that lead to tensors, and their kinds.
_INSIDE = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}
_STAND_INS = {  # what people find in a model's place, by a pattern for its first bytes
    rb"\Z": "empty",
    rb"version https://git-lfs": "a Git LFS pointer, and not the file that it stands for; `git lfs pull` fetches that",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|\?xml)": "a web page; download the file that it links to",
}
_OTHER_FORMATS = {
    rb"PK\x03\x04": "a zip archive, as PyTorch's checkpoints are, and not an ONNX model",
    rb"\x1f\x8b": "compressed; `gzip -dc FILE` unpacks it",
    rb"\x89PYRE": "a compiled program, and not an ONNX model; `pyre.load` takes it",
    rb"....ORTM": "in ONNX Runtime's own format; give the .onnx file that it was made from",
    rb"(\xef\xbb\xbf)?\s*[ -~][ -~\t\r\n]*\Z": "text, and not an ONNX model",
}


class _Cut(Exception):
    """A field ends after the message that it is in."""


class _Malformed(Exception):
    """The bytes are not those of a message."""


def malformed(name: str) -> Error:
    return Error(f"{name} is malformed, or is not an ONNX model")


def check_is_no_stand_in(head: bytes, name: str, table: dict[bytes, str] = _STAND_INS) -> None:
    for pattern, what in table.items():
        if re.match(pattern, head, re.DOTALL):
            raise Error(f"{name} is {what}")


def slimmed(file: BinaryIO, size: int, name: str) -> bytes:
    """Large tensors become external ones, whose location is `OWN_FILE`."""
    head = file.read(256)
    check_is_no_stand_in(head, name, _STAND_INS | _OTHER_FORMATS)
    file.seek(0)
    try:
        return _slimmed(file, size, "model", 0)
    except _Cut:
        if head.startswith(b"\x08"):  # the version of the format comes first
            raise Error(f"{name} is cut short: it ends after {size:,} bytes, in the middle of the model") from None
    except _Malformed:
        pass
    raise malformed(name)


def may_name_files(model: bytes) -> bool:
    """Whether a slimmed model may have a tensor in another file."""
    return model.count(b"location") > model.count(_entry("location", OWN_FILE))


def _slimmed(file: BinaryIO, end: int, kind: str, depth: int) -> bytes:
    pieces = []
    while file.tell() < end:
        tag = _read_number(file)
        field, form = divmod(tag, 8)
        if not field or form not in (0, 1, 2, 5):
            raise _Malformed
        if form == 0:
            pieces += [_number(tag), _number(_read_number(file))]
            continue
        size = _read_number(file) if form == 2 else 8 if form == 1 else 4
        if (start := file.tell()) + size > end:
            raise _Malformed if depth else _Cut
        if size >= _LARGE and (kind, field) == ("tensor", _RAW_DATA):
            pieces.append(_reference(start, size))
            file.seek(start + size)
            continue
        inner = _INSIDE[kind].get(field) if size >= _LARGE and depth < _DEEPEST else None
        data = _slimmed(file, start + size, inner, depth + 1) if inner else file.read(size)
        pieces += [_number(tag), _number(len(data)) if form == 2 else b"", data]
    return b"".join(pieces)


def _reference(offset: int, length: int) -> bytes:
    return _entry("location", OWN_FILE) + _entry("offset", str(offset)) + _entry("length", str(length))


def _entry(key: str, value: str) -> bytes:
    return _field(_EXTERNAL_DATA, _field(1, key.encode()) + _field(2, value.encode()))


def _field(field: int, data: bytes) -> bytes:
    return _number(8 * field + 2) + _number(len(data)) + data


def _read_number(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            raise _Cut
        number |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return number
    raise _Malformed


def _number(number: int) -> bytes:
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    return bytes([*data, number])
