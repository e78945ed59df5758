"""Shaders on a device, and their dispatches."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from pyre_spirv.vulkan import api
from pyre_spirv.vulkan.api import Handle
from pyre_spirv.vulkan.commands import BARRIER, Command
from pyre_spirv.vulkan.connection import Connection, Owner
from pyre_spirv.vulkan.memory import Span

_SETS_IN_A_POOL = 64
_LONGEST_CHAIN = 1 << 20  # operations of one invocation after another that fit a submission, however few run at once


class Pipeline(NamedTuple):
    handle: Handle
    layout: Handle
    set_layout: Handle
    invocations: int  # in a workgroup


class Pipelines(Owner):
    """Owns the pipelines that it compiles."""

    def compile(self, code: bytes, bindings: int, invocations: int) -> Pipeline:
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
        info = api.PipelineCreateInfo(flags=api.DISPATCH_BASE, stage=stage, layout=layout)
        handle = self.connection.make("CreateComputePipelines", Handle(), 1, info, None)
        return Pipeline(self._own("DestroyPipeline", handle), layout, set_layout, invocations)


class Dispatcher(Owner):
    """Owns the descriptors of the dispatches that it makes."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._pool, self._room, self._widest = Handle(), 0, 0  # how many more sets the pool has, of how many buffers

    def dispatch(
        self, pipeline: Pipeline, bindings: Sequence[Span], groups: Sequence[int], pushed: int, work: int
    ) -> Iterator[Command]:
        """Each invocation does about `work` operations. A grid that is too much for a submission goes in parts."""
        descriptors = ctypes.pointer(self._descriptors(pipeline, bindings))
        setup = [
            ("BindPipeline", api.BIND_COMPUTE, pipeline.handle),
            ("BindDescriptorSets", api.BIND_COMPUTE, pipeline.layout, 0, 1, descriptors, 0, None),
            ("PushConstants", pipeline.layout, api.SHADER_COMPUTE, 0, 4, ctypes.pointer(ctypes.c_uint32(pushed))),
        ]
        work = min(max(work, 1), _LONGEST_CHAIN)  # a longer one gets no shorter for running beside fewer others
        fitting = max(self.connection.device.work_at_once // (work * pipeline.invocations), 1)
        for base, (x, y, z) in _parts(groups, fitting):
            load = max(x * y * z / fitting, work / _LONGEST_CHAIN)
            yield Command([*setup, ("DispatchBase", *base, x, y, z)], load)
        yield BARRIER

    def _descriptors(self, pipeline: Pipeline, bindings: Sequence[Span]) -> Handle:
        if not self._room or len(bindings) > self._widest:
            self._room, self._widest = _SETS_IN_A_POOL, max(len(bindings), 8)
            sizes = api.DescriptorPoolSize(type=api.STORAGE_BUFFER, count=self._room * self._widest)
            self._pool = self._create(
                "DescriptorPool", api.DescriptorPoolCreateInfo(maxSets=self._room, sizeCount=1, sizes=sizes)
            )
        self._room -= 1
        wanted = api.SetAllocateInfo(pool=self._pool, count=1, layouts=pipeline.set_layout)
        made: Handle = self.connection.make("AllocateDescriptorSets", wanted)
        for i, span in enumerate(bindings):
            buffer, offset = span.start
            info = api.DescriptorBufferInfo(buffer=buffer, offset=offset, size=span.size)
            write = api.WriteDescriptorSet(set=made, binding=i, count=1, type=api.STORAGE_BUFFER, buffers=info)
            api.do("UpdateDescriptorSets", self.connection.handle, 1, write, 0, None)
        return made


def _parts(grid: Sequence[int], most: int) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The first workgroup and the extents of boxes that make up a grid, each with at most `most` workgroups."""
    steps = []
    for extent in grid:
        steps.append(max(min(extent, most), 1))
        most //= steps[-1]
    for base in product(*(range(0, extent, step) for extent, step in zip(grid, steps))):
        yield base, tuple(min(step, extent - first) for extent, step, first in zip(grid, steps, base))
