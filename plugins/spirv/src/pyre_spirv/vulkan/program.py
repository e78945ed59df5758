"""A compiled program's shaders and weights, on a device."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from pyre import Error
from pyre_spirv.limits import FEATURES, FLOAT_WIDTHS
from pyre_spirv.vulkan.connection import Connection
from pyre_spirv.vulkan.device import Device
from pyre_spirv.vulkan.memory import Memory, upload
from pyre_spirv.vulkan.pipelines import Pipelines

Json = dict[str, Any]
_UNSPLIT = 1 << 63  # the first release had one buffer for each memory


class _Weights(Memory):
    """The variants of a program have the very same section, and so upload it once."""

    def __init__(self, connection: Connection, section: memoryview, buffer_bytes: int) -> None:
        super().__init__(connection, len(section), buffer_bytes, "the weights")
        self._section = section  # so that its id, a key of `_uploaded`, is not used again
        upload(np.frombuffer(section, np.uint8), self.whole, "the weights")


_uploaded: WeakValueDictionary[tuple[int, int, int], _Weights] = WeakValueDictionary()


def _upload(connection: Connection, section: memoryview, buffer_bytes: int) -> _Weights:
    key = id(connection), id(section), buffer_bytes
    return _uploaded.get(key) or _uploaded.setdefault(key, _Weights(connection, section, buffer_bytes))


class Loaded(Pipelines):
    """What all functions of a program use on one connection."""

    def __init__(self, connection: Connection, program: DeviceProgram) -> None:
        super().__init__(connection)
        sections = dict(program.sections)
        shaders = sections.pop("shaders")
        self.weights = {name: _upload(connection, data, program.buffer_bytes) for name, data in sections.items()}
        self.pipelines = {
            name: self.compile(bytes(shaders[slice(*kernel["place"])]), kernel["bindings"], kernel["invocations"])
            for name, kernel in program.manifest["kernels"].items()
        }


class DeviceProgram:
    """A program that suits a device. It is loaded when it is first run, and again after the device was lost."""

    def __init__(self, device: Device, manifest: Json, sections: Mapping[str, memoryview]) -> None:
        if lacks := list(dict.fromkeys(_lacks(device, manifest))):
            raise Error(
                f"this program needs {', '.join(lacks)}, which {device.name} lacks; compile it again on this device"
            )
        self.device, self.manifest, self.sections = device, manifest, sections
        self.buffer_bytes: int = manifest.get("buffer_bytes", _UNSPLIT)
        self._loaded: Loaded | None = None
        self._loading = threading.Lock()

    def on(self, connection: Connection) -> Loaded:
        with self._loading:
            if not self._loaded or self._loaded.connection is not connection:
                self._loaded = None  # its memory may be needed
                self._loaded = Loaded(connection, self)
            return self._loaded


def _lacks(device: Device, manifest: Json) -> Iterator[str]:
    """The program may have been compiled for another device."""
    limits, kernels = device.limits, manifest["kernels"].values()
    used = {capability for kernel in kernels for capability in kernel["capabilities"]}
    yield from (name for name, capability in FEATURES.items() if capability in used and name not in limits.features)
    offered = limits.float_modes(FLOAT_WIDTHS)
    for mode, width in (each for kernel in kernels for each in kernel.get("float_modes", ())):
        if (mode, width) not in offered and any(mode == other for other, _ in offered):
            yield f"{mode} for f{width}"
    if manifest.get("long_loops") and "long-loops" not in limits.features:
        yield "long-loops"
    needs = {key: max((k[key] for k in kernels), default=0) for key in ("invocations", "shared_bytes", "bindings")}
    needs["binding_bytes"] = manifest["binding_bytes"]
    yield from (f"{size:,} {key.replace('_', ' ')}" for key, size in needs.items() if size > getattr(limits, key))
