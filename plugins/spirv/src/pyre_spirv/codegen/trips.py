"""Bounds how long one invocation runs.

A GPU's watchdog resets a shader that runs too long, and lavapipe silently leaves all loops after 65,535 trips in total.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from pyre.ir import Op
from pyre_codegen.analysis import interval
from pyre_codegen.kernel import Loops, Map
from pyre_spirv.limits import Limits
from pyre_std.dialects import scf

BUDGET = 30_000  # trips of all loops in one invocation, on any device
_LONG_BUDGET = 500_000  # where only the watchdog counts: well under a second, even if each trip waits for memory
_GUESS = 64  # trips of a loop within one element's computation, where the data decides


def budget(limits: Limits) -> int:
    return _LONG_BUDGET if "long-loops" in limits.features else BUDGET


def counted(op: scf.For) -> int | None:
    """How often its body runs, if that is known."""
    known = [interval(value) for value in op.operands[:3]]
    if any(least != most for least, most in known):
        return None
    start, stop, step = (bound % (1 << op.step.type.bits) if op.unsigned else bound for bound, _ in known)
    return max(0, -((start - stop) // step)) if step > 0 else 0


def trips(ops: Iterable[Op], unknown: float = _GUESS) -> float:
    """The trips that one invocation takes for these ops. A loop whose length is not known takes `unknown`."""
    total = 0.0
    for op in (op for op in ops if op.regions):
        inner = (each for region in op.regions for block in region.blocks for each in block)
        cost = trips(inner, _GUESS if isinstance(op, Map) else unknown)
        if isinstance(op, Loops):
            for extent in reversed(op.extents):
                cost = (extent + 1) * (1 + cost)
        elif isinstance(op, scf.For | scf.While):
            count = counted(op) if isinstance(op, scf.For) else None
            cost = (1 + (unknown if count is None else count)) * (1 + cost)
        total += cost
    return total


def fits(ops: Iterable[Op]) -> bool:
    """Whether one invocation is sure to get through them within the budget."""
    return trips(ops, math.inf) <= BUDGET


def may_overrun(kernel: Op) -> bool:
    """Whether the loops within one element's computation may take longer than the budget. No schedule splits those."""
    maps = [op for op in kernel.walk() if isinstance(op, Map)]
    return not fits(op for each in maps for op in each.walk() if isinstance(op, scf.For | scf.While))
