"""The processes that run LLVM. They stay alive between compiles."""

from __future__ import annotations

import atexit
import importlib.util
import marshal
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from pyre import Error, InternalError, system

_MOST = 8
_idle: defaultdict[str, list[_Worker]] = defaultdict(list)  # by their flags


def parallelism() -> int:
    return min(system.thread_count(), system.cores(), _MOST)


def _libraries() -> str:
    """LLVM's library, after the DLLs that its wheel brings for it, which nothing would look for."""
    package = importlib.util.find_spec("llvmlite")
    if package is None or package.origin is None:
        raise Error(
            "compiling for this target needs llvmlite, which is not installed; where PyPI has no wheel of it, as for"
            " Intel Macs and musl, install conda-forge's or the system's, or use the target interpreter"
        )
    folder = Path(package.origin).parent
    return os.pathsep.join(map(str, [*folder.parent.glob("llvmlite.libs/*.dll"), *folder.glob("binding/*llvmlite.*")]))


class _Worker:
    """`flags` are LLVM's own, which hold for a whole process."""

    def __init__(self, flags: str) -> None:
        self.flags = flags
        self._log = system.scratch_file()
        command = [sys.executable, "-S", "-P", str(Path(__file__).with_name("worker.py")), _libraries()]
        self.process = system.start_process([*command, *flags.split()], self._log)

    def send(self, request: dict[str, object]) -> None:
        assert self.process.stdin
        with suppress(OSError):  # `receive` reports it
            marshal.dump(request, self.process.stdin)
            self.process.stdin.flush()

    def receive(self) -> bytes:
        pipe = self.process.stdout
        assert pipe
        try:
            reply = system.wait_for(lambda: marshal.load(pipe), self.process.kill)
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


system.after_fork(_idle.clear)
