"""Finds a model in the cache without importing the schema, which would take most of such a start."""

from __future__ import annotations

import hashlib
from pathlib import Path

from pyre.ir import Module
from pyre.plugin import Deferred


def imported(source: Path | bytes) -> Deferred:
    data, name = (source.read_bytes(), str(source)) if isinstance(source, Path) else (source, "<model>")

    def build() -> Module:
        from pyre_tflite.flatbuffer import read_model
        from pyre_tflite.graphs import module_of

        return module_of(read_model(data, name))

    return Deferred(build, lambda: f"{Path(name).name} {hashlib.sha256(data).hexdigest()}")
