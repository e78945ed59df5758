"""Estimates how much a kernel does, so that the runner can bound each submission."""

from __future__ import annotations

import math

from pyre.ir import Op
from pyre_codegen.kernel import Group, Loops
from pyre_spirv.codegen.trips import counted
from pyre_std.dialects import scf

_UNCOUNTED = 64  # turns of a loop whose length the data decides


def operations(op: Op) -> int:
    """How many ops run for it. Both sides of a branch count."""
    inner = sum(operations(each) for region in op.regions for block in region.blocks for each in block)
    return 1 + inner * _turns(op) if inner else 1


def _turns(op: Op) -> int:
    match op:
        case Loops():
            return math.prod(op.extents)
        case Group():
            return int(op.count)
        case scf.For() if (count := counted(op)) is not None:
            return count
    return _UNCOUNTED if isinstance(op, scf.For | scf.While) else 1
