"""A static library of one object, in the `ar` format of System V and GNU."""

from __future__ import annotations

import struct
from collections.abc import Collection

_MAGIC = b"!<arch>\n"


def archive(name: str, code: bytes, symbols: Collection[str]) -> bytes:
    """Linkers find the object through the index in front of it, which lists the `symbols` that it defines."""
    names = b"".join(f"{symbol}\0".encode() for symbol in symbols)

    def index(place: int) -> bytes:
        return _member("/", struct.pack(f">{1 + len(symbols)}I", len(symbols), *[place] * len(symbols)) + names)

    return _MAGIC + index(len(_MAGIC) + len(index(0))) + _member(f"{name[:13]}.o/", code)


def _member(name: str, data: bytes) -> bytes:
    """Without a date or an owner, so that equal programs give equal files."""
    return f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
