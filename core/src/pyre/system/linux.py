"""Linux, with glibc or musl."""

# mypy: disable-error-code="no-redef"

from __future__ import annotations

import ctypes
import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from pyre.system import posix
from pyre.system.abis import HERE
from pyre.system.posix import *
from pyre.system.posix import libc

_PROCESS = Path("/proc/self")
# The files of a control group that hold an amount, and for CPU time then its period: in version 2, and in version 1.
_QUOTAS: dict[str, list[tuple[str, ...]]] = {
    "cpu": [("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")],
    "memory": [("memory.max",), ("memory.limit_in_bytes",)],
}


def cores() -> int:
    """How many cores this process can keep busy."""
    return min([len(os.sched_getaffinity(0)), *_quotas("cpu")])


def memory_bytes() -> int:
    """How much memory this process can have."""
    return min([posix.memory_bytes(), *_quotas("memory")])


def _quotas(controller: str) -> Iterator[int]:
    for folder in _groups(controller):
        for names in _QUOTAS[controller]:
            words = " ".join(_read(folder / name) for name in names).split()
            if words and all(word.isdecimal() and int(word) for word in words):  # no limit is "max", or -1
                amount, *period = map(int, words)
                yield -(-amount // math.prod(period))


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those around it, whose limits all apply."""
    memberships = re.findall(r"^\d+:([^:\n]*):(.*)", _read(_PROCESS / "cgroup"), re.MULTILINE)
    paths = {name: PurePosixPath(path) for names, path in memberships for name in names.split(",")}
    mounts = re.findall(r"^\S+ \S+ \S+ (\S+) (\S+) .* - cgroup(2?) \S+ (\S+)", _read(_PROCESS / "mountinfo"), re.M)
    for root, point, unified, options in mounts:
        path = paths.get("") if unified else paths.get(controller) if controller in options.split(",") else None
        # A container's mount starts at its own group, and hides those around it.
        if path and path.is_relative_to(root := _unescaped(root)):
            inner = path.relative_to(root)
            yield from (Path(_unescaped(point), group) for group in (inner, *inner.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def _read(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


# The CPU

_L1_SIZE, _L2_SIZE = 188, 191  # glibc's numbers for sysconf
_HWCAPS = 16, 26  # keys of getauxval
_CORES = Path("/sys/devices/system/cpu")


def cache_sizes() -> tuple[int, int]:
    """The bytes of data in a core's first-level cache, and in its share of the second. 0 if the system does not say."""
    with suppress(OSError, ValueError):
        if min(sizes := (os.sysconf(_L1_SIZE), os.sysconf(_L2_SIZE))) > 0:  # on Arm, glibc does not know
            return sizes
    shares = {}
    for cache in _fastest_core().glob("cache/index*"):
        type, level, size, sharers = (_read(cache / name) for name in ("type", "level", "size", "shared_cpu_map"))
        with suppress(ValueError, ZeroDivisionError):  # firmware need not give the sizes
            if not type.startswith("Instruction"):
                shares[int(level)] = (int(size.rstrip("K\n")) << 10) // int(sharers.replace(",", ""), 16).bit_count()
    return shares.get(1, 0), shares.get(2, 0)


def core_id() -> tuple[int, int]:
    """The numbers of the maker and of the part in an Arm core's MIDR_EL1. Each is 0 if the system does not say."""
    register = int(_read(_fastest_core() / "regs/identification/midr_el1") or "0", 16)
    return register >> 24 & 0xFF, register >> 4 & 0xFFF


def _fastest_core() -> Path:
    """The folder of one of those that this process may use. Phones and some boards have cores of several kinds."""
    folders = [_CORES / f"cpu{number}" for number in sorted(os.sched_getaffinity(0))]
    return max(folders, key=lambda folder: int(_read(folder / "cpu_capacity") or 0))


def has_feature(number: int) -> bool:
    word, bit = divmod(number, 64)
    return bool(ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", libc))(_HWCAPS[word]) >> bit & 1)


START_METHOD = "fork"  # for multiprocessing

# Code


def executable_pages(code: bytes | memoryview) -> memoryview:
    pages = posix.executable_pages(code)
    if HERE.architecture != "x86_64":  # whose caches are coherent
        start = posix.address_of(pages)
        ctypes.CDLL("libgcc_s.so.1")["__clear_cache"](ctypes.c_void_p(start), ctypes.c_void_p(start + len(pages)))
    return pages


DEFAULT_FLOAT_MODE = ctypes.c_void_p(-1)  # FE_DFL_ENV, and FE_DFL_MODE


def native_address(name: str) -> int:
    """What posix.ll imports."""
    if name == "FE_DFL_MODE":
        return DEFAULT_FLOAT_MODE.value or 0
    # C23's pair skips the flags, and so is far quicker. musl lacks it.
    return posix.native_address(name if hasattr(libc, "fegetmode") else name.replace("etmode", "etenv"))


# Files


@contextmanager
def creating(path: Path, mode: int) -> Iterator[BinaryIO]:
    """A new file. Where its file system allows, it gets its name last, so that a killed process leaves nothing."""
    with ExitStack() as stack:
        try:
            stack.callback(os.close, opened := os.open("/proc/self/fd", os.O_RDONLY))
            unnamed = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, mode)
        except (AttributeError, OSError):
            yield stack.enter_context(posix.creating(path, mode))
            return
        file = stack.enter_context(os.fdopen(unnamed, "wb"))
        yield file
        file.flush()
        os.link(str(unnamed), path, src_dir_fd=opened)
