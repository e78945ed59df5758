"""Counts the ops that take time."""

from __future__ import annotations

import math
from collections.abc import Iterable

from pyre.ir import ConstantLike, Op, Terminator
from pyre_codegen.kernel import Load, Map, Store


def is_work(op: Op) -> bool:
    free = isinstance(op, Load | Store) or op.regions or op.dialect.name in ("builtin", "size")
    return not (free or ConstantLike in op.traits or Terminator in op.traits)


def rough_size(ops: Iterable[Op]) -> int:
    """About how many instructions they make. A load extends for free, and a store truncates."""
    free = ("arith.ext", "arith.trunci", "arith.bitcast", "arith.index_cast", "builtin.", "kernel.map", "kernel.reduce")
    return sum(not (op.name.startswith(free) or op.traits & {ConstantLike, Terminator}) for op in ops)


def rough_instructions(function: Op) -> int:
    """About how many a scalar core takes to run each of its kernels once."""
    maps = [op for op in function.walk() if isinstance(op, Map)]
    return sum(math.prod(op.all_extents) * rough_size((op.reduction or op).walk()) for op in maps)
