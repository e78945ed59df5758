"""The README's chart: Pyre's lead on each whole model, as a bar from 1 on a logarithmic axis."""

from __future__ import annotations

import math
from collections.abc import Iterator
from html import escape

from benchmarks.report import labels
from benchmarks.results import Row, Run, fastest_peer, lead, passing

WIDTH, MARGIN, LINE = 760, 20, 22
LEFT, RIGHT = 250, 590  # of the axis
# It brings its own background, since a page may be dark where the browser is not.
STYLE = """
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 } .group { font-weight: 600 } .note { fill: #59636e }
.card { fill: #ffffff; stroke: #d1d9e0 } .grid { stroke: #d1d9e0 } .level { stroke: #1f2328 }
.win { fill: #2f7bd9 } .loss { fill: #d9620f }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  .card { fill: #0d1117; stroke: #3d444d } .grid { stroke: #3d444d } .level { stroke: #f0f6fc }
}
"""


def _text(x: float, y: float, words: str, kind: str = "plain", anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" class="{kind}" text-anchor="{anchor}">{escape(words)}</text>'


class _Axis:
    """Half the speed is as far from 1 as twice the speed."""

    def __init__(self, leads: list[float]) -> None:
        self.low = math.floor(math.log2(min([0.5, *leads])))
        self.high = math.ceil(math.log2(max([2, *leads])))

    def x(self, ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        return [2.0**power for power in range(self.low, self.high + 1)]


def _bar(name: str, row: Row, y: int, axis: _Axis) -> Iterator[str]:
    yield _text(MARGIN + 12, y, labels.model(name))
    level, ratio, peer = axis.x(1), lead(row), fastest_peer(row)
    if peer:
        yield _text(WIDTH - MARGIN, y, labels.engine(peer), "note", "end")
    if not ratio:
        yield _text(level + 6, y, "no peer's result" if "pyre" in passing(row) else "no right result from Pyre", "loss")
        return
    end, kind = axis.x(ratio), "win" if ratio >= 1 else "loss"
    yield f'<rect x="{min(level, end):.1f}" y="{y - 12}" width="{abs(end - level):.1f}" height="15" class="{kind}"/>'
    yield _text(max(level, end) + 6, y, f"{ratio:.2f}\N{MULTIPLICATION SIGN}" + " (slower)" * (ratio < 1))


def draw(runs: list[Run]) -> str:
    axis = _Axis([ratio for run in runs for row in run.rows.values() if (ratio := lead(row))])
    title, cpus = "Pyre's speed over that of the fastest peer", "; ".join(dict.fromkeys(run.cpu for run in runs))
    marks = [_text(MARGIN, 32, title, "title"), _text(MARGIN, 52, f"Whole models on {cpus}", "note")]
    marks.append(_text(axis.x(1) - 8, 80, "\N{LEFTWARDS ARROW} slower", "note", "end"))
    marks.append(_text(axis.x(1) + 8, 80, "faster \N{RIGHTWARDS ARROW}", "note"))
    marks.append(_text(WIDTH - MARGIN, 80, "Fastest peer", "note", "end"))
    grid, y = [], 80
    for run in runs:
        top = y = y + LINE + 4
        marks.append(_text(MARGIN, y, f"{labels.SUITES[run.suite]}, {labels.threads(run)}", "group"))
        for name, row in run.rows.items():
            marks += _bar(name, row, y := y + LINE, axis)
        for tick in axis.ticks():
            grid.append(f'<path d="M{axis.x(tick):.1f} {top + 6}V{y + 7}" class="{"level" if tick == 1 else "grid"}"/>')
    marks += [_text(axis.x(t), y + 24, f"{t:g}\N{MULTIPLICATION SIGN}", "note", "middle") for t in axis.ticks()]
    height = y + 24 + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        f"<title>{escape(title)}</title>",
        f"<style>{STYLE}</style>",
        f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6" class="card"/>',
    ]
    return "\n".join([*lines, *grid, *marks, "</svg>", ""])
