"""The processes that run LLVM. They stay alive between compiles."""

from __future__ import annotations

import atexit
import importlib.util
import marshal
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import BinaryIO

from pyre import system
from pyre.diagnostics import Error, InternalError

_MOST = 8
_idle: defaultdict[str, list[_Worker]] = defaultdict(list)  # by their flags


def parallelism() -> int:
    return min(system.default_threads(), system.cores(), _MOST)


def _library() -> str:
    package = importlib.util.find_spec("llvmlite")
    if package is None or package.origin is None:
        raise Error("compiling for this target needs llvmlite, which is not installed")
    return str(Path(package.origin).parent / "binding" / f"libllvmlite.{'dylib' if sys.platform == 'darwin' else 'so'}")


if not hasattr(os, "memfd_create"):
    tempfile.gettempdir()  # now: under gevent, a thread and a greenlet can hang on the lock of its first call


def _scratch_file() -> BinaryIO:
    """In memory where the system can, so that compiling needs no room on a disk."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("pyre-llvm"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


class _Worker:
    """`flags` are LLVM's own, which hold for a whole process."""

    def __init__(self, flags: str) -> None:
        self.flags = flags
        self._log = _scratch_file()
        command = [sys.executable, "-S", "-P", str(Path(__file__).with_name("worker.py")), _library(), *flags.split()]
        self.process = system.start_process(command, self._log)

    def send(self, request: dict[str, object]) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `receive` reports it
            marshal.dump(request, self.process.stdin)
            self.process.stdin.flush()

    def receive(self) -> bytes:
        assert self.process.stdout
        try:
            reply = marshal.load(self.process.stdout)
        except (EOFError, ValueError):
            status = self.process.wait()
            reply = f"its process ended with status {status}. {self.log()[-500:]}"
        if not isinstance(reply, bytes):
            raise InternalError(f"internal error: LLVM failed: {reply[:600].strip()}")
        return reply

    def log(self) -> str:
        """What LLVM has printed since the last time."""
        self._log.seek(0)
        text = self._log.read().decode(errors="replace")
        self._log.seek(0)
        self._log.truncate()
        return text

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process, self._log:
            pass


def _acquire(flags: str) -> _Worker:
    with suppress(IndexError):
        while (found := _idle[flags].pop()).process.poll() is not None:
            found.stop()
        return found
    return _Worker(flags)


def warm_up(flags: str) -> None:
    """Start a worker now, so that it is ready when the passes are done."""
    _idle[flags].append(_acquire(flags))


def translate(
    texts: Sequence[str],
    target_machine: Mapping[str, str],
    *,
    flags: str = "",
    assembly: bool = False,
    meanwhile: Callable[[], object] = lambda: None,
    log: Callable[[str], object] = lambda text: None,
) -> list[bytes]:
    """An object, or assembly, for each module. `meanwhile` runs here while LLVM works. `log` gets its warnings."""
    busy, replies = [_acquire(flags) for _ in texts[: parallelism()]], list[bytes]()
    requests = [{"text": text, "assembly": assembly, **target_machine} for text in texts]
    try:
        for each, request in zip(busy, requests):
            each.send(request)
        meanwhile()
        for i, each in zip(range(len(texts)), cycle(busy)):
            replies.append(each.receive())
            if i + len(busy) < len(texts):
                each.send(requests[i + len(busy)])
    except BaseException:
        for each in busy:
            each.stop()
        raise
    log("".join(each.log() for each in busy))
    _idle[flags].extend(busy)
    return replies


@atexit.register
def _stop_all() -> None:
    while _idle:
        for each in _idle.popitem()[1]:
            each.stop()


os.register_at_fork(after_in_child=_idle.clear)
