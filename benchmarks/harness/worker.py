"""One engine on one workload, in a process of its own that is frozen whenever it is not being timed."""

from __future__ import annotations

import multiprocessing
import os
import re
import resource
import signal
import statistics
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.engines import ENGINES, Job, Runner


class Failure(Exception):
    """The engine gave no usable result. The message starts with skipped, wrong or failed."""


def _load(path: Path) -> list[np.ndarray]:
    """The arrays of an .npz file, each on a 64-byte boundary."""
    arrays = []
    for stored in np.load(path).values():
        raw = np.empty(stored.nbytes + 64, np.uint8)
        arrays.append(raw[-raw.ctypes.data % 64 :][: stored.nbytes].view(stored.dtype).reshape(stored.shape))
        arrays[-1][...] = stored
    return arrays


def _check(job: Job, outputs: Any) -> None:
    expected = _load(job.folder / "expected.npz")
    if len(outputs) != len(expected):
        raise Failure(f"wrong: {len(outputs)} outputs, want {len(expected)}")
    for i, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        if not isinstance(got, np.ndarray) or (got.dtype, got.shape) != (want.dtype, want.shape):
            raise Failure(f"wrong: output {i} is not a numpy array of {want.dtype}{list(want.shape)}")
        got, want = got.astype(np.float32, copy=False), want.astype(np.float32, copy=False)
        rms, off = np.sqrt(np.mean(want**2)), np.abs(got - want)
        error = np.sqrt(np.mean(off**2)) / rms if job.on_average else np.max(off / (np.abs(want) + rms))
        if not error <= job.tolerance:
            raise Failure(f"wrong: output {i} is off by {error:.2g}, allowed {job.tolerance:g}")


def _peak_rss_mb() -> float:
    """Summed over this process's group, so that a compiler's live workers count."""
    kilobytes = 0
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if os.getpgid(int(status.parent.name)) == os.getpgrp():
                kilobytes += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status.read_text())))
    return kilobytes / 1024


def _time(run: Runner, seconds: float) -> float:
    """The median of at least two calls, after one that warms the caches."""
    run()
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def _serve(pipe: Connection, job: Job) -> None:
    """Send the compile cost, then answer a number of seconds with a timing and None with a last check."""
    os.setpgid(0, 0)
    try:
        run = ENGINES[job.engine.partition(":")[0]].start(job, _load(job.folder / "inputs.npz"))
        outputs = run()
        first_result = time.perf_counter() - job.started
        children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        rss_mb = max(_peak_rss_mb(), children, job.compiler_rss_mb)
        _check(job, outputs)
        del outputs
        pipe.send((first_result, rss_mb))
        while (seconds := pipe.recv()) is not None:
            pipe.send(_time(run, seconds))
        _check(job, run())
        pipe.send(None)
    except Failure as failure:
        pipe.send(failure)
    except Exception as error:
        pipe.send(Failure(f"failed: {type(error).__name__}: {error}"))


class Worker:
    def __init__(self, job: Job, timeout: float) -> None:
        self._timeout = timeout
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, job))
        self._process.start()
        theirs.close()

    def compile(self) -> tuple[float, float]:
        """Seconds from the program to its first result, which was right, and the peak RSS in MB until then."""
        return self._receive()

    def time(self, seconds: float) -> float:
        return self._ask(seconds)

    def check_again(self) -> None:
        self._ask(None)

    def stop(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.kill()
        self._process.join()

    def _signal(self, number: int) -> None:
        assert self._process.pid
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def _ask(self, request: float | None) -> Any:
        self._signal(signal.SIGCONT)
        with suppress(ConnectionError):
            self._pipe.send(request)
        return self._receive()

    def _receive(self) -> Any:
        try:
            if not self._pipe.poll(self._timeout):
                raise Failure(f"failed: no answer in {self._timeout:g} s")
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(5)
            raise Failure(f"failed: the process ended with status {self._process.exitcode}") from None
        finally:
            self._signal(signal.SIGSTOP)
        if isinstance(answer, Failure):
            raise answer
        assert self._process.pid
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return answer
