"""Pyre's ratios to its peers, and the limits that the command line can set on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.results import Row, fastest_peer, passing


class Bar(NamedTuple):
    ratio: str
    about: str
    combine: Callable[[list[float]], float] = geometric_mean


BARS = {
    "min-vs-best": Bar("speed vs best", "Pyre's speed over each workload's fastest peer's"),
    "min-each-vs-best": Bar("speed vs best", "the same, of every workload", min),
    "min-vs-iree": Bar("speed vs iree", "Pyre's speed over IREE's"),
    "min-prompt": Bar("prompt vs llama.cpp", "Pyre's speed on a prompt over llama.cpp's"),
    "min-decode": Bar("decode vs llama.cpp", "Pyre's speed of decoding over llama.cpp's"),
    "max-compile-vs-iree": Bar("compile time vs iree", "Pyre's compile time over IREE's"),
    "max-start-vs-openvino": Bar("compile time vs openvino", "Pyre's compile time over OpenVINO's"),
    "max-rss-vs-best": Bar("memory vs least", "Pyre's peak memory over the least of the peers'"),
}


def _ratios(workload: str, row: Row) -> Iterator[tuple[str, float]]:
    peers = passing(row)
    if not (pyre := peers.pop("pyre", None)) or not (best := fastest_peer(row)):
        return
    yield "speed vs best", peers[best].run_s / pyre.run_s
    for engine, peer in peers.items():
        kind = workload.rpartition("_")[2] if engine == "llama.cpp" else "speed"
        yield f"{kind} vs {engine}", peer.run_s / pyre.run_s
        if engine in ("iree", "openvino", "inductor"):
            yield f"compile time vs {engine}", pyre.compile_s / peer.compile_s
    if pyre.peak_mb:
        yield "memory vs least", pyre.peak_mb / min(peer.peak_mb for peer in peers.values())


def series(rows: Iterable[tuple[str, Row]]) -> dict[str, list[float]]:
    """Each ratio, on the workloads that have it."""
    found: dict[str, list[float]] = {}
    for workload, row in rows:
        for label, ratio in _ratios(workload, row):
            found.setdefault(label, []).append(ratio)
    return found


def misses(rows: list[tuple[str, Row]], limits: dict[str, float]) -> Iterator[str]:
    if limits and (alone := [workload for workload, row in rows if not fastest_peer(row)]):
        yield f"no right result from any peer on {', '.join(alone)}"
    measured = series(rows)
    for name, limit in limits.items():
        if not (ratios := measured.get(BARS[name].ratio)):
            yield f"--{name} {limit:g}: not measured"
        elif (value := BARS[name].combine(ratios)) != limit and (value < limit) == name.startswith("min"):
            yield f"--{name} {limit:g}: got {value:.3f}"
