"""What Linux and macOS have in common."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import errno
import mmap
import os
import shlex
import signal
import stat
import tempfile
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from pyre.system.threads import unpatched

if TYPE_CHECKING:
    from subprocess import Popen

_T = TypeVar("_T")
_Opaque = ctypes.c_uint64 * 32  # room for a struct of libc's
_quick = ctypes.PyDLL(None)  # for calls that are too short to give up the GIL for
libc = ctypes.CDLL(None, use_errno=True)
libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
libc.mmap.restype = ctypes.c_ssize_t


def _last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


# Memory


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def address_of(pages: memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(pages))


def new_pages(size: int, *, huge: bool = False) -> memoryview:
    """Zeros, on `huge` pages if the system has them. Raises OSError."""
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    if huge:
        with suppress(AttributeError, OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(pages)


def executable_pages(code: bytes | memoryview) -> memoryview:
    """A copy that can be run, and not written. Raises OSError."""
    pages = new_pages(len(code) + 1)
    pages[: len(code)] = code
    if libc.mprotect(address_of(pages), len(pages), mmap.PROT_READ | mmap.PROT_EXEC):
        raise _last_error()
    return pages


def free_pages(address: int, size: int) -> None:
    """Give back what `@os.map` has given, or all that `shorten_pages` has left of that."""
    libc.munmap(address, size)


def shorten_pages(address: int, size: int, kept: int) -> None:
    libc.munmap(address + kept, size - kept)


def native_address(name: str) -> int:
    """Where a function of the process's libraries is, or 0."""
    return ctypes.cast(getattr(libc, name, 0), ctypes.c_void_p).value or 0


# Processes

CLOSED_PIPE = errno.EPIPE  # the error in writing to one


def after_fork(function: Callable[[], object]) -> None:
    """Call it in each child that this process forks."""
    os.register_at_fork(after_in_child=function)


def start_process(command: Sequence[str], errors: BinaryIO) -> Popen[bytes]:
    """A process with pipes that any thread can use. It ignores Ctrl-C, whose meaning is for this one to decide."""
    processes = unpatched("subprocess")
    processes.os = unpatched("os")  # gevent's `close` waits for its loop, so a pipe's end would never come
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # a new process inherits the mask
        process: Popen[bytes] = processes.Popen(command, stdin=processes.PIPE, stdout=processes.PIPE, stderr=errors)
    finally:
        _signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return process


def wait_for(read: Callable[[], _T], stop: Callable[[], object]) -> _T:
    """Read from a pipe, and let Ctrl-C end that. Where a signal cannot, `stop` must."""
    return read()


def split_command(command: str) -> list[str]:
    return shlex.split(command)


def prepare_console() -> None:
    """Make the standard streams take all characters and a terminal's escape codes."""


def replace_signal_handler(number: int, old: object, new: object) -> None:
    """Change only Python's own table. `signal.signal` also resets the system's action, which a library may have set."""
    if _signal.getsignal(number) is old:
        _quick.sigaction(number, None, action := _Opaque())
        try:
            _signal.signal(number, new)
        finally:
            if _signal.getsignal(number) is new:
                _quick.sigaction(number, action, None)


# The floating-point mode of a thread: how it rounds, whether it flushes subnormals, and which exceptions trap.

set_float_mode: Callable[[object], object] = _quick.fesetenv


def float_mode() -> object:
    _quick.fegetenv(mode := _Opaque())
    return mode


# Files


def caches_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")


if not hasattr(os, "memfd_create"):
    tempfile.gettempdir()  # now: under gevent, a thread and a greenlet can hang on the lock of its first call


def scratch_file() -> BinaryIO:
    """In memory where the system can, so that compiling needs no room on a disk."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("pyre"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def is_device(path: Path) -> bool:
    """Whether it is something to write into, and not to replace: a pipe, or /dev/stdout."""
    return path.exists() and (not path.is_file() or path.parent == Path("/dev"))


def creating(path: Path, mode: int) -> AbstractContextManager[BinaryIO]:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")


def inherit_rights(descriptor: int, old: os.stat_result) -> None:
    """Open a new file to those who could use an old one."""
    for owner in (-1, old.st_uid):  # any member may give a file to its group, but only root to another user
        with suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
    with suppress(OSError):  # some file systems have no modes
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))


def replace_file(new: Path, old: Path) -> None:
    """Give `new` the name of `old`, which may be missing, or in use."""
    os.replace(new, old)


def file_pages(descriptor: int, size: int) -> memoryview:
    """A file's own pages. Python's `mmap` would keep a descriptor for as long as the mapping."""
    address = libc.mmap(None, ctypes.c_size_t(size), mmap.PROT_READ, mmap.MAP_SHARED, descriptor, ctypes.c_long(0))
    if address == -1:
        raise _last_error()
    pages = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(pages, libc.munmap, address, size).atexit = False
    return memoryview(pages).cast("B").toreadonly()
