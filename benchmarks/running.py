"""Runs one suite in a process of its own, and prints each workload as it ends."""

from __future__ import annotations

import os
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import rounds
from benchmarks.results import Result, Row, Run, lead, versions
from benchmarks.settings import Settings
from benchmarks.suites import Suite


def _cpu() -> str:
    """A virtual machine may tell only the brand, so LLVM adds the design."""
    from llvmlite.binding import get_host_cpu_name

    text = Path("/proc/cpuinfo").read_text()
    brand = found[1] if (found := re.search(r"model name\s*: (.*)", text)) else platform.machine()
    vectors = [name for flag, name in [("avx512f", "AVX-512"), ("avx2", "AVX2")] if flag in text.split()]
    return f"{brand} ({', '.join([get_host_cpu_name().replace('znver', 'Zen '), *vectors[:1]])})"


def _versions() -> dict[str, str]:
    pinned = re.findall(r"(?m)^[\w-]+", Path(__file__).with_name("requirements.txt").read_text())
    return {"python": platform.python_version(), **versions(["pyre-core", "llvmlite", *pinned])}


def _figures(result: Result) -> str:
    if result.status != "ok":
        return result.status
    figures = []
    if result.run_s:
        spread = (max(result.rounds_s) - min(result.rounds_s)) / result.run_s / 2
        figures.append(f"run {result.run_s * 1e3:10.4f} ms +-{spread:4.0%}")
    figures += [f"compile {result.compile_s:7.2f} s"] * bool(result.compile_s)
    figures += [f"peak {result.peak_mb:6.0f} MB"] * bool(result.peak_mb)
    return "  ".join([*figures, *(f"{name} {value:.3g}" for name, value in result.more.items())])


def _measure(suite: Suite, settings: Settings) -> dict[str, Row]:
    # All that this process starts has the same cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-settings.threads :])
    if suite.files:
        measured = rounds.measure(settings, *suite.files)
    else:
        measured = import_module(f"benchmarks.suites.{suite.name}").measure(settings)
    rows = {}
    for name, row in measured:
        rows[name] = row
        lines = [f"  {engine:15}{_figures(result)}" for engine, result in row.items()]
        print(f"{name}: lead {ratio:.2f}" if (ratio := lead(row)) else name, *lines, sep="\n", flush=True)
    return rows


def run(suite: Suite, settings: Settings) -> Run:
    """A new process keeps one suite's libraries, threads and memory out of the next one's figures."""
    cpu = _cpu()
    print(f"== {suite.name}, threads={settings.threads}, on {cpu}", flush=True)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        rows = process.submit(_measure, suite, settings).result()
    how = settings.threads, settings.options, settings.pattern, settings.cold
    return Run(suite.name, date.today().isoformat(), cpu, *how, _versions(), rows, settings.rounds)
