"""Memory of any size, in as many buffers as the device needs, and the transfers into it and out of it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pyre import Error
from pyre.ir import Array
from pyre_spirv.limits import aligned
from pyre_spirv.vulkan import api
from pyre_spirv.vulkan.api import Handle, Pointer
from pyre_spirv.vulkan.commands import BARRIER, Command, run_once
from pyre_spirv.vulkan.connection import Connection, Owner

_UPLOAD_BYTES = 32 << 20  # at a time
_COPY_BYTES = 256 << 20  # in one submission


class Memory(Owner):
    """`size` bytes on the device. A new buffer begins after each `buffer_bytes` of them."""

    _wishes: tuple[int, ...] = (api.DEVICE_LOCAL, 0)  # flags of its memory type, the best first

    def __init__(self, connection: Connection, size: int, buffer_bytes: int, what: str) -> None:
        super().__init__(connection)
        self.size, self.buffer_bytes = aligned(max(size, 1)), buffer_bytes
        try:
            self.buffers = [self._buffer(min(buffer_bytes, self.size - at)) for at in range(0, self.size, buffer_bytes)]
        except Error as error:
            self.close()
            raise Error(
                f"cannot get {size:,} bytes for {what} from {connection.device.name}: {error.message}"
            ) from None

    def _buffer(self, size: int) -> Handle:
        connection, device = self.connection, self.connection.device
        if size > device.limits.buffer_bytes:
            raise Error(f"its buffers end at {device.limits.buffer_bytes:,}; compile the program again on this device")
        if len(connection.allocations) >= device.most_allocations:
            raise Error(f"all of its {device.most_allocations:,} allocations are in use")
        buffer = self._create("Buffer", api.BufferCreateInfo(size=size, usage=api.USAGE_TRANSFER_AND_STORAGE))
        api.do("GetBufferMemoryRequirements", connection.handle, buffer, needs := api.MemoryRequirements())
        type = self._type(needs.types)
        memory = self._allocate(needs.size, type)
        connection.check("BindBufferMemory", connection.handle, buffer, memory, ctypes.c_uint64(0))
        self._bound(memory, size, device.memory.types[type].flags)
        return buffer

    def _type(self, allowed: int) -> int:
        """Of the types that meet the best wish which any meets, the first whose heap is large enough."""
        memory = self.connection.device.memory
        types = {i: memory.types[i] for i in range(memory.count) if allowed >> i & 1}
        suiting = ([i for i, type in types.items() if type.flags & wish == wish] for wish in self._wishes)
        rooms = {i: memory.heaps[types[i].heap].size for i in next(filter(None, suiting), [])}
        if self.size > (most := max(rooms.values(), default=0)):
            raise Error(f"it has {most:,}")
        return next(i for i, room in rooms.items() if self.size <= room)

    def _bound(self, memory: Handle, size: int, flags: int) -> None:
        """Told of each buffer's allocation in turn."""

    @property
    def whole(self) -> Span:
        return Span(self, 0, self.size)


class Span(NamedTuple):
    """Some bytes of a memory."""

    memory: Memory
    offset: int
    size: int

    def part(self, offset: int, size: int) -> Span:
        return Span(self.memory, self.offset + offset, size)

    def pieces(self) -> Iterator[tuple[int, Span]]:
        """Its part in each buffer, and how far into the span that begins."""
        at = 0
        while at < self.size:
            size = min(self.size - at, self.memory.buffer_bytes - (self.offset + at) % self.memory.buffer_bytes)
            yield at, self.part(at, size)
            at += size

    @property
    def start(self) -> tuple[Handle, int]:
        """The buffer of its first byte, and the offset there."""
        number, offset = divmod(self.offset, self.memory.buffer_bytes)
        return self.memory.buffers[number], offset


class Staging(Memory):
    """Memory that the host can reach too. It reads far faster through its caches, even if it has to flush them."""

    _wishes = (
        api.HOST_VISIBLE | api.HOST_CACHED | api.HOST_COHERENT,
        api.HOST_VISIBLE | api.HOST_CACHED,
        api.HOST_VISIBLE,
    )

    def __init__(self, connection: Connection, size: int, what: str) -> None:
        self._mapped: list[Array] = []
        self._incoherent: list[api.Struct] = []
        super().__init__(connection, size, connection.device.limits.buffer_bytes, what)

    def _bound(self, memory: Handle, size: int, flags: int) -> None:
        whole = ctypes.c_uint64(0), ctypes.c_uint64(api.WHOLE_SIZE)
        address = self.connection.make("MapMemory", memory, *whole, 0, kind=Pointer)
        self._mapped.append(np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address.value)), np.uint8))
        if not flags & api.HOST_COHERENT:
            self._incoherent.append(api.MappedMemoryRange(memory=memory, size=api.WHOLE_SIZE))

    def write(self, transfers: Iterable[tuple[Array, Span]]) -> None:
        """Put contiguous arrays where the next submission sees them."""
        for array, span in transfers:
            for own, mapped in self._pairs(array, span):
                mapped[:] = own
        self._synchronize("Flush")

    def read(self, transfers: Iterable[tuple[Span, Array]]) -> None:
        """Fill contiguous arrays with what the last submission left."""
        self._synchronize("Invalidate")
        for span, array in transfers:
            for own, mapped in self._pairs(array, span):
                own[:] = mapped

    def _pairs(self, array: Array, span: Span) -> Iterator[tuple[Array, Array]]:
        data = array.reshape(-1).view(np.uint8)
        for at, piece in span.pieces():
            number, offset = divmod(piece.offset, self.buffer_bytes)
            yield data[at : at + piece.size], self._mapped[number][offset : offset + piece.size]

    def _synchronize(self, action: str) -> None:
        for each in self._incoherent:
            self.connection.check(f"{action}MappedMemoryRanges", self.connection.handle, 1, each)


def copy(transfers: Iterable[tuple[Span, Span]]) -> list[Command]:
    """From each first span to the start of the second. No destination may overlap another span."""
    commands = []
    for source, destination in transfers:
        for at, whole in source.pieces():
            for more, piece in destination.part(at, whole.size).pieces():
                (here, start), (there, end) = whole.part(more, piece.size).start, piece.start
                for done in range(0, piece.size, _COPY_BYTES):
                    size = min(_COPY_BYTES, piece.size - done)
                    region = api.BufferCopy(source=start + done, destination=end + done, size=size)
                    commands.append(Command([("CopyBuffer", here, there, 1, region)], size / _COPY_BYTES))
    return commands and [*commands, BARRIER]


def clear(span: Span) -> list[Command]:
    """Set whole words to 0."""
    commands = []
    for _, piece in span.pieces():
        buffer, start = piece.start
        for done in range(0, piece.size, _COPY_BYTES):
            size = min(_COPY_BYTES, piece.size - done)
            call = "FillBuffer", buffer, ctypes.c_uint64(start + done), ctypes.c_uint64(size), 0
            commands.append(Command([call], size / _COPY_BYTES))
    return [*commands, BARRIER]


def upload(data: Array, span: Span, what: str) -> None:
    """Copy bytes to the start of a span."""
    connection = span.memory.connection
    staging = Staging(connection, min(len(data), _UPLOAD_BYTES), what)
    for start in range(0, len(data), _UPLOAD_BYTES):
        piece = data[start : start + _UPLOAD_BYTES]
        staging.write([(piece, staged := Span(staging, 0, len(piece)))])
        run_once(connection, copy([(staged, span.part(start, len(piece)))]))
    staging.close()
