"""What differs between operating systems: quotas, threads, processes, signal actions and the floating-point mode."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at thirty times the cost
import ctypes
import importlib.util
import math
import os
import re
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO

from pyre.diagnostics import Error

if TYPE_CHECKING:
    from subprocess import Popen

MOST_THREADS = 1024

_libc = ctypes.PyDLL(None)  # these calls are too short to give up the GIL for
_Opaque = ctypes.c_uint64 * 32  # room for a struct of libc's

# Quotas

_PROCESS = Path("/proc/self")
# The files of a control group that hold an amount, and for CPU time then its period: in version 2, and in version 1.
_QUOTAS: dict[str, list[tuple[str, ...]]] = {
    "cpu": [("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")],
    "memory": [("memory.max",), ("memory.limit_in_bytes",)],
}


def cores() -> int:
    """How many cores this process can keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas("cpu")])


def default_threads() -> int:
    if not (text := os.environ.get("PYRE_THREADS", "").strip()):
        return min(cores(), MOST_THREADS)
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= MOST_THREADS:
        raise Error(f"PYRE_THREADS must be a number from 1 to {MOST_THREADS}, not '{text}'")
    return int(text)


def memory_bytes() -> int:
    """How much memory this process can have."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_quotas("memory")])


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


# Threads and processes


@cache
def _unpatched(name: str) -> Any:
    """A new copy of a standard module. gevent rewrites the shared one to make greenlets, which native code blocks."""
    spec = importlib.util.find_spec(name)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def start_thread(function: Callable[[], object]) -> None:
    """Run `function` on a thread of the system's, in the default floating-point mode. An exit does not wait for it."""
    _unpatched("_thread").start_new_thread(lambda: (set_float_mode(DEFAULT_FLOAT_MODE), function()), ())


def run_stoppably(function: Callable[[], object], stop: Callable[[], object]) -> None:
    """Run native code on another thread, so that this one can handle signals. If a handler raises, `stop` ends it."""
    lock = _unpatched("_thread").allocate_lock
    unfinished, turn, wanted = lock(), lock(), True

    def run() -> None:
        with turn:
            try:
                if wanted:
                    function()
            finally:
                unfinished.release()

    unfinished.acquire()
    try:
        start_thread(run)
        while not unfinished.acquire(timeout=0.1):  # a signal that went to another thread does not wake this one
            pass
    except BaseException:
        wanted = False
        while not turn.acquire(timeout=0.01):
            stop()
        turn.release()
        raise


def start_process(command: Sequence[str], errors: BinaryIO) -> Popen[bytes]:
    """A process with pipes that any thread can use. It ignores Ctrl-C, whose meaning is for this one to decide."""
    processes = _unpatched("subprocess")
    processes.os = _unpatched("os")  # gevent's `close` waits for its loop, so a pipe's end would never come
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # a new process inherits the mask
        process: Popen[bytes] = processes.Popen(command, stdin=processes.PIPE, stdout=processes.PIPE, stderr=errors)
    finally:
        _signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return process


# Signals

_SIGNALS = sorted(map(int, signal.valid_signals()))


def signal_handlers() -> dict[int, Any]:
    """The functions that Python calls for signals, by their numbers."""
    return {number: handler for number in _SIGNALS if callable(handler := _signal.getsignal(number))}


def replace_signal_handler(number: int, old: object, new: object) -> None:
    """Change only Python's own table. `signal.signal` also resets the system's action, which a library may have set."""
    if _signal.getsignal(number) is old:
        _libc.sigaction(number, None, action := _Opaque())
        try:
            _signal.signal(number, new)
        finally:
            if _signal.getsignal(number) is new:
                _libc.sigaction(number, action, None)


# The floating-point mode of a thread: how it rounds, whether it flushes subnormals, and which exceptions trap.

DEFAULT_FLOAT_MODE = ctypes.c_void_p(-1)  # FE_DFL_ENV, and FE_DFL_MODE
set_float_mode: Callable[[object], object] = _libc.fesetenv


def float_mode() -> object:
    _libc.fegetenv(mode := _Opaque())
    return mode


def native_float_mode() -> list[int]:
    """For generated code: the addresses of what gets and sets the mode and of the default one, then room for one."""
    kind = "mode" if hasattr(_libc, "fegetmode") else "env"  # C23's pair skips the flags, and so is far quicker
    get, set_ = (ctypes.cast(_libc[f"fe{verb}{kind}"], ctypes.c_void_p).value or 0 for verb in ("get", "set"))
    return [get, set_, DEFAULT_FLOAT_MODE.value or 0, *_Opaque()]
