"""The disk cache of compiled programs. Entries are `.pyre` files, so processes can share it."""

from __future__ import annotations

import hashlib
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from pyre.diagnostics import Error, Source
from pyre.ir import Attribute, Constant, Module, compact
from pyre.registry import registry
from pyre.runtime.executable import Executable
from pyre.target import Target
from pyre.text import Printer

_DEFAULT_LIMIT = 4 << 30
_CHUNK = 1 << 22
_SHORT = 16  # elements
_ABANDONED = 3600  # seconds after which a partial file's writer must have died


def directory() -> Path:
    if chosen := os.environ.get("PYRE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "pyre-compiler"


class _Digester(Printer):
    """Prints a large constant as its hash, which is far cheaper than its digits."""

    def attribute(self, attribute: Attribute) -> str:
        if not isinstance(attribute, Constant) or attribute.array.size < _SHORT:
            return super().attribute(attribute)
        stored = np.ascontiguousarray(compact(attribute.array))
        return f"{hashlib.sha256(stored.view(np.uint8).data).hexdigest()}{stored.shape} : {attribute.type}"


def entry_for(program: Source | Module, target: Target) -> Path:
    text = program.text if isinstance(program, Source) else _Digester(generic=True).op(program)
    digest = hashlib.sha256(repr((target.name, target.fingerprint(), _installation())).encode())
    for start in range(0, len(text), _CHUNK):
        digest.update(text[start : start + _CHUNK].encode(errors="surrogatepass"))
    return directory() / f"{digest.hexdigest()}.pyre"


def _installation() -> list[object]:
    """The plugins' versions, and their files' times too: an editable install changes without a new version."""
    facts: list[object] = []
    for plugin in registry().plugins:
        origin = Path(getattr(sys.modules.get(plugin.package), "__file__", None) or "")
        files = origin.parent.rglob("*.py") if origin.name == "__init__.py" else [origin] if origin.is_file() else []
        times = sorted(file.stat().st_mtime_ns for file in files)
        facts.append((plugin.name, plugin.version, times, plugin.provides["extensions"]))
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
        for file in entry.parent.glob(f".{'?' * 16}.partial"):
            if file.stat().st_mtime < time.time() - _ABANDONED:
                file.unlink()
