"""Times the engines on a file's workloads, in rounds in which they take turns."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks.harness.cache import exported
from benchmarks.harness.engines import ENGINES, Job
from benchmarks.harness.worker import Failure, Worker
from benchmarks.harness.workloads import Stream, Workload, load
from benchmarks.results import Result, Row, lead, passing
from benchmarks.settings import Settings


@contextmanager
def _recording(result: Result) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        result.status = " ".join(str(failure).split())[:300]


def _job(engine: str, file: Path, workload: Workload | Stream, settings: Settings) -> Job:
    if not find_spec(library := ENGINES[engine.partition(":")[0]].library):
        raise Failure(f"skipped: {library} is not installed")
    folder = exported(file, workload.name, "program")
    if engine in ("onnxruntime", "openvino") and isinstance(workload, Workload):
        exported(file, workload.name, "onnx")
    how = workload.iree_flags, workload.tolerance, settings.threads, settings.cold, workload.on_average
    return Job(engine, folder, *how, options=settings.options)


def _row(file: Path, workload: Workload | Stream, settings: Settings) -> Row:
    row = {engine: Result() for engine in settings.among("pyre", *workload.peers)}
    workers: dict[str, Worker] = {}
    with ExitStack() as cleanup:
        for engine, result in row.items():
            with _recording(result):
                workers[engine] = Worker(_job(engine, file, workload, settings), settings.timeout)
                cleanup.callback(workers[engine].stop)
                result.compile_s, result.peak_mb = workers[engine].compile()
        for turn in range(settings.rounds or 7):
            for engine in sorted(passing(row), reverse=turn % 2 == 1):
                with _recording(row[engine]):
                    row[engine].rounds_s.append(workers[engine].time(settings.seconds))
        for engine, result in passing(row).items():
            with _recording(result):
                workers[engine].check_again()
                result.run_s = median(result.rounds_s)
                result.compile_s = max(result.compile_s - result.run_s, 1e-6)
    return row


def _steady_row(file: Path, workload: Workload | Stream, settings: Settings) -> Row:
    """One miss of a bar may be noise: measure twice more, and keep the middle result or a failed one."""
    first = _row(file, workload, settings)
    if not 0 < (lead(first) or 0) < settings.retry_below:
        return first
    rows = [first, _row(file, workload, settings), _row(file, workload, settings)]
    worst, middle, _ = sorted(rows, key=lambda row: lead(row) or 0)
    return middle if lead(worst) else worst


def measure(settings: Settings, *files: Path) -> Iterator[tuple[str, Row]]:
    # The workers inherit the environment.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ.update(OPENBLAS_NUM_THREADS=str(settings.threads), JAX_PLATFORMS="cpu")
    # As in a long-running process, malloc keeps freed blocks; otherwise page faults swamp the small kernels.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(32 << 20), MALLOC_TRIM_THRESHOLD_=str(1 << 30))
    for file in files:
        for workload in load(file):
            if settings.wants(workload.name):
                yield workload.name, _steady_row(file, workload, settings)
