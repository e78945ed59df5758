"""Where many rows are multiplied by a narrow weight, it is decoded once for all of them, a panel at a time."""

from __future__ import annotations

import math
from dataclasses import replace

from pyre.ir import Affine, Op
from pyre.ir.sizes import is_symbolic
from pyre_codegen.analysis import Analysis, decoded_factor, is_work
from pyre_codegen.builder.domains import Domain
from pyre_codegen.contractions.panels import decode_in_panels
from pyre_codegen.contractions.versions import add_version
from pyre_codegen.kernel import Map, Tiling
from pyre_codegen.tiling.host import fit_to_panels

_FEW_ROWS = 2  # which take several panels at a time, so that their sums need not wait for each other
_MANY_ROWS = 48  # from which decoding in registers, once for each tile, takes longer than a copy
_CACHED = 8  # times the second-level cache; a larger copy may go through main memory, and takes more rows to repay
_EMULATED = 10  # ops that widen a float of 8 bits or fewer


def decode_beforehand(analysis: Analysis, tiling: Tiling) -> None:
    factor, along = decoded_factor(analysis.op), tiling.along
    if not factor or along is None or along >= analysis.parallel or along not in analysis.dims(factor.ops[-1]):
        return
    used = analysis.dims(factor.ops[-1])
    work = sum(_cost(op) for op in factor.ops if is_work(op) and analysis.dims(op) == used)
    rows = [size for dim, size in enumerate(analysis.op.extents) if dim not in used]
    if work < 2 or is_symbolic(*(analysis.sizes[dim] for dim in used)):
        return
    width = min(tiling.width, analysis.sizes[along])
    size = math.prod(analysis.sizes[dim] for dim in used) * factor.value.type.dtype.itemsize
    many = _MANY_ROWS * (1 if size <= _CACHED * analysis.machine.l2_bytes else 4)
    if is_symbolic(*rows):
        if analysis.op.tiling and (few := add_version(analysis, used, _FEW_ROWS)):
            few.tiling = replace(fit_to_panels(Analysis(few, analysis.machine), along, width), panel=width)
        if 8 * work < analysis.machine.registers:
            return  # a tall tile hides that much, and a version costs time to compile
        add_version(analysis, used, many - 1)
    elif math.prod(rows) < many:
        return
    decode_in_panels(factor, analysis, along, width)
    analysis.op.tiling = Tiling(along, tiling.lanes, tiling.width, panel=width)
    _count_panels(analysis.op, along, width)


def _cost(op: Op) -> int:
    return _EMULATED if op.name == "arith.extf" and op.operands[0].type.bits <= 8 else 1


def _count_panels(op: Map, along: int, width: int) -> None:
    """Give the panels a dimension, so that `kernel-group` can let each pass through the cache."""
    count, rest = divmod(op.extents[along], width)
    if op.tiling and count > 1 and not rest:
        domain = Domain.of(op)
        domain.replace(along, [Affine.dim(along) * width + Affine.dim(along + 1)], [count, width])
        domain.give_to(op)
        op.tiling = replace(op.tiling, along=along + 1)
