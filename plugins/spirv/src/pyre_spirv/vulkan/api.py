"""The part of Vulkan's C interface that Pyre uses."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar

from pyre import Error
from pyre.system import HERE

# For each system, the names of the loader, and how to get it. macOS does not search the SDK's folder or Homebrew's,
# and MoltenVK can do without a loader.
_LIBRARIES = {
    "linux": ("libvulkan.so.1", "libvulkan.so"),
    "windows": ("vulkan-1.dll",),
    "macos": tuple(
        folder + name
        for name in ("libvulkan.1.dylib", "libMoltenVK.dylib")
        for folder in ("", "$VULKAN_SDK/lib/", "/opt/homebrew/lib/", "/usr/local/lib/")
    ),
}
_ADVICE = {
    "linux": "install the Vulkan loader and a driver: on Debian and Ubuntu,"
    " `apt install libvulkan1 mesa-vulkan-drivers`, which includes a device that runs on the CPU",
    "windows": "install the driver from the maker of your GPU, which includes Vulkan",
    "macos": "install the Vulkan SDK, or `brew install vulkan-loader molten-vk`",
}
_DEVICE_LOST = -4
_RESULTS = {
    -1: "the host is out of memory",
    -2: "the device is out of memory",
    -3: "initialization failed",
    -5: "memory cannot be mapped",
    -6: "a layer is missing",
    -9: "there is no driver",
    -10: "there are too many objects",
}
_TYPES: dict[str, Any] = {"": ctypes.c_uint32, "64": ctypes.c_uint64, "*": ctypes.c_void_p, "size": ctypes.c_size_t}

Handle = ctypes.c_uint64  # of anything but an instance, a device, a queue or a command buffer, which are pointers
Pointer = ctypes.c_void_p


class DeviceLost(Error):
    """Nothing that was made on the device can be used any more."""


class Struct(ctypes.Structure):
    """Fields are given by name. A pointer takes a struct, an array or bytes, which then live as long as this does."""

    structure_type: ClassVar[int | None]

    def __init__(self, **fields: Any) -> None:
        super().__init__()
        self._kept: list[Any] = []
        if self.structure_type is not None:
            self.sType = self.structure_type
        self.assign(**fields)

    def assign(self, **fields: Any) -> None:
        for name, value in fields.items():
            kind = dict(field[:2] for field in self._fields_)[name]
            value = ctypes.create_string_buffer(value) if isinstance(value, bytes) else value
            self._kept.append(value)
            setattr(self, name, ctypes.addressof(value) if kind is Pointer and value is not None else value)


def _struct(structure_type: int | None, fields: str, **inner: Any) -> type[Struct]:
    """A field is `name`, a 32-bit number, or has its type after a colon, and its length after another."""
    declared = []
    for word in f"{'' if structure_type is None else 'sType pNext:*'} {fields}".split():
        name, kind, length = (*word.split(":"), "", "")[:3]
        type_ = inner.get(kind) or _TYPES[kind]
        declared.append((name, type_ * int(length) if length else type_))
    return type("Struct", (Struct,), {"_fields_": declared, "structure_type": structure_type})


def array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def chain(*structs: Struct) -> Struct:
    """The first, with the others behind it."""
    for struct, following in pairwise(structs):
        struct.assign(pNext=following)
    return structs[0]


ApplicationInfo = _struct(0, "name:* version engineName:* engineVersion apiVersion")
InstanceCreateInfo = _struct(1, "flags application:* layerCount layers:* extensionCount extensions:*")
QueueCreateInfo = _struct(2, "flags family count priorities:*")
DeviceCreateInfo = _struct(3, "flags queueCount queues:* layerCount layers:* extensionCount extensions:* features:*")
SubmitInfo = _struct(4, "waitCount waits:* stages:* count commands:* signalCount signals:*")
MemoryAllocateInfo = _struct(5, "size:64 type")
MappedMemoryRange = _struct(6, "memory:64 offset:64 size:64")
BufferCreateInfo = _struct(12, "flags size:64 usage sharingMode familyCount families:*")
ShaderModuleCreateInfo = _struct(16, "flags size:size code:*")
StageCreateInfo = _struct(18, "flags stage module:64 name:* specialization:*")
PipelineCreateInfo = _struct(29, "flags stage:stage layout:64 base:64 baseIndex", stage=StageCreateInfo)
PipelineLayoutCreateInfo = _struct(30, "flags setCount sets:* rangeCount ranges:*")
SetLayoutCreateInfo = _struct(32, "flags count bindings:*")
DescriptorPoolCreateInfo = _struct(33, "flags maxSets sizeCount sizes:*")
SetAllocateInfo = _struct(34, "pool:64 count layouts:*")
WriteDescriptorSet = _struct(35, "set:64 binding element count type images:* buffers:* views:*")
CommandPoolCreateInfo = _struct(39, "flags family")
CommandAllocateInfo = _struct(40, "pool:64 level count")
CommandBeginInfo = _struct(42, "flags inheritance:*")
MemoryBarrier = _struct(46, "source destination")
PushConstantRange = _struct(None, "stages offset size")
SetLayoutBinding = _struct(None, "binding type count stages samplers:*")
DescriptorPoolSize = _struct(None, "type count")
DescriptorBufferInfo = _struct(None, "buffer:64 offset:64 size:64")
BufferCopy = _struct(None, "source:64 destination:64 size:64")
MemoryRequirements = _struct(None, "size:64 alignment:64 types")
MemoryProperties = _struct(
    None,
    "count types:type:32 heapCount heaps:heap:16",
    type=_struct(None, "flags heap"),
    heap=_struct(None, "size:64 flags"),
)
QueueFamily = _struct(None, "flags count timestampBits granularity::3")
Extension = _struct(None, "name:char:256 version", char=ctypes.c_char)

# Of the long structs, what Pyre does not read is left as padding.
Features = _struct(1000059000, "_a::39 shaderFloat64 shaderInt64 _b::14")
Storage16Features = _struct(1000083000, "storageBuffer _a::3")
Float16Features = _struct(1000082000, "shaderFloat16 _a")
Storage8Features = _struct(1000177000, "storageBuffer _a::2")
Properties = _struct(
    1000059001,
    "apiVersion _a::3 deviceType deviceName:char:256 _b::12 maxStorageBufferRange _c maxMemoryAllocationCount _d::9"
    " maxPerStageDescriptorStorageBuffers _e::34 maxComputeSharedMemorySize _f::3 maxComputeWorkGroupInvocations"
    " maxComputeWorkGroupSizeX _g::72",
    char=ctypes.c_char,
)
Maintenance3Properties = _struct(1000168000, "_a maxMemoryAllocationSize:64")
Maintenance4Properties = _struct(1000413001, "maxBufferSize:64")
SubgroupProperties = _struct(1000094000, "size stages operations quad")
FloatControlsProperties = _struct(
    1000197000, "denormIndependence roundingIndependence signedZeroInfNan::3 denormPreserve::3 _a::3 rte::3 _b::3"
)

VERSION_1_1 = 1 << 22 | 1 << 12
ENUMERATE_PORTABILITY = 0x1
QUEUE_COMPUTE = 0x2
SHADER_COMPUTE = 0x20
SUBGROUP_ARITHMETIC = 0x1 | 0x4  # with the basic operations
DEVICE_LOCAL, HOST_VISIBLE, HOST_COHERENT, HOST_CACHED = 0x1, 0x2, 0x4, 0x8
WHOLE_SIZE = (1 << 64) - 1
USAGE_TRANSFER_AND_STORAGE = 0x1 | 0x2 | 0x20
STORAGE_BUFFER = 7
BIND_COMPUTE = 1
DISPATCH_BASE = 0x10
SIMULTANEOUS_USE = 0x4
STAGES_DEVICE, STAGE_HOST = 0x800 | 0x1000, 0x4000  # shaders and transfers
ACCESS_WRITES, ACCESS_READS = 0x40 | 0x1000, 0x20 | 0x800 | 0x2000  # the host reads too


def missing(what: str) -> Error:
    return Error(f"there is no {what}; {_ADVICE.get(HERE.system, _ADVICE['linux'])}")


@cache
def _loader() -> ctypes.CDLL:
    for name in map(os.path.expandvars, _LIBRARIES.get(HERE.system, _LIBRARIES["linux"])):
        if not name.startswith("$"):
            with suppress(OSError):
                return ctypes.CDLL(name)
    raise missing("Vulkan loader")


def do(name: str, *arguments: Any) -> int:
    """Call `vk<name>`. A Python int is passed as 32 bits, and a struct by its address."""
    passed = [ctypes.byref(each) if isinstance(each, Struct) else each for each in arguments]
    return getattr(_loader(), f"vk{name}")(*passed)


def check(name: str, *arguments: Any) -> None:
    """Call a function that can fail."""
    if (result := do(name, *arguments)) == _DEVICE_LOST:
        raise DeviceLost("the Vulkan device was lost, as when its driver resets it; the next call opens it again")
    if result < 0:
        raise Error(f"Vulkan failed in vk{name}: {_RESULTS.get(result, f'error {result}')}")


def listed(name: str, kind: Any, *arguments: Any) -> list[Any]:
    """Call a function that fills an array."""
    do(name, *arguments, ctypes.byref(count := ctypes.c_uint32()), None)
    do(name, *arguments, ctypes.byref(count), items := (kind * count.value)())
    return list(items)[: count.value]
