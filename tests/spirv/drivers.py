"""Stands between Pyre and the real driver, to watch it or to behave as another would."""

import ctypes
from collections import defaultdict

from pyre_spirv.vulkan import api


class Watched:
    """Notes each call in `calls`. A function in `instead` is given the real one, and then the arguments."""

    def __init__(self, monkeypatch):
        self.calls, self.instead, self._do = [], {}, api.do
        self.submissions, self._commands = [], defaultdict(list)  # the commands of each
        monkeypatch.setattr(api, "do", self._call)

    def _call(self, name, *arguments):
        self.calls.append((name, *arguments))
        if name == "BeginCommandBuffer":
            self._commands.pop(arguments[0].value, None)
        elif name.startswith("Cmd"):
            self._commands[arguments[0].value].append((name, *arguments[1:]))
        elif name == "QueueSubmit":
            buffers = (ctypes.c_void_p * arguments[2].count).from_address(arguments[2].commands)
            self.submissions.append([command for buffer in buffers for command in self._commands[buffer]])
        if name in self.instead:
            return self.instead[name](lambda *changed: self._do(name, *changed), *arguments)
        return self._do(name, *arguments)

    def of(self, name):
        return [call[1:] for call in self.calls if call[0] == name]

    def forget(self):
        self.calls.clear()
        self.submissions.clear()

    def allocated(self):
        return [arguments[1].size for arguments in self.of("AllocateMemory")]

    def copied(self):
        """The bytes of all copies that were submitted."""
        return sum(command[-1].size for each in self.submissions for command in each if command[0] == "CmdCopyBuffer")

    def fail(self, name, result, after=0):
        """Once, after so many calls that succeed. What was submitted is over by then."""
        results = iter([None] * after + [result])

        def call(real, *arguments):
            failure = next(results, None)
            given = real(*arguments) if failure is None or name == "QueueWaitIdle" else None
            return failure or given

        self.instead[name] = call

    def lose_device(self, after=0):
        self.fail("QueueWaitIdle", -4, after)

    def be_discrete(self, device, monkeypatch):
        """The host cannot reach the device's memory, and its own is seen by either side only when it says so."""
        memory, types, mapped = api.MemoryProperties(count=2, heapCount=2), {}, {}
        for i, flags in enumerate([api.DEVICE_LOCAL, api.HOST_VISIBLE | api.HOST_CACHED]):
            memory.types[i].flags, memory.types[i].heap, memory.heaps[i].size = flags, i, 1 << 30
        visible = next(i for i in range(device.memory.count) if device.memory.types[i].flags & api.HOST_COHERENT)
        monkeypatch.setattr(device, "memory", memory)

        def requirements(real, owner, buffer, needs):
            real(owner, buffer, needs)
            needs.types = 0b11

        def allocate(real, owner, info, callbacks, made):
            result = real(owner, api.MemoryAllocateInfo(size=info.size, type=visible), callbacks, made)
            types[made._obj.value] = info.type, info.size
            return result

        def map_memory(real, owner, handle, *rest):
            type, size = types[handle.value]
            assert type == 1
            result, address, cache = real(owner, handle, *rest), rest[-1]._obj, ctypes.create_string_buffer(size)
            mapped[handle.value], address.value = (address.value, cache), ctypes.addressof(cache)
            return result

        def flush(real, owner, count, range):
            address, cache = mapped[range.memory]
            return ctypes.memmove(address, cache, len(cache)) and 0

        def invalidate(real, owner, count, range):
            address, cache = mapped[range.memory]
            return ctypes.memmove(cache, address, len(cache)) and 0

        self.instead |= {"GetBufferMemoryRequirements": requirements, "AllocateMemory": allocate}
        self.instead |= {"MapMemory": map_memory, "FlushMappedMemoryRanges": flush}
        self.instead |= {"InvalidateMappedMemoryRanges": invalidate}
