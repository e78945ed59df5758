"""Finds and opens a Vulkan device."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property

from pyre.diagnostics import Error
from pyre_spirv.limits import FLOAT_WIDTHS, Limits
from pyre_spirv.vulkan import api
from pyre_spirv.vulkan.api import Pointer

_PREFERENCE = (2, 1, 3, 4, 0)  # of VkPhysicalDeviceType: discrete, integrated, virtual, a CPU, any other
_EXTENSIONS = {
    "storage8": b"VK_KHR_8bit_storage",
    "float16": b"VK_KHR_shader_float16_int8",
    "float-controls": b"VK_KHR_shader_float_controls",
}
_TOGETHER = [((32,), (16, 64)), ((16,), (32,), (64,)), (FLOAT_WIDTHS,)]  # by VkShaderFloatControlsIndependence
_opening = threading.Lock()


class Device:
    """A physical device. It is opened when `handle` is first used, and then stays open for the life of the process."""

    def __init__(self, physical: Pointer) -> None:
        self._physical, self._submitting, self._process = physical, threading.Lock(), os.getpid()
        extensions = {
            each.name for each in api.listed("EnumerateDeviceExtensionProperties", api.Extension, physical, None)
        }
        self._offered = offered = {feature for feature, name in _EXTENSIONS.items() if name in extensions}
        floats, bytes_ = api.FloatControlsProperties(), api.Storage8Features()
        subgroups = api.SubgroupProperties(pNext=floats if "float-controls" in offered else None)
        halves = api.Storage16Features(pNext=bytes_ if "storage8" in offered else None)
        float16 = api.Float16Features(pNext=halves)
        api.do("GetPhysicalDeviceProperties2", physical, properties := api.Properties(pNext=subgroups))
        api.do(
            "GetPhysicalDeviceFeatures2",
            physical,
            features := api.Features(pNext=float16 if "float16" in offered else halves),
        )
        self.name, self.kind = properties.deviceName.decode(errors="replace"), properties.deviceType
        self.usable = properties.apiVersion >= api.VERSION_1_1 and self._family is not None
        controls = _float_controls(floats)
        has = {
            "int64": features.shaderInt64,
            "float64": features.shaderFloat64,
            "storage8": bytes_.storageBuffer,
            "storage16": halves.storageBuffer,
            "subgroups": subgroups.stages & api.SHADER_COMPUTE and not ~subgroups.operations & api.SUBGROUP_ARITHMETIC,
            "float16": float16.shaderFloat16,
            "long-loops": not self.name.startswith("llvmpipe"),
            **{feature: True for feature, _ in controls},
        }
        self.limits = Limits(
            invocations=_rounded_down(
                min(properties.maxComputeWorkGroupInvocations, properties.maxComputeWorkGroupSizeX)
            ),
            shared_bytes=properties.maxComputeSharedMemorySize,
            bindings=properties.maxPerStageDescriptorStorageBuffers,
            binding_bytes=_rounded_down(min(properties.maxStorageBufferRange, 1 << 30)),
            features=frozenset(name for name, present in has.items() if present),
            float_controls=controls,
        )

    @cached_property
    def _family(self) -> int | None:
        families = api.listed("GetPhysicalDeviceQueueFamilyProperties", api.QueueFamily, self._physical)
        return next((i for i, family in enumerate(families) if family.flags & api.QUEUE_COMPUTE), None)

    @cached_property
    def _opened(self) -> tuple[Pointer, Pointer]:
        has = self.limits.features
        bytes_ = api.Storage8Features(storageBuffer=True) if "storage8" in has else None
        halves = api.Storage16Features(pNext=bytes_, storageBuffer="storage16" in has)
        names = [name for feature, name in _EXTENSIONS.items() if feature in self._offered]
        first = api.Float16Features(pNext=halves, shaderFloat16=True) if "float16" in has else halves
        info = api.DeviceCreateInfo(
            pNext=api.Features(pNext=first, shaderInt64="int64" in has, shaderFloat64="float64" in has),
            queueCount=1,
            queues=api.QueueCreateInfo(family=self._family, count=1, priorities=ctypes.c_float(1)),
            extensionCount=len(names),
            extensions=api.array(ctypes.c_char_p, names),
        )
        device = api.make("CreateDevice", self._physical, info, None, kind=Pointer)
        api.do("GetDeviceQueue", device, self._family, 0, ctypes.byref(queue := Pointer()))
        return device, queue

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that found it. The driver's threads did not come along."""
        return os.getpid() != self._process

    def _check_process(self) -> None:
        if self.is_inherited:
            raise Error("Vulkan cannot be used after a fork; start processes with multiprocessing's method spawn")

    @property
    def handle(self) -> Pointer:
        self._check_process()
        with _opening:
            return self._opened[0]

    def command_pool_info(self) -> api.Struct:
        return api.CommandPoolCreateInfo(family=self._family)

    def memory_type(self, allowed: int, size: int, *wishes: int) -> int:
        """One of the `allowed` types that has the first set of flags that any has."""
        api.do("GetPhysicalDeviceMemoryProperties", self._physical, properties := api.MemoryProperties())
        flags = {i: properties.types[i].flags for i in range(properties.count) if allowed >> i & 1}
        chosen = next(i for wish in wishes for i in flags if flags[i] & wish == wish)
        if size > (room := properties.heaps[properties.types[chosen].heap].size):
            raise Error(f"it has {room:,}")
        return chosen

    def run(self, commands: Sequence[Pointer]) -> None:
        """Submit command buffers, and wait for them."""
        self._check_process()
        info = api.SubmitInfo(count=len(commands), commands=api.array(Pointer, commands))
        with self._submitting:
            try:
                api.check("QueueSubmit", self._opened[1], 1, info, api.Handle())
            finally:  # even after Ctrl-C, nothing may be in flight once this returns
                api.check("QueueWaitIdle", self._opened[1])


def _float_controls(floats: api.Struct) -> tuple[tuple[str, tuple[int, ...]], ...]:
    rows = (
        ("float-controls", floats.signedZeroInfNan, _TOGETHER[1]),
        ("round-to-even", floats.rte, _TOGETHER[floats.roundingIndependence]),
        ("denormals", floats.denormPreserve, _TOGETHER[floats.denormIndependence]),
    )
    return tuple(
        (feature, widths)
        for feature, has, groups in rows
        for widths in groups
        if all(has[FLOAT_WIDTHS.index(width)] for width in widths)
    )


def _rounded_down(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)


@contextmanager
def _without_avx512() -> Iterator[None]:
    """With AVX-512, lavapipe on LLVM 15 miscompiles some selects between bit operations. It reads this as it starts."""
    name = "GALLIUM_OVERRIDE_CPU_CAPS"
    unset = name not in os.environ
    os.environ.setdefault(name, "avx")
    try:
        yield
    finally:
        if unset:
            del os.environ[name]


@cache
@_without_avx512()
def _devices() -> list[Device]:
    application = api.ApplicationInfo(name=b"Pyre", apiVersion=api.VERSION_1_1)
    if api.do(
        "CreateInstance", api.InstanceCreateInfo(application=application), None, ctypes.byref(instance := Pointer())
    ):
        return []
    found = [Device(Pointer(physical)) for physical in api.listed("EnumeratePhysicalDevices", Pointer, instance)]
    return [device for device in found if device.usable]


def find_device(wish: str = "") -> Device:
    """The device with this number or with these words in its name. Without a wish, the one that should be fastest."""
    with _opening:
        devices = _devices()
    if not devices:
        raise Error(f"there is no device for Vulkan 1.1 or later; {api.ADVICE}")
    numbered = [device for i, device in enumerate(devices) if wish == str(i)]
    named = [device for device in devices if wish.lower() in device.name.lower() and not wish.isdigit()]
    if not numbered + named:
        listing = ", ".join(f"{i} ({device.name})" for i, device in enumerate(devices))
        raise Error(f"there is no Vulkan device '{wish}'; the devices are {listing}")
    return min(numbered or named, key=lambda device: _PREFERENCE.index(device.kind))
