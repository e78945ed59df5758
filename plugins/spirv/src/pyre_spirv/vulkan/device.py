"""Finds a Vulkan device, and reads what it can do."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from pyre import Error
from pyre_spirv.limits import FLOAT_WIDTHS, Limits
from pyre_spirv.vulkan import api
from pyre_spirv.vulkan.api import Pointer
from pyre_spirv.vulkan.connection import Connection

_INTEGRATED, _DISCRETE, _VIRTUAL, _CPU, _OTHER = 1, 2, 3, 4, 0  # VkPhysicalDeviceType
_PREFERENCE = (_DISCRETE, _INTEGRATED, _VIRTUAL, _CPU, _OTHER)
_STORAGE8, _FLOAT16 = b"VK_KHR_8bit_storage", b"VK_KHR_shader_float16_int8"
_FLOAT_CONTROLS, _MAINTENANCE4 = b"VK_KHR_shader_float_controls", b"VK_KHR_maintenance4"
# The loader hides a driver on top of another interface, such as MoltenVK, from those who do not ask for these.
_PORTABILITY_ENUMERATION, _PORTABILITY_SUBSET = b"VK_KHR_portability_enumeration", b"VK_KHR_portability_subset"
_TOGETHER = [((32,), (16, 64)), ((16,), (32,), (64,)), (FLOAT_WIDTHS,)]  # by VkShaderFloatControlsIndependence
_opening = threading.Lock()


class Device:
    """A physical device."""

    def __init__(self, physical: Pointer) -> None:
        self._physical, self._process = physical, os.getpid()
        self._connection: Connection | None = None
        self._extensions = offered = _extensions("Device", physical)
        families = api.listed("GetPhysicalDeviceQueueFamilyProperties", api.QueueFamily, physical)
        self.family = next((i for i, family in enumerate(families) if family.flags & api.QUEUE_COMPUTE), None)
        self.memory = api.MemoryProperties()
        api.do("GetPhysicalDeviceMemoryProperties", physical, self.memory)

        properties, subgroups, floats = api.Properties(), api.SubgroupProperties(), api.FloatControlsProperties()
        allocations, buffers = api.Maintenance3Properties(), api.Maintenance4Properties(maxBufferSize=api.WHOLE_SIZE)
        optional = [floats] * (_FLOAT_CONTROLS in offered) + [buffers] * (_MAINTENANCE4 in offered)
        api.do("GetPhysicalDeviceProperties2", physical, api.chain(properties, subgroups, allocations, *optional))
        features, halves = api.Features(), api.Storage16Features()
        bytes_, float16 = api.Storage8Features(), api.Float16Features()
        optional = [bytes_] * (_STORAGE8 in offered) + [float16] * (_FLOAT16 in offered)
        api.do("GetPhysicalDeviceFeatures2", physical, api.chain(features, halves, *optional))

        self.name, self.kind = properties.deviceName.decode(errors="replace"), properties.deviceType
        self.usable = properties.apiVersion >= api.VERSION_1_1 and self.family is not None
        self.most_allocations = properties.maxMemoryAllocationCount
        # Operations that even a slow device of its kind does well within the two seconds that Windows allows.
        self.work_at_once = 1 << (34 if self.kind == _DISCRETE else 31)
        controls = _float_controls(floats)
        has = {
            "int64": features.shaderInt64,
            "float64": features.shaderFloat64,
            "float16": float16.shaderFloat16,
            "storage8": bytes_.storageBuffer,
            "storage16": halves.storageBuffer,
            "subgroups": subgroups.stages & api.SHADER_COMPUTE and not ~subgroups.operations & api.SUBGROUP_ARITHMETIC,
            "long-loops": not self.name.startswith("llvmpipe"),
            **{feature: True for feature, _ in controls},
        }
        self._features = frozenset(name for name, present in has.items() if present)
        buffer_bytes = _power_of_two_within(allocations.maxMemoryAllocationSize, buffers.maxBufferSize)
        self.limits = Limits(
            invocations=_power_of_two_within(
                properties.maxComputeWorkGroupInvocations, properties.maxComputeWorkGroupSizeX
            ),
            shared_bytes=properties.maxComputeSharedMemorySize,
            bindings=properties.maxPerStageDescriptorStorageBuffers,
            binding_bytes=_power_of_two_within(properties.maxStorageBufferRange, buffer_bytes, 1 << 30),
            buffer_bytes=buffer_bytes,
            features=self._features,
            float_controls=controls,
        )

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that found it. The driver's threads did not come along."""
        return os.getpid() != self._process

    def connect(self) -> Connection:
        """The one connection that all programs use, until it is lost."""
        if self.is_inherited:
            raise Error("Vulkan cannot be used after a fork; start processes with multiprocessing's method spawn")
        with _opening:
            if not self._connection or self._connection.is_lost:
                self._connection = Connection(self, self._open())
            return self._connection

    def _open(self) -> Pointer:
        has = self._features
        features = api.chain(
            api.Features(shaderInt64="int64" in has, shaderFloat64="float64" in has),
            api.Storage16Features(storageBuffer="storage16" in has),
            *[api.Storage8Features(storageBuffer=True)] * ("storage8" in has),
            *[api.Float16Features(shaderFloat16=True)] * ("float16" in has),
        )
        names = sorted(self._extensions & {_STORAGE8, _FLOAT16, _FLOAT_CONTROLS, _PORTABILITY_SUBSET})
        info = api.DeviceCreateInfo(
            pNext=features,
            queueCount=1,
            queues=api.QueueCreateInfo(family=self.family, count=1, priorities=ctypes.c_float(1)),
            extensionCount=len(names),
            extensions=api.array(ctypes.c_char_p, names),
        )
        api.check("CreateDevice", self._physical, info, None, ctypes.byref(handle := Pointer()))
        return handle


def _extensions(kind: str, *of: Pointer) -> set[bytes]:
    return {each.name for each in api.listed(f"Enumerate{kind}ExtensionProperties", api.Extension, *of, None)}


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


def _power_of_two_within(*limits: int) -> int:
    return 1 << max(min(limits).bit_length() - 1, 0)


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
    names = list(_extensions("Instance") & {_PORTABILITY_ENUMERATION})
    info = api.InstanceCreateInfo(
        flags=api.ENUMERATE_PORTABILITY if names else 0,
        application=api.ApplicationInfo(name=b"Pyre", apiVersion=api.VERSION_1_1),
        extensionCount=len(names),
        extensions=api.array(ctypes.c_char_p, names),
    )
    if api.do("CreateInstance", info, None, ctypes.byref(instance := Pointer())):
        return []
    found = [Device(Pointer(physical)) for physical in api.listed("EnumeratePhysicalDevices", Pointer, instance)]
    return [device for device in found if device.usable]


def find_device(wish: str = "") -> Device:
    """The device with this number or with these words in its name. Without a wish, the one that should be fastest."""
    with _opening:
        devices = _devices()
    if not devices:
        raise api.missing("device for Vulkan 1.1 or later")
    numbered = [device for i, device in enumerate(devices) if wish == str(i)]
    named = [device for device in devices if wish.lower() in device.name.lower() and not wish.isdigit()]
    if not numbered + named:
        listing = ", ".join(f"{i} ({device.name})" for i, device in enumerate(devices))
        raise Error(f"there is no Vulkan device '{wish}'; the devices are {listing}")
    return min(numbered or named, key=lambda device: _PREFERENCE.index(device.kind))
