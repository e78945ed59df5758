"""How much of a launch's work each stage does, in terms of the sizes that the launch is given."""

from __future__ import annotations

import math

from pyre.ir import Op, Size
from pyre.ir.sizes import substitute, symbols
from pyre_codegen.analysis import FEW_USES, Analysis, if_large
from pyre_codegen.grouping.runs import RUN_ROWS, usual_rows
from pyre_codegen.kernel import Alloc, Group, Load, size_in_bytes
from pyre_std.dialects.size import Bind

TICKS = 1024  # to a cycle, so that the time of a point is a whole number
_BYTES_PER_CYCLE = 8  # that a core gets from main memory
_LONG = 1024  # what a symbolic size of an argument may well be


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


def is_read_cold(load: Load, stage: Analysis) -> bool:
    """Whether a reduction uses each element a few times, of a weight, an argument or a state that no cache holds."""
    is_large = if_large(size_in_bytes(load.memory), _LONG) > stage.machine.l1_bytes
    return load in stage.inner and is_large and not load.memory.producer(Alloc) and stage.reuse(load) <= FEW_USES


def ticks_of_memory(stage: Analysis) -> Size:
    """How long one run waits for what it reads cold, which threads can share as well as arithmetic."""
    return sum(
        in_usual_run(math.prod(stage.sizes[dim] for dim in stage.dims(load)), stage.op)
        * (load.result.type.dtype.itemsize * TICKS // _BYTES_PER_CYCLE)
        for load in stage.inner
        if is_read_cold(load, stage)
    )
