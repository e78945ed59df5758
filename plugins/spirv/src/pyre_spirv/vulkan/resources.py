"""Buffers, pipelines and command buffers, and their lifetimes."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pyre.diagnostics import Error
from pyre.ir import Array
from pyre_spirv.vulkan import api
from pyre_spirv.vulkan.api import Handle, Pointer
from pyre_spirv.vulkan.device import Device

_UPLOAD_BYTES = 32 << 20  # at a time
_SETS_IN_A_POOL = 64


class Pipeline(NamedTuple):
    handle: Handle
    layout: Handle
    set_layout: Handle


def _destroy(device: Device, owner: Pointer, made: list[tuple[str, Handle]]) -> None:
    for name, handle in () if device.is_inherited else reversed(made):
        api.do(name, owner, handle, None)


class Resources:
    """Makes Vulkan objects, and destroys them all when it is closed or collected."""

    def __init__(self, device: Device) -> None:
        self.device, self._handle = device, device.handle
        self._made: list[tuple[str, Handle]] = []
        self.close = weakref.finalize(self, _destroy, device, self._handle, self._made)
        self.close.atexit = False  # the driver may be gone by then
        self._pool, self._room, self._widest = Handle(), 0, 0  # how many more sets the pool has, of how many buffers
        self._commands = self._create("CommandPool", device.command_pool_info())

    def _own(self, destructor: str, handle: Handle) -> Handle:
        self._made.append((destructor, handle))
        return handle

    def _create(self, kind: str, info: api.Struct) -> Handle:
        return self._own(f"Destroy{kind}", api.make(f"Create{kind}", self._handle, info, None))

    def _buffer(self, size: int, what: str, *wishes: int) -> tuple[Handle, Handle]:
        try:
            buffer = self._create(
                "Buffer", api.BufferCreateInfo(size=max(size, 4), usage=api.USAGE_TRANSFER_AND_STORAGE)
            )
            api.do("GetBufferMemoryRequirements", self._handle, buffer, needs := api.MemoryRequirements())
            type = self.device.memory_type(needs.types, needs.size, *wishes)
            info = api.MemoryAllocateInfo(size=needs.size, type=type)
            memory = self._own("FreeMemory", api.make("AllocateMemory", self._handle, info, None))
            api.check("BindBufferMemory", self._handle, buffer, memory, ctypes.c_uint64(0))
        except Error as error:
            raise Error(f"cannot get {size:,} bytes for {what} from {self.device.name}: {error.message}") from None
        return buffer, memory

    def buffer(self, size: int, what: str) -> Handle:
        """Memory on the device."""
        return self._buffer(size, what, api.DEVICE_LOCAL, 0)[0]

    def staging(self, size: int, what: str) -> tuple[Handle, Array]:
        """Memory that the host can reach too, and its bytes."""
        buffer, memory = self._buffer(size, what, api.HOST_VISIBLE | api.HOST_CACHED, api.HOST_VISIBLE)
        whole = ctypes.c_uint64(0), ctypes.c_uint64(max(size, 4))
        address = api.make("MapMemory", self._handle, memory, *whole, 0, kind=Pointer)
        return buffer, np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address.value)), np.uint8)

    def upload(self, data: memoryview, what: str) -> Handle:
        buffer, scratch = self.buffer(-(-len(data) // 16) * 16, what), Resources(self.device)
        staging, mapped = scratch.staging(min(len(data), _UPLOAD_BYTES), what)
        for start in range(0, len(data), _UPLOAD_BYTES):
            piece = np.frombuffer(data[start : start + _UPLOAD_BYTES], np.uint8)
            mapped[: len(piece)] = piece
            with scratch.recording() as commands:
                copy(commands, staging, buffer, [(0, start, len(piece))])
            self.device.run([commands])
        scratch.close()
        return buffer

    def pipeline(self, code: bytes, bindings: int) -> Pipeline:
        slots = [
            api.SetLayoutBinding(binding=i, type=api.STORAGE_BUFFER, count=1, stages=api.SHADER_COMPUTE)
            for i in range(bindings)
        ]
        set_layout = self._create(
            "DescriptorSetLayout",
            api.SetLayoutCreateInfo(count=bindings, bindings=api.array(api.SetLayoutBinding, slots)),
        )
        pushed = api.PushConstantRange(stages=api.SHADER_COMPUTE, size=4)
        layout = self._create(
            "PipelineLayout", api.PipelineLayoutCreateInfo(setCount=1, sets=set_layout, rangeCount=1, ranges=pushed)
        )
        module = self._create("ShaderModule", api.ShaderModuleCreateInfo(size=len(code), code=code))
        stage = api.StageCreateInfo(stage=api.SHADER_COMPUTE, module=module, name=b"main")
        info = api.PipelineCreateInfo(stage=stage, layout=layout)
        handle = api.make("CreateComputePipelines", self._handle, Handle(), 1, info, None)
        return Pipeline(self._own("DestroyPipeline", handle), layout, set_layout)

    def descriptors(self, pipeline: Pipeline, bindings: Sequence[tuple[Handle, int, int]]) -> Handle:
        """A set with these buffers, offsets and sizes."""
        if not self._room or len(bindings) > self._widest:
            self._room, self._widest = _SETS_IN_A_POOL, max(len(bindings), 8)
            sizes = api.DescriptorPoolSize(type=api.STORAGE_BUFFER, count=self._room * self._widest)
            self._pool = self._create(
                "DescriptorPool", api.DescriptorPoolCreateInfo(maxSets=self._room, sizeCount=1, sizes=sizes)
            )
        self._room -= 1
        made = api.make(
            "AllocateDescriptorSets",
            self._handle,
            api.SetAllocateInfo(pool=self._pool, count=1, layouts=pipeline.set_layout),
        )
        for i, (buffer, offset, size) in enumerate(bindings):
            info = api.DescriptorBufferInfo(buffer=buffer, offset=offset, size=size)
            write = api.WriteDescriptorSet(set=made, binding=i, count=1, type=api.STORAGE_BUFFER, buffers=info)
            api.do("UpdateDescriptorSets", self._handle, 1, write, 0, None)
        return made

    @contextmanager
    def recording(self) -> Iterator[Pointer]:
        """A command buffer that may be submitted any number of times."""
        info = api.CommandAllocateInfo(pool=self._commands, count=1)
        commands = api.make("AllocateCommandBuffers", self._handle, info, kind=Pointer)
        api.check("BeginCommandBuffer", commands, api.CommandBeginInfo(flags=api.SIMULTANEOUS_USE))
        yield commands
        api.check("EndCommandBuffer", commands)


def _barrier(commands: Pointer) -> None:
    """Let everything that follows, the host included, see what was written so far."""
    barrier = api.MemoryBarrier(source=api.ACCESS_WRITES, destination=api.ACCESS_READS | api.ACCESS_WRITES)
    api.do(
        "CmdPipelineBarrier",
        commands,
        api.STAGES_DEVICE,
        api.STAGES_DEVICE | api.STAGE_HOST,
        0,
        1,
        barrier,
        0,
        None,
        0,
        None,
    )


def copy(commands: Pointer, source: Handle, destination: Handle, pieces: Sequence[tuple[int, int, int]]) -> None:
    """Each piece has an offset in either buffer, and a size."""
    if regions := [api.BufferCopy(source=a, destination=b, size=size) for a, b, size in pieces if size]:
        api.do("CmdCopyBuffer", commands, source, destination, len(regions), api.array(api.BufferCopy, regions))
        _barrier(commands)


def dispatch(commands: Pointer, pipeline: Pipeline, descriptors: Handle, groups: Sequence[int], pushed: int) -> None:
    api.do("CmdBindPipeline", commands, api.BIND_COMPUTE, pipeline.handle)
    api.do(
        "CmdBindDescriptorSets", commands, api.BIND_COMPUTE, pipeline.layout, 0, 1, ctypes.byref(descriptors), 0, None
    )
    api.do(
        "CmdPushConstants", commands, pipeline.layout, api.SHADER_COMPUTE, 0, 4, ctypes.byref(ctypes.c_uint32(pushed))
    )
    api.do("CmdDispatch", commands, *groups)
    _barrier(commands)
