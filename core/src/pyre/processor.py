"""What each operating system tells of the CPU, for those that do not let a program ask the CPU itself."""

from __future__ import annotations

import ctypes
import os
import re
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_CORES = Path("/sys/devices/system/cpu")
_AUXILIARY = 16, 26  # AT_HWCAP and AT_HWCAP2
_APPLE = 0x61
_RECORD = (
    "<QI4xBxxxII4x"  # a SYSTEM_LOGICAL_PROCESSOR_INFORMATION: its cores, its kind, and a cache's level, size, type
)
_CACHE, _INSTRUCTIONS = 2, 1  # a kind of those, and a type of cache


@dataclass(frozen=True)
class Feature:
    """A bit of AT_HWCAP or, from 64 on, of AT_HWCAP2; a name for sysctl; a number for IsProcessorFeaturePresent."""

    linux: int
    macos: str
    windows: int

    def is_present(self) -> bool:
        if sys.platform == "darwin":
            return bool(_sysctl(self.macos))
        if sys.platform == "win32":
            return bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(self.windows))
        word, bit = divmod(self.linux, 64)
        getauxval = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
        return bool(getauxval(_AUXILIARY[word]) >> bit & 1)


def core_id() -> tuple[int, int]:
    """The numbers of the maker and of the part in an Arm core's MIDR_EL1. Each is 0 if the system does not say."""
    if sys.platform == "darwin":
        return _APPLE, 0
    register = 0
    with suppress(OSError, ValueError):
        if sys.platform == "win32":
            import winreg

            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
                register = winreg.QueryValueEx(key, "CP 4000")[0]
        else:
            register = int((_fastest_core() / "regs/identification/midr_el1").read_text(), 16)
    return register >> 24 & 0xFF, register >> 4 & 0xFFF


def cache_sizes() -> tuple[int, int]:
    """The bytes of data in a core's first-level cache, and in its share of the second. 0 if the system does not say."""
    shares = {level: size // max(cores, 1) for level, size, cores in _caches()}
    return shares.get(1, 0), shares.get(2, 0)


def _caches() -> list[tuple[int, int, int]]:
    """The level and the bytes of each cache for data, and how many cores share it."""
    found = []
    if sys.platform == "darwin":
        l1, l2, cores = (_sysctl(f"hw.perflevel0.{name}") for name in ("l1dcachesize", "l2cachesize", "cpusperl2"))
        found = [(1, l1, 1), (2, l2, cores)]
    elif sys.platform == "win32":
        ask, length = ctypes.windll.kernel32.GetLogicalProcessorInformation, ctypes.c_uint32()
        ask(None, ctypes.byref(length))
        ask(records := ctypes.create_string_buffer(length.value), ctypes.byref(length))
        for cores, kind, level, size, type in struct.iter_unpack(_RECORD, records.raw):
            found += [(level, size, cores.bit_count())] * (kind == _CACHE and type != _INSTRUCTIONS)
    else:
        for cache in _fastest_core().glob("cache/index*"):
            with suppress(OSError, ValueError):  # firmware need not give the sizes
                type, level, size, cores = (
                    (cache / n).read_text() for n in ("type", "level", "size", "shared_cpu_map")
                )
                if not type.startswith("Instruction"):
                    found.append(
                        (int(level), int(size.rstrip("K\n")) << 10, int(re.sub(",", "", cores), 16).bit_count())
                    )
    return found


def _fastest_core() -> Path:
    """Linux's folder for one of those that this process may use. Phones and some boards have cores of several kinds."""

    def capacity(folder: Path) -> int:
        with suppress(OSError, ValueError):
            return int((folder / "cpu_capacity").read_text())
        return 0

    return max((_CORES / f"cpu{number}" for number in sorted(os.sched_getaffinity(0))), key=capacity)


def _sysctl(name: str) -> int:
    """0 for a name that this release of macOS does not know."""
    value, size = ctypes.c_uint64(), ctypes.c_size_t(8)
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t())
    return value.value
