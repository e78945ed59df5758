"""Says which ops went to which target, and why the others did not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pyre.diagnostics import plural
from pyre.ir import Op

REPORT = "pyre.claims"  # of a module that has been split: the lines of its report
_SHORT = 8  # lines for each side
_LONGEST_PLACE = 40  # an exporter may name a node after all that it has fused


class Report:
    def __init__(self, target: str, rest: str) -> None:
        self._target, self._rest = target, rest
        self._regions: list[str] = []
        self._taken = 0
        self._left: dict[str, list[Op]] = {}

    def take(self, region: str, ops: Sequence[Op]) -> None:
        self._regions.append(f"  {region}: {_listed(ops)}")
        self._taken += len(ops)

    def leave(self, op: Op, reason: str) -> None:
        self._left.setdefault(" ".join(reason.split()), []).append(op)

    def lines(self) -> tuple[str, ...]:
        return (
            f"{self._target} takes {plural(self._taken, 'op')}, in {plural(len(self._regions), 'region')}",
            *self._regions,
            f"{self._rest} gets {plural(sum(map(len, self._left.values())), 'op')}",
            *(f"  {reason}: {_listed(ops)}" for reason, ops in self._left.items()),
        )


def _listed(ops: Sequence[Op]) -> str:
    counts = Counter(op.name for op in ops)
    names = ", ".join(name if count == 1 else f"{count} {name}" for name, count in counts.items())
    label = ops[0].loc.label if ops[0].loc else ""
    place = "".join(c if c.isprintable() else " " for c in label[:_LONGEST_PLACE]) + "..." * (
        len(label) > _LONGEST_PLACE
    )
    return f"{names} ({'from ' * (len(ops) > 1)}{place})" if place else names


def shortened(lines: Sequence[str]) -> str:
    kept, count = [], 0
    for line in lines:
        count = count + 1 if line.startswith(" ") else 0
        if count <= _SHORT + 1:
            kept.append(line if count <= _SHORT else "  and more, which `pyre view` lists")
    return "\n".join(kept)
