"""Compiles only what the disk cache lacks, and keeps one copy of the weights that variants have in common."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from pyre.diagnostics import Error, NamedLocation, Source
from pyre.ir import Attribute, Constant, Module, compact
from pyre.registry import registry
from pyre.runtime.chained import Chained
from pyre.runtime.compiled import Compiled
from pyre.runtime.loading import Loader
from pyre.runtime.stateful import Stateful
from pyre.storage import cache
from pyre.storage.artifact import decode_artifact, encode_artifact
from pyre.storage.files import aligned_copy, read_file
from pyre.storage.headers import check_form, check_keys
from pyre.target import Artifact, Target
from pyre.text import Printer
from pyre.text.names import names_in

_WORTH_SHARING = 64 << 10  # bytes of a section
_shared: WeakValueDictionary[str, memoryview] = WeakValueDictionary()  # by their hashes, while a program has them
_CHUNK = 1 << 22
_SHORT = 16  # elements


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


def _installation() -> list[object]:
    """The plugins' versions, and their files' times too: an editable install changes without a new version."""
    facts: list[object] = []
    for plugin in registry().plugins:
        origin = Path(getattr(sys.modules.get(plugin.package), "__file__", None) or "")
        files = origin.parent.rglob("*.py") if origin.name == "__init__.py" else [origin] if origin.is_file() else []
        times = sorted(file.stat().st_mtime_ns for file in files)
        facts.append((plugin.name, plugin.version, times, plugin.provides["extensions"]))
    return facts


def cached(key: Callable[[], object], target: Target, compile: Callable[[], Compiled]) -> Compiled:
    """What the cache has under a key, or else what `compile` gives, which is then kept there."""
    if not target.options.cache:
        return compile()
    room, entry = cache.limit(), cache.entry_for(key())
    with suppress(Error, OSError):  # a missing or damaged entry is compiled again
        return _open(*_read(entry), target)
    compiled = compile()
    if compiled.program.is_finished:
        cache.keep(entry, compiled.encoded, room)
    return compiled


def cached_variant(key: Callable[[], object], target: Target, compile: Callable[[], Compiled]) -> Compiled:
    """As `cached`, but each large section is an entry of its own, which the header names under `shared`."""
    room, entry = (cache.limit(), cache.entry_for(key())) if target.options.cache else (0, None)
    if entry:
        with suppress(Error, OSError):
            header, artifact = _read(entry)
            check_form(header, {"shared": {str: str}}, "header")
            artifact.sections |= {name: _shared_section(digest) for name, digest in header["shared"].items()}
            return _open(header, artifact, target)
    compiled = compile()
    header, whole = compiled.header(), compiled.program.store()
    sections = {name: data.cast("B") if data.nbytes else memoryview(b"") for name, data in whole.sections.items()}
    digests = {n: hashlib.sha256(data).hexdigest() for n, data in sections.items() if len(data) >= _WORTH_SHARING}
    large = {n: _shared.get(d) or _shared.setdefault(d, aligned_copy(sections[n])) for n, d in digests.items()}
    if entry:
        for name, digest in digests.items():
            _keep_section(digest, large[name], room)
        rest = Artifact(whole.metadata, {name: data for name, data in sections.items() if name not in large})
        cache.keep(entry, lambda: encode_artifact(header | {"shared": digests}, rest), room)
    if not large:
        return compiled
    sections = {name: large.get(name) or aligned_copy(data) for name, data in sections.items()}
    return _open(header, Artifact(json.loads(json.dumps(whole.metadata)), sections), target)  # as a file has it


def _read(entry: Path) -> tuple[dict[str, Any], Artifact]:
    os.utime(entry)
    return decode_artifact(read_file(entry), str(entry))


def _open(header: dict[str, Any], artifact: Artifact, target: Target) -> Compiled:
    loader = Loader(header, artifact, "the compiled program", {}, (Stateful, Chained))
    loader.target = target
    return loader.compiled()


def _shared_section(digest: str) -> memoryview:
    if found := _shared.get(digest):
        return found
    entry = cache.entry_for(digest)
    try:
        sections = _read(entry)[1].sections
        check_keys(sections, "sections", digest)
    except Error:
        entry.unlink(missing_ok=True)  # or `_keep_section` would take it for a good one
        raise
    return _shared.setdefault(digest, sections[digest])


def _keep_section(digest: str, data: memoryview, room: int) -> None:
    entry = cache.entry_for(digest)
    try:
        os.utime(entry)
    except OSError:
        cache.keep(entry, lambda: encode_artifact({}, Artifact(sections={digest: data})), room)
