"""What the benchmark measures, and the JSON file that holds it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any


@dataclass
class Result:
    """One engine on one workload."""

    status: str = "ok"  # or a reason, which starts with skipped, wrong or failed
    run_s: float = 0.0
    rounds_s: list[float] = field(default_factory=list)
    compile_s: float = 0.0
    peak_mb: float = 0.0
    more: dict[str, float] = field(default_factory=dict)  # a suite's own figures


Row = dict[str, Result]  # by engine


@dataclass
class Run:
    """One suite, with all that its figures depend on."""

    suite: str
    date: str
    cpu: str
    threads: int
    options: dict[str, str]  # Pyre's
    pattern: str  # of the workloads that were chosen
    cold: bool
    versions: dict[str, str]
    rows: dict[str, Row]
    rounds: int | None = None  # where it is not the suite's own number

    @property
    def name(self) -> str:
        return " ".join([self.suite, *(f"{key}={value}" for key, value in sorted(self.options.items()))])


def passing(row: Row) -> Row:
    return {engine: result for engine, result in row.items() if result.status == "ok"}


def fastest_peer(row: Row) -> str | None:
    return min((engine for engine in passing(row) if engine != "pyre"), key=lambda e: row[e].run_s, default=None)


def lead(row: Row) -> float | None:
    """The fastest peer's time over Pyre's, if both were right, and ran."""
    peer, ours = fastest_peer(row), passing(row).get("pyre")
    return row[peer].run_s / ours.run_s if peer and ours and ours.run_s else None


def versions(distributions: Iterable[str]) -> dict[str, str]:
    """Of those that are installed."""
    found = {}
    for name in distributions:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def write(runs: Iterable[Run], file: Path) -> None:
    # A peer's error may name a file in the cache, and the results are published.
    text = json.dumps([asdict(run) for run in runs]).replace(f"{Path.home()}/", "~/")
    # Five digits are more than a timing has, and keep the file short.
    rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.5g}"))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(rounded, indent=1) + "\n", encoding="utf-8")


def read(file: Path) -> dict[str, Run]:
    def run(rows: dict[str, Any], **facts: Any) -> Run:
        return Run(**facts, rows={name: {e: Result(**r) for e, r in row.items()} for name, row in rows.items()})

    runs = [run(**each) for each in json.loads(file.read_text(encoding="utf-8"))]
    return {each.name: each for each in runs}
