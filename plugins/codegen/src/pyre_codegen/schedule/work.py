"""How much of a launch's work each stage does, in terms of the sizes that the launch is given."""

from __future__ import annotations

import math

from pyre.ir import Op, Size
from pyre.ir.sizes import substitute, symbols
from pyre_codegen.analysis import Analysis
from pyre_codegen.grouping import RUN_ROWS, usual_rows
from pyre_codegen.kernel import Group
from pyre_std.dialects.size import Bind

TICKS = 1024  # to a cycle, so that the time of a point is a whole number


def in_usual_run(size: Size, stage: Op) -> Size:
    """What a size in a stage is, unless its run is the last of its group."""
    binds = [op for op in stage.block or () if isinstance(op, Bind)] if isinstance(stage.parent, Group) else []
    return substitute(size, {symbol: usual_rows(binds[0]) for symbol in symbols(size) if symbol.name == RUN_ROWS})


def ticks_per_point(stage: Analysis) -> int:
    return math.ceil(TICKS * stage.cycles / (stage.points * stage.steps))


def ticks_per_run(stage: Analysis) -> Size:
    """For one run of its outermost group, or for the whole of it if it is in none."""
    group = stage.op.parent
    repeats = group.count if isinstance(group, Group) and isinstance(group.parent, Group) else 1
    return ticks_per_point(stage) * in_usual_run(math.prod(stage.sizes), stage.op) * repeats
