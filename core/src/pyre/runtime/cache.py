"""The disk cache of compiled programs. Entries are `.pyre` files, so processes can share it."""

from __future__ import annotations

import hashlib
import importlib.util
import os
from contextlib import suppress
from pathlib import Path

from pyre.diagnostics import Error
from pyre.registry import registry
from pyre.runtime.executable import Executable
from pyre.target import Target

_DEFAULT_LIMIT = 4 << 30
_CHUNK = 1 << 22


def directory() -> Path:
    if chosen := os.environ.get("PYRE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "pyre-compiler"


def entry_for(text: str, target: Target) -> Path:
    digest = hashlib.sha256(repr((target.name, target.fingerprint(), _installation())).encode())
    for start in range(0, len(text), _CHUNK):
        digest.update(text[start : start + _CHUNK].encode(errors="surrogatepass"))
    return directory() / f"{digest.hexdigest()}.pyre"


def _installation() -> list[object]:
    """The plugins' versions, and their files' times too: an editable install changes without a new version."""
    facts: list[object] = []
    for plugin in registry().plugins:
        spec = importlib.util.find_spec(plugin.package) if plugin.package else None
        folders = spec.submodule_search_locations or () if spec else ()
        times = [file.stat().st_mtime_ns for folder in folders for file in Path(folder).rglob("*.py")]
        facts.append((plugin.name, plugin.version, sorted(times), plugin.provides["extensions"]))
    return facts


def keep(entry: Path, executable: Executable) -> None:
    """Store an entry, and drop those unused for longest. A cache that cannot be written is only slower."""
    limit = os.environ.get("PYRE_CACHE_BYTES", "")
    room = int(limit) if limit.isdecimal() else _DEFAULT_LIMIT
    with suppress(OSError, Error):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        executable.save(entry)
        entries = [(file.stat(), file) for file in entry.parent.glob("?" * 64 + ".pyre")]
        for status, file in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
            if status.st_size > room:
                file.unlink()
            else:
                room -= status.st_size
