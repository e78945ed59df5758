"""Records commands and submits them, so few at a time that no driver times a submission out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from pyre_spirv.vulkan import api
from pyre_spirv.vulkan.api import Pointer
from pyre_spirv.vulkan.connection import Connection, Owner


class Command(NamedTuple):
    """Calls of `vkCmd...` for one command buffer, each with its name first. A submission has room for a `load` of 1."""

    calls: list[tuple[Any, ...]]
    load: float


class Recording(NamedTuple):
    """A command buffer, which may be submitted any number of times."""

    handle: Pointer
    load: float


_WRITTEN = api.MemoryBarrier(source=api.ACCESS_WRITES, destination=api.ACCESS_READS | api.ACCESS_WRITES)
# It lets everything that follows, the host included, see what was written so far.
BARRIER = Command(
    [("PipelineBarrier", api.STAGES_DEVICE, api.STAGES_DEVICE | api.STAGE_HOST, 0, 1, _WRITTEN, 0, None, 0, None)],
    load=1 / 4096,
)


class Recorder(Owner):
    """Owns the command buffers that it records."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._pool = self._create("CommandPool", api.CommandPoolCreateInfo(family=connection.device.family))

    def record(self, commands: Iterable[Command]) -> list[Recording]:
        """As few command buffers as hold them, of which each fits a submission."""
        batches: list[Command] = []
        for command in commands:
            if not batches or batches[-1].load + command.load > 1:
                batches.append(Command([], 0))
            batches[-1].calls.extend(command.calls)
            batches[-1] = batches[-1]._replace(load=batches[-1].load + command.load)
        return [self._record(batch) for batch in batches]

    def _record(self, batch: Command) -> Recording:
        info = api.CommandAllocateInfo(pool=self._pool, count=1)
        handle = self.connection.make("AllocateCommandBuffers", info, kind=Pointer)
        self.connection.check("BeginCommandBuffer", handle, api.CommandBeginInfo(flags=api.SIMULTANEOUS_USE))
        for name, *arguments in batch.calls:
            api.do(f"Cmd{name}", handle, *arguments)
        self.connection.check("EndCommandBuffer", handle)
        return Recording(handle, batch.load)


class Queue:
    """Gathers recordings until a submission is full, or until the host needs their results."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._waiting, self._load = connection, list[Pointer](), 0.0

    def add(self, recordings: Iterable[Recording]) -> None:
        for recording in recordings:
            if self._load + recording.load > 1:
                self.finish()
            self._waiting.append(recording.handle)
            self._load += recording.load

    def finish(self, last: Iterable[Recording] = ()) -> None:
        self.add(last)
        buffers, self._waiting, self._load = self._waiting, [], 0
        if buffers:
            self._connection.submit(buffers)


def run_once(connection: Connection, commands: Iterable[Command]) -> None:
    recorder = Recorder(connection)
    Queue(connection).finish(recorder.record(commands))
    recorder.close()
