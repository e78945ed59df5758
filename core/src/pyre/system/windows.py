"""Windows 10 and later. posix.py and linux.py say what each function is for."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import _signal  # type: ignore[import-not-found]
import ctypes
import errno
import io
import msvcrt
import os
import struct
import subprocess
import tempfile
import time
import weakref
import winreg
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from ctypes import c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pyre.system.threads import wait_stoppably

_T = TypeVar("_T")
_kernel, _crt = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.PyDLL("ucrtbase")
_THIS_PROCESS = c_void_p(-1)


def _call(name: str, *arguments: object) -> int:
    """A function that gives an address or a handle, and 0 if it fails."""
    function = _kernel[name]
    function.restype = c_void_p
    if not (result := function(*arguments)):
        raise ctypes.WinError(ctypes.get_last_error())
    return int(result)


# The machine

_PROCESSOR_RECORD = "<QI4xB3xII4x"  # its processors, its kind, and a cache's level, size and type
_CORE, _CACHE, _INSTRUCTIONS = 0, 2, 1  # two such kinds, and a type


def cores() -> int:
    """Those of its affinity mask. A process that spans several groups of 64 has none."""
    _kernel.GetProcessAffinityMask(_THIS_PROCESS, ctypes.byref(mask := c_size_t()), ctypes.byref(c_size_t()))
    return mask.value.bit_count() or os.cpu_count() or 1


def memory_bytes() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its size
    _kernel.GlobalMemoryStatusEx(status)
    return int(status[1])


def cache_sizes() -> tuple[int, int]:
    _kernel.GetLogicalProcessorInformation(None, ctypes.byref(length := c_uint32()))
    _kernel.GetLogicalProcessorInformation(records := ctypes.create_string_buffer(length.value), ctypes.byref(length))
    rows = list(struct.iter_unpack(_PROCESSOR_RECORD, records.raw))
    each_core, shares = [mask for mask, kind, *_ in rows if kind == _CORE], dict[int, int]()
    for mask, kind, level, size, type in rows:
        if kind == _CACHE and type != _INSTRUCTIONS:
            shares.setdefault(level, size // max(sum(bool(core & mask) for core in each_core), 1))
    return shares.get(1, 0), shares.get(2, 0)


def core_id() -> tuple[int, int]:
    register, name = 0, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
        register = winreg.QueryValueEx(key, "CP 4000")[0]
    return register >> 24 & 0xFF, register >> 4 & 0xFFF


def has_feature(number: int) -> bool:
    return bool(_kernel.IsProcessorFeaturePresent(number))


# Memory

_COMMIT, _RESERVE, _DECOMMIT, _RELEASE = 0x1000, 0x2000, 0x4000, 0x8000
_READ_ONLY, _READ_WRITE, _EXECUTE_READ, _MAP_READ = 2, 4, 0x20, 4


def _owning(address: int, size: int, free: Callable[[], object]) -> memoryview:
    pages = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(pages, free).atexit = False
    return memoryview(pages).cast("B")


def new_pages(size: int, *, huge: bool = False) -> memoryview:
    address = _call("VirtualAlloc", None, c_size_t(size), _COMMIT | _RESERVE, _READ_WRITE)
    return _owning(address, size, lambda: free_pages(address, size))


def executable_pages(code: bytes | memoryview) -> memoryview:
    pages = new_pages(len(code) + 1)
    pages[: len(code)] = code
    place = ctypes.byref(ctypes.c_char.from_buffer(pages)), c_size_t(len(pages))
    if not _kernel.VirtualProtect(*place, _EXECUTE_READ, ctypes.byref(c_uint32())):
        raise ctypes.WinError(ctypes.get_last_error())
    _kernel.FlushInstructionCache(_THIS_PROCESS, *place)
    return pages


def free_pages(address: int, size: int) -> None:
    _kernel.VirtualFree(c_void_p(address), c_size_t(0), _RELEASE)


def shorten_pages(address: int, size: int, kept: int) -> None:
    _kernel.VirtualFree(c_void_p(address + kept), c_size_t(size - kept), _DECOMMIT)


def native_address(name: str) -> int:
    return ctypes.cast(getattr(_kernel, name, None) or getattr(_crt, name, 0), c_void_p).value or 0


# Processes

START_METHOD, CLOSED_PIPE = "spawn", errno.EINVAL


def after_fork(function: Callable[[], object]) -> None:
    """Nothing forks."""


def start_process(command: Sequence[str], errors: BinaryIO) -> subprocess.Popen[bytes]:
    flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, creationflags=flags)


def wait_for(read: Callable[[], _T], stop: Callable[[], object]) -> _T:
    outcome = Future[_T]()

    def run() -> None:
        try:
            outcome.set_result(read())
        except Exception as error:
            outcome.set_exception(error)

    wait_stoppably(run, stop)
    return outcome.result()


def split_command(command: str) -> list[str]:
    """As the system does, for which a backslash is part of a path."""
    split = ctypes.WinDLL("shell32").CommandLineToArgvW
    split.restype = ctypes.POINTER(ctypes.c_wchar_p)
    words = split(f"program {command}", ctypes.byref(count := ctypes.c_int()))  # the first has rules of its own
    try:
        return list(words[1 : count.value])
    finally:
        _kernel.LocalFree(words)


def prepare_console() -> None:
    """A pipe or a file would get the local code page, which lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    console, mode, escape_codes = c_void_p(msvcrt.get_osfhandle(2)), c_uint32(), 4
    if _kernel.GetConsoleMode(console, ctypes.byref(mode)):
        _kernel.SetConsoleMode(console, mode.value | escape_codes)


def replace_signal_handler(number: int, old: object, new: object) -> None:
    if _signal.getsignal(number) is old:
        _signal.signal(number, new)


# The floating-point mode

DEFAULT_FLOAT_MODE = 0x0008001F  # no exception traps
_WHOLE_MODE = 0x0308031F  # subnormals, exceptions and rounding


def float_mode() -> object:
    return _crt._control87(0, 0)


def set_float_mode(mode: Any) -> None:
    _crt._control87(mode, _WHOLE_MODE)


# Files


def caches_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache")


def scratch_file() -> BinaryIO:
    return tempfile.TemporaryFile(buffering=0)


def is_device(path: Path) -> bool:
    return os.path.abspath(path).startswith("\\\\.\\") or (path.exists() and not path.is_file())


def creating(path: Path, mode: int) -> AbstractContextManager[BinaryIO]:
    return path.open("xb")


def inherit_rights(descriptor: int, old: os.stat_result) -> None:
    """A new file has those of its folder."""


def replace_file(new: Path, old: Path) -> None:
    """A file that is mapped can be renamed but not deleted, so it moves aside until a later save finds it unused.

    One that is open cannot even be renamed. Its reader, or a virus scanner, is given a second to finish.
    """
    deadline = time.monotonic() + 1
    while True:
        try:
            os.replace(new, old)
            break
        except PermissionError:
            if time.monotonic() > deadline or not os.access(old, os.W_OK):
                raise
        try:
            old.rename(new.with_suffix(".replaced"))
        except OSError:
            time.sleep(0.02)
    for left in old.parent.glob(f".{'?' * 16}.replaced"):
        with suppress(OSError):
            left.unlink()


def file_pages(descriptor: int, size: int) -> memoryview:
    file = c_void_p(msvcrt.get_osfhandle(descriptor))
    section = c_void_p(_call("CreateFileMappingW", file, None, _READ_ONLY, 0, 0, None))
    try:
        address = _call("MapViewOfFile", section, _MAP_READ, 0, 0, c_size_t(size))
    finally:
        _kernel.CloseHandle(section)
    return _owning(address, size, lambda: _kernel.UnmapViewOfFile(c_void_p(address))).toreadonly()
