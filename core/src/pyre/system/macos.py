"""macOS. This follows Apple's documentation, and has not been run there."""

# mypy: disable-error-code="no-redef"

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from pyre.system import posix
from pyre.system.posix import *
from pyre.system.posix import libc

START_METHOD = "spawn"  # the system's libraries do not survive a fork
_APPLE = 0x61  # as a maker of Arm cores


def _number(name: str) -> int:
    """A value of 32 or 64 bits, or 0 where this release has none."""
    value, size = ctypes.c_uint64(), ctypes.c_size_t(8)
    failed = libc.sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return 0 if failed else value.value


def cores() -> int:
    """The performance cores. A kernel would wait for the others."""
    return _number("hw.perflevel0.logicalcpu") or os.cpu_count() or 1


def cache_sizes() -> tuple[int, int]:
    if sharers := _number("hw.perflevel0.cpusperl2"):
        return _number("hw.perflevel0.l1dcachesize"), _number("hw.perflevel0.l2cachesize") // sharers
    return _number("hw.l1dcachesize"), _number("hw.l2cachesize")


def core_id() -> tuple[int, int]:
    return _APPLE, 0


def has_feature(name: str) -> bool:
    return bool(_number(name))


def executable_pages(code: bytes | memoryview) -> memoryview:
    """They are never writable and executable at once. `MAP_JIT` would allow a hardened Python only one region."""
    pages = posix.executable_pages(code)
    libc.sys_icache_invalidate(ctypes.c_void_p(posix.address_of(pages)), ctypes.c_size_t(len(pages)))
    return pages


def native_address(name: str) -> int:
    return posix.native_address({"FE_DFL_MODE": "_FE_DFL_ENV"}.get(name, name).replace("etmode", "etenv"))


DEFAULT_FLOAT_MODE = ctypes.c_void_p(native_address("FE_DFL_MODE"))


def caches_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/Library/Caches")
