"""The disk cache of compiled programs. Entries are `.pyre` files, so processes can share it."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pyre import system
from pyre.diagnostics import Error
from pyre.options import convert_one
from pyre.storage.files import replacing

_DEFAULT_LIMIT = 4 << 30
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?(?:e\+?\d\d?)?) *(?:([kmgt])(i?b?)|b?)")
_ABANDONED = 3600  # seconds after which a partial file's writer must have died


def directory() -> Path:
    return Path(os.path.expanduser(os.environ.get("PYRE_CACHE_DIR") or system.caches_folder() / "pyre-compiler"))


def limit() -> int:
    """The bytes that its entries may take. As for `du`, M and MiB are 2^20, and MB is 10^6."""
    if not (text := os.environ.get("PYRE_CACHE_BYTES", "").strip()):
        return _DEFAULT_LIMIT
    if not (size := _SIZE.fullmatch(text.lower().replace("_", ""))):
        raise Error(f"PYRE_CACHE_BYTES must be a size, such as 5000000, 100M or 2GiB, not '{text}'")
    return int(float(size[1]) * (1000 if size[3] == "b" else 1024) ** " kmgt".index(size[2] or " "))


def is_declined(options: Mapping[str, object]) -> bool:
    """Whether a target's options say that nothing is to be kept on disk."""
    return "cache" in options and not convert_one("cache", "a target", options["cache"], bool)


def entry_for(key: object) -> Path:
    """The file for a tuple of a program's key and whatever else was chosen."""
    return directory() / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.pyre"


def keep(entry: Path, encode: Callable[[], list[memoryview]], room: int) -> None:
    """Store an entry, and drop those unused for longest. A cache that cannot be written is only slower."""
    with suppress(OSError, Error):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        pieces = encode()
        with replacing(entry, private=True) as written:
            written.writelines(pieces)
        entries = [(file.stat(), file) for file in entry.parent.glob("[0-9a-f]" * 64 + ".pyre")]
        for status, file in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
            if status.st_size > room:
                with suppress(OSError):  # Windows keeps one that another process is reading
                    file.unlink()
            else:
                room -= status.st_size
        for file in entry.parent.glob(f".{'?' * 16}.partial"):
            if file.stat().st_mtime < time.time() - _ABANDONED:
                file.unlink()
