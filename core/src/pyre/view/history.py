"""The program after each pass, as its difference from the one before."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from pyre import progress
from pyre.claims.parts import parts_in
from pyre.debug import timing
from pyre.ir import Module
from pyre.passes import Step
from pyre.text import Printer

_CONTEXT = 3  # unchanged lines around a change
_LONGEST_LINE, _MOST_LINES = 400, 4000  # of what is shown for one pass
_LARGEST_CONSTANT = 16

Change = tuple[str, str]  # "+", "-" or " ", and a line


class _Stable(Printer):
    """Never uses a name twice, so that a value keeps its name through all passes, and a line its text."""

    def __init__(self) -> None:
        super().__init__(elide_above=_LARGEST_CONSTANT)
        self._given = Counter[str]()

    def _new_name(self, prefix: str) -> str:
        self._given[prefix] += 1
        return f"{prefix}{self._given[prefix]}"


class History:
    def __init__(self, module: Module) -> None:
        self.module, self._printer = module, _Stable()  # as the last pass left it
        self._lines = self._printer.op(module).splitlines()
        self._entries = [_whole("The program as it was read", self._lines)]

    @property
    def modules(self) -> list[Module]:
        """The program, and what has been split off it for its targets."""
        return [self.module, *parts_in(self.module)]

    def record(self, step: Step, module: Module, seconds: float) -> None:
        self.module = module
        with progress.step(f"comparing after {step.name}"):
            before, self._lines = self._lines, "\n".join(map(self._printer.op, self.modules)).splitlines()
            changes = list(difference(before, self._lines))
        counts = Counter(mark for mark, _ in changes)
        title = f"<b>{escape(step.name)}</b><span>{timing.duration(seconds)}</span>"
        if counts["+"] or counts["-"]:
            title += f"<ins>+{counts['+']}</ins><del>-{counts['-']}</del>"
            self._entries.append(_entry(title, _near_changes(changes)))
        else:
            self._entries.append(f'<div class="same">{title}no change</div>')

    def html(self) -> str:
        return "\n".join([*self._entries, _whole("The program at the end", self._lines)])


def difference(old: Sequence[str], new: Sequence[str]) -> Iterator[Change]:
    """Patience's method, which unlike difflib's is never quadratic: lines that are unique in both hold it in place."""
    i = j = 0
    for stop_i, stop_j in [*_anchors(old, new), (len(old), len(new))]:
        while i < stop_i and j < stop_j and old[i] == new[j]:
            yield " ", old[i]
            i, j = i + 1, j + 1
        tail = 0
        while tail < min(stop_i - i, stop_j - j) and old[stop_i - 1 - tail] == new[stop_j - 1 - tail]:
            tail += 1
        yield from (("-", line) for line in old[i : stop_i - tail])
        yield from (("+", line) for line in new[j : stop_j - tail])
        yield from ((" ", line) for line in old[stop_i - tail : stop_i + 1])
        i, j = stop_i + 1, stop_j + 1


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the most unique lines that stand in the same order in both."""
    in_old, in_new, places = Counter(old), Counter(new), {line: j for j, line in enumerate(new)}
    pairs = [(i, places[line]) for i, line in enumerate(old) if in_old[line] == in_new[line] == 1]
    ends: list[tuple[int, int]] = []  # the last pair of the best run of each length
    previous = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and (earlier := previous[run[-1]]):
        run.append(earlier)
    return run[::-1]


def _near_changes(changes: list[Change]) -> list[Change]:
    shown: list[Change] = []
    for mark, group in groupby(changes, key=lambda change: change[0]):
        run = list(group)
        if mark == " " and (hidden := len(run) - 2 * _CONTEXT) > 1:
            run[_CONTEXT:-_CONTEXT] = [("@", f"{hidden} lines are the same")]
        shown += run
    return shown


def _whole(title: str, lines: list[str]) -> str:
    return _entry(f"<b>{title}</b><span>{len(lines)} lines</span>", [(" ", line) for line in lines])


def _entry(title: str, changes: list[Change]) -> str:
    if (more := len(changes) - _MOST_LINES) > 0:
        changes = [*changes[:_MOST_LINES], ("@", f"{more} more lines; pyre opt prints all")]
    runs = []
    for mark, group in groupby(changes, key=lambda change: change[0]):
        tag = {"+": "ins", "-": "del", "@": "i", " ": "span"}[mark]
        text = "\n".join(f"{mark} {line[:_LONGEST_LINE]}" for _, line in group)
        runs.append(f"<{tag}>{escape(text, quote=False)}</{tag}>")
    return f"<details><summary>{title}</summary><pre>{''.join(runs)}</pre></details>"
