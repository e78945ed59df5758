"""An open device, and the lifetimes of the objects that are made on it."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pyre_spirv.vulkan import api
from pyre_spirv.vulkan.api import Handle, Pointer

if TYPE_CHECKING:
    from pyre_spirv.vulkan.device import Device


class Connection:
    """Vulkan's logical device, with one queue. It is destroyed after the last of its objects."""

    def __init__(self, device: Device, handle: Pointer) -> None:
        self.device, self.handle, self.is_lost = device, handle, False
        self.allocations: set[int] = set()
        self._queue, self._submitting = Pointer(), threading.Lock()
        api.do("GetDeviceQueue", handle, device.family, 0, ctypes.byref(self._queue))
        _when_collected(self, device, lambda: api.do("DestroyDevice", handle, None))

    def check(self, name: str, *arguments: Any) -> None:
        """Call a function that can fail."""
        try:
            api.check(name, *arguments)
        except api.DeviceLost:
            self.is_lost = True
            raise

    def make(self, name: str, *arguments: Any, kind: Any = Handle) -> Any:
        """Call a function of the device whose last argument receives a handle."""
        self.check(name, self.handle, *arguments, ctypes.byref(made := kind()))
        return made

    def submit(self, buffers: Sequence[Pointer]) -> None:
        """Run command buffers, and wait for them."""
        info = api.SubmitInfo(count=len(buffers), commands=api.array(Pointer, buffers))
        with self._submitting:
            try:
                self.check("QueueSubmit", self._queue, 1, info, Handle())
            finally:  # even after Ctrl-C, nothing may be in flight once this returns
                self.check("QueueWaitIdle", self._queue)


class Owner:
    """Makes Vulkan objects, and destroys them all when it is closed or collected."""

    def __init__(self, connection: Connection) -> None:
        made: list[tuple[str, Handle]] = []

        def destroy() -> None:
            for destructor, handle in reversed(made):
                if destructor == "FreeMemory":
                    connection.allocations.discard(handle.value)
                api.do(destructor, connection.handle, handle, None)

        self.connection, self._made = connection, made
        self.close = _when_collected(self, connection.device, destroy)

    def _own(self, destructor: str, handle: Handle) -> Handle:
        self._made.append((destructor, handle))
        return handle

    def _create(self, kind: str, info: api.Struct) -> Handle:
        return self._own(f"Destroy{kind}", self.connection.make(f"Create{kind}", info, None))

    def _allocate(self, size: int, type: int) -> Handle:
        info = api.MemoryAllocateInfo(size=size, type=type)
        memory = self._own("FreeMemory", self.connection.make("AllocateMemory", info, None))
        self.connection.allocations.add(memory.value)
        return memory


def _when_collected(holder: object, device: Device, destroy: Callable[[], object]) -> Callable[[], object]:
    finalizer = weakref.finalize(holder, lambda: device.is_inherited or destroy())
    finalizer.atexit = False  # the driver may be gone by then
    return finalizer
