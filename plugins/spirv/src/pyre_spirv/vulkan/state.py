"""A program's state, which stays on the device from one call to the next."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from pyre import Error
from pyre.ir import Constant
from pyre.target import DeviceState
from pyre_spirv.limits import aligned
from pyre_spirv.vulkan.commands import run_once
from pyre_spirv.vulkan.connection import Connection
from pyre_spirv.vulkan.device import Device
from pyre_spirv.vulkan.memory import Memory, Span, clear, copy, upload


class VulkanState(DeviceState):
    """Each value keeps its place for as long as the connection lasts, so recorded commands stay right after a reset."""

    def __init__(self, device: Device, first: Sequence[Constant], buffer_bytes: int) -> None:
        self._device, self.first, self._buffer_bytes = device, first, buffer_bytes
        self._spans: list[Span] = []
        self.reset()

    def reset(self) -> None:
        self._is_filled = False
        self.is_changed = False  # whether a call may have left other values than the first
        self.unfinished = ""  # the function that is overwriting it, or that was when it failed

    def copy(self) -> VulkanState:
        other = VulkanState(self._device, self.first, self._buffer_bytes)
        if self.is_changed or self.unfinished:
            connection = self._device.connect()
            spans = self.on(connection)
            other._spans = self._allocate(connection)
            run_once(connection, copy(zip(spans, other._spans)))
            other._is_filled = other.is_changed = True
        return other

    def on(self, connection: Connection) -> list[Span]:
        """Where its values are. It raises if they are gone."""
        is_there = self._spans and self._spans[0].memory.connection is connection
        if self.is_changed and not is_there:
            raise Error("the state was lost with the Vulkan device; call reset() to go on")
        if self.unfinished:
            raise Error(f"a call of @{self.unfinished} stopped while it was updating the state; call reset() to go on")
        if not is_there:
            self._spans, self._is_filled = [], False
            self._spans = self._allocate(connection)
        if not self._is_filled:
            self._fill(connection)
        return self._spans

    def _allocate(self, connection: Connection) -> list[Span]:
        """Values share a buffer while they fit. So each is within one or begins one, as the shaders expect."""
        groups, room = list[list[int]](), 0
        for size in (aligned(max(value.array.nbytes, 1)) for value in self.first):
            if size > room:
                groups.append([])
                room = self._buffer_bytes
            groups[-1].append(size)
            room -= size
        spans = []
        for sizes in groups:
            memory = Memory(connection, sum(sizes), self._buffer_bytes, "the state")
            spans += [Span(memory, start, size) for start, size in zip(accumulate(sizes, initial=0), sizes)]
        return spans

    def _fill(self, connection: Connection) -> None:
        run_once(connection, [command for span in self._spans for command in clear(span)])
        for value, span in zip(self.first, self._spans):
            if (splat := value.splat) is None or any(splat.tobytes()):
                upload(np.ascontiguousarray(value.array).reshape(-1).view(np.uint8), span, "the state")
        self._is_filled = True
