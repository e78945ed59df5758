"""The disk cache of compiled programs. Entries are `.pyre` files, so processes can share it."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from pyre import system
from pyre.diagnostics import Error, NamedLocation, Source
from pyre.ir import Attribute, Constant, Module, compact
from pyre.options import convert
from pyre.registry import registry
from pyre.runtime.files import replacing
from pyre.target import Target, TargetOptions
from pyre.text import Printer
from pyre.text.names import names_in

_DEFAULT_LIMIT = 4 << 30
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?(?:e\+?\d\d?)?) *(?:([kmgt])(i?b?)|b?)")
_CHUNK = 1 << 22
_SHORT = 16  # elements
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
    """Whether these options say that nothing is to be kept on disk."""
    return "cache" in options and not convert(TargetOptions, "a target", {"cache": options["cache"]})["cache"]


class _Digester(Printer):
    """Prints a large constant as its hash, which is far cheaper than its digits."""

    def attribute(self, attribute: Attribute) -> str:
        if not isinstance(attribute, Constant) or attribute.array.size < _SHORT:
            return super().attribute(attribute)
        stored = np.ascontiguousarray(compact(attribute.array))
        return f"{hashlib.sha256(stored.view(np.uint8).data).hexdigest()}{stored.shape} : {attribute.type}"


def _described(module: Module) -> str:
    """A program's messages name the nodes of a model, so those are a part of it."""
    nodes = [op.loc.brief for op in module.walk() if isinstance(op.loc, NamedLocation)]
    return f"{names_in(module)}{nodes}{_Digester(generic=True).op(module)}"


def key_for(program: Source | Module | str, target: Target) -> str:
    """A hash of all that a program's code depends on."""
    program = program.text if isinstance(program, Source) else program
    text = program if isinstance(program, str) else _described(program)
    digest = hashlib.sha256(repr((target.name, target.fingerprint(), _installation())).encode())
    for start in range(0, len(text), _CHUNK):
        digest.update(text[start : start + _CHUNK].encode(errors="surrogatepass"))
    return digest.hexdigest()


def entry_for(key: object) -> Path:
    """The file for a tuple of a program's key and whatever else was chosen."""
    return directory() / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.pyre"


def _installation() -> list[object]:
    """The plugins' versions, and their files' times too: an editable install changes without a new version."""
    facts: list[object] = []
    for plugin in registry().plugins:
        origin = Path(getattr(sys.modules.get(plugin.package), "__file__", None) or "")
        files = origin.parent.rglob("*.py") if origin.name == "__init__.py" else [origin] if origin.is_file() else []
        times = sorted(file.stat().st_mtime_ns for file in files)
        facts.append((plugin.name, plugin.version, times, plugin.provides["extensions"]))
    return facts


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
