"""Finds a model in the cache without the package `onnx`, whose import would take most of such a start."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pyre.plugin import Deferred
from pyre_onnx.extensions import extended
from pyre_onnx.storage import Storage
from pyre_onnx.wire import may_name_files

if TYPE_CHECKING:
    from onnx import ModelProto


def imported(source: Path | bytes | ModelProto) -> Deferred:
    if not isinstance(source, Path | bytes):
        return _parsed(source)
    storage = Storage(source)
    if may_name_files(storage.slimmed()) or extended():
        return _parsed(storage)
    parsed = cache(lambda: _parsed(storage))
    return Deferred(lambda: parsed().build(), storage.key)


def _parsed(source: Storage | ModelProto) -> Deferred:
    from pyre_onnx.models import Model

    model = Model(source)
    return model.deferred(model.shapes())
