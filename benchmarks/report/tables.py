"""The Markdown that goes between a page's markers."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, groupby
from statistics import geometric_mean

from benchmarks.report import labels
from benchmarks.report.labels import number
from benchmarks.results import Result, Row, Run, fastest_peer, lead, passing

Table = list[Sequence[str]]  # the heading, then the rows


def _cell(
    row: Row, engine: str | None, figure: Callable[[Result], float], write: Callable[[float], str] = number
) -> str:
    if not engine or engine not in row:
        return ""
    return write(figure(row[engine])) if row[engine].status == "ok" else row[engine].status.partition(":")[0]


def _ratio(ratio: float | None) -> str:
    return "" if not ratio else f"**{ratio:.2f}**" if ratio < 1 else f"{ratio:.2f}"


def _mean(ratios: Iterable[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio]
    return _ratio(geometric_mean(known)) if known else ""


def _milliseconds(result: Result) -> float:
    return result.run_s * 1e3


def _cases(run: Run) -> dict[str, dict[str, Row]]:
    """The rows that are named `CASE VARIANT`."""
    cases = groupby(run.rows, lambda name: name.split()[0])
    return {case: {name.split()[1]: run.rows[name] for name in names} for case, names in cases}


def times(run: Run) -> Table:
    engines = list(dict.fromkeys(engine for row in run.rows.values() for engine in row))
    table: Table = [["Milliseconds", *map(labels.engine, engines), "Lead"]]
    for name, row in run.rows.items():
        table.append([f"`{name}`", *(_cell(row, engine, _milliseconds) for engine in engines), _ratio(lead(row))])
    return [*table, ["Geometric mean", *[""] * len(engines), _mean(map(lead, run.rows.values()))]]


def generation(run: Run) -> Table:
    def both(row: Row, figure: Callable[[Result], float]) -> list[str]:
        return [_cell(row, engine, figure) for engine in ("pyre", "llama.cpp")]

    figures = [(f"{name}: Pyre", "llama.cpp") for name in ("Prompt", "Decoding", "KL", "MB")]
    table: Table = [["`weights`", *chain(*figures)]]
    for kind in dict.fromkeys(name.partition("_")[0] for name in run.rows):
        prompt, decode = run.rows[f"{kind}_prompt"], run.rows[f"{kind}_decode"]
        cells = both(prompt, lambda r: 1 / r.run_s) + both(decode, lambda r: 1 / r.run_s)
        cells += both(decode, lambda r: r.more["divergence"]) + both(decode, lambda r: r.more["file_mb"])
        table.append([kind, *cells])
    return table


def start_up(*runs: Run) -> Table:
    table: Table = [["Workload", "Fastest peer", "Seconds: Pyre", "Peer", "MB: Pyre", "Peer"]]
    for run in runs:
        for name, row in run.rows.items():
            engines = "pyre", fastest_peer(row)
            seconds = [_cell(row, engine, lambda r: r.compile_s, "{:.1f}".format) for engine in engines]
            memory = [_cell(row, engine, lambda r: r.peak_mb) for engine in engines]
            table.append([f"`{name}`", labels.engine(engines[1] or ""), *seconds, *memory])
    return table


def avx2(default: Run, narrow: Run) -> Table:
    table: Table = [["Milliseconds", "Pyre", "With `cpu=haswell`"]]
    for name, row in narrow.rows.items():
        table.append([f"`{name}`", *(_cell(each, "pyre", _milliseconds) for each in (default.rows.get(name, {}), row))])
    return table


def shapes(run: Run) -> Table:
    table: Table = [["Program", "Mean", "Least", "At the shape"]]
    for case, rows in _cases(run).items():
        shape, worst = min(rows.items(), key=lambda item: lead(item[1]) or 0)
        table.append([f"`{case}`", _mean(map(lead, rows.values())), _ratio(lead(worst)) or "wrong", shape])
    return [*table, ["All", _mean(map(lead, run.rows.values())), "", ""]]


def scaling(run: Run) -> Table:
    table: Table = [["Case", "Size", "Seconds", "MB", "xDSL's seconds"]]
    for case, rows in _cases(run).items():
        sizes = " to ".join(f"{int(size):,}" for size in rows)
        seconds = " to ".join(_cell(row, "pyre", lambda r: r.compile_s) for row in rows.values())
        memory = " to ".join(_cell(row, "pyre", lambda r: r.peak_mb) for row in rows.values())
        peer = _cell(next(iter(rows.values())), "xdsl", lambda r: r.compile_s)
        table.append([f"`{case}`", sizes, seconds, memory, peer])
    return table


def weights(run: Run) -> Table:
    table: Table = [["Use of a weight", "GB", "Compile and save", "With a cold cache", "With a warm one", "Load"]]
    for case, rows in _cases(run).items():
        figures = [row["pyre"].more for row in rows.values()]
        table.append([case, f"{figures[0]['weights_gb']:g}", *(number(each["times_weights"]) for each in figures)])
    return table


def _source(run: Run) -> str:
    words = [run.suite] if run.suite != "tflite" else [f"{name}.tflite" for name in run.rows]
    words += (
        ["-k", run.pattern] * bool(run.pattern)
        + ["--cold"] * run.cold
        + ["--rounds", str(run.rounds)] * bool(run.rounds)
    )
    words += [word for key, value in run.options.items() for word in ("--option", f"{key}={value}")]
    return f"`python -m benchmarks {shlex.join(words)}`: {run.cpu}, {labels.threads(run)}, {run.date}."


def _section(make: Callable[..., Table], names: list[str], runs: dict[str, Run]) -> str:
    if any(name not in runs for name in names):
        return "Not measured."
    heading, *rows = make(*(runs[name] for name in names))
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    lines.insert(1, "|---" + "|--:" * (len(heading) - 1) + "|")
    return "\n".join([*lines, "", "<br>\n".join(_source(runs[name]) for name in names)])


def _versions(runs: dict[str, Run]) -> str:
    found = dict.fromkeys(f"{name} {version}" for run in runs.values() for name, version in run.versions.items())
    return f"Versions: {', '.join(found)}."


def _headline(runs: dict[str, Run]) -> str:
    chosen, points = labels.whole_models(runs), []
    for run in chosen:
        if leads := [ratio for row in run.rows.values() if (ratio := lead(row))]:
            spread = f"from {min(leads):.2f} to {max(leads):.2f}"
            spread += f"; {len(run.rows) - len(leads)} with no result" * (len(leads) < len(run.rows))
            points.append(f"- {labels.SUITES[run.suite]}: {geometric_mean(leads):.1f} times ({spread}).")
    cpus = " and ".join(dict.fromkeys(run.cpu for run in chosen))
    parts = [
        f"Pyre's speed on whole models, over the fastest peer's on each, in the geometric mean. The CPU is {cpus}."
    ]
    parts.append("\n".join(points))
    if rows := [row for row in runs["requests"].rows.values() if lead(row)] if "requests" in runs else []:
        ours = [row["pyre"].compile_s for row in rows]
        quickest = [min(peer.compile_s for engine, peer in passing(row).items() if engine != "pyre") for row in rows]
        parts.append(
            f"For those requests Pyre first compiles once, in {min(ours):.0f} to {max(ours):.0f} seconds."
            f" The quickest peer to start needs at most {max(quickest):.1f}."
        )
    return "\n\n".join([*parts, "![Pyre's speed over the fastest peer's, on each whole model](docs/performance.svg)"])


# By the name in a marker.
SECTIONS: dict[str, Callable[[dict[str, Run]], str]] = {
    **{
        name: partial(_section, times, [name])
        for name in ("requests", "models", "kernels", "irregular", "varied", "tflite")
    },
    **{make.__name__: partial(_section, make, [make.__name__]) for make in (generation, shapes, scaling, weights)},
    "start-up": partial(_section, start_up, ["requests", "models"]),
    "avx2": partial(_section, avx2, ["models", "models cpu=haswell"]),
    "versions": _versions,
    "headline": _headline,
}
