"""Compiles only what the disk cache lacks, and keeps one copy of the weights that variants have in common."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pyre.diagnostics import Error
from pyre.driver.loading import Loader
from pyre.runtime import cache
from pyre.runtime.artifact import decode_artifact, encode_artifact
from pyre.runtime.executable import Executable
from pyre.runtime.files import aligned_copy, read_file
from pyre.runtime.forms import check_form, check_keys
from pyre.target import Artifact, Target

_WORTH_SHARING = 64 << 10  # bytes of a section
_shared: WeakValueDictionary[str, memoryview] = WeakValueDictionary()  # by their hashes, while a program has them


def cached(key: Callable[[], object], target: Target, compile: Callable[[], Executable]) -> Executable:
    """What the cache has under a key, or else what `compile` gives, which is then kept there."""
    if not target.options.cache:
        return compile()
    room, entry = cache.limit(), cache.entry_for(key())
    with suppress(Error, OSError):  # a missing or damaged entry is compiled again
        return _open(*_read(entry), target)
    executable = compile()
    if executable.program.is_finished:
        cache.keep(entry, executable.encoded, room)
    return executable


def cached_variant(key: Callable[[], object], target: Target, compile: Callable[[], Executable]) -> Executable:
    """As `cached`, but each large section is an entry of its own, which the header names under `shared`."""
    room, entry = (cache.limit(), cache.entry_for(key())) if target.options.cache else (0, None)
    if entry:
        with suppress(Error, OSError):
            header, artifact = _read(entry)
            check_form(header, {"shared": {str: str}}, "header")
            artifact.sections |= {name: _shared_section(digest) for name, digest in header["shared"].items()}
            return _open(header, artifact, target)
    executable = compile()
    header, whole = executable.header(), executable.program.store()
    sections = {name: data.cast("B") if data.nbytes else memoryview(b"") for name, data in whole.sections.items()}
    digests = {n: hashlib.sha256(data).hexdigest() for n, data in sections.items() if len(data) >= _WORTH_SHARING}
    large = {n: _shared.get(d) or _shared.setdefault(d, aligned_copy(sections[n])) for n, d in digests.items()}
    if entry:
        for name, digest in digests.items():
            _keep_section(digest, large[name], room)
        rest = Artifact(whole.metadata, {name: data for name, data in sections.items() if name not in large})
        cache.keep(entry, lambda: encode_artifact(header | {"shared": digests}, rest), room)
    if not large:
        return executable
    sections = {name: large.get(name) or aligned_copy(data) for name, data in sections.items()}
    return _open(header, Artifact(json.loads(json.dumps(whole.metadata)), sections), target)  # as a file has it


def _read(entry: Path) -> tuple[dict[str, Any], Artifact]:
    os.utime(entry)
    return decode_artifact(read_file(entry), str(entry))


def _open(header: dict[str, Any], artifact: Artifact, target: Target) -> Executable:
    loader = Loader(header, artifact, "the compiled program", {})
    loader.target = target
    return loader.executable()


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
