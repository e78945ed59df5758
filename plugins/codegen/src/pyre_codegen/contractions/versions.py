"""Gives a contraction a version for few rows and one for many, where their number is known only at run time."""

from __future__ import annotations

import math

from pyre.ir import Builder, Op, Value, index
from pyre.ir.sizes import is_symbolic, natural, smallest, substitute, symbols
from pyre_codegen.analysis import WORTH_PACKING, Analysis, if_large
from pyre_codegen.kernel import Load, Map, size_in_bytes
from pyre_std.dialects import scf
from pyre_std.scalar import Scalar

_LONG = 512  # what a symbolic size of the operand may well be
_FEW = WORTH_PACKING - 1


def split_by_rows(analysis: Analysis, load: Load) -> list[Map]:
    """The rows are the points that share the elements of `load`. Returns the versions, or else just the map.

    The extents of the first have an upper bound, from which the cost models see that packing does not pay.
    """
    op, dims = analysis.op, analysis.dims(load)
    rows = {dim: size for dim, size in enumerate(op.extents) if dim not in dims}
    varying = {dim: size for dim, size in rows.items() if is_symbolic(size)}
    if not varying or _is_in_a_loop(op, load.memory):
        return [op]
    most = int((_FEW / math.prod(size for size in rows.values() if not is_symbolic(size))) ** (1 / len(varying)))
    are_few = math.prod(natural(most - size) for size in varying.values())
    # An operand that shrinks with the rows, as the keys of self-attention do, is quickly packed when those are few.
    size = substitute(size_in_bytes(load.memory), {s: max(s.least, 1) for s in symbols(*varying.values())})
    if not most or not is_symbolic(are_few) or if_large(size, _LONG) <= analysis.machine.l1_bytes:
        return [op]
    build, versions = Builder.before(op), [op.clone({}), op.clone({})]
    versions[0].extents = tuple(smallest(n, most) if dim in varying else n for dim, n in enumerate(op.extents))
    few, many = (build.region((), lambda inner, v=version: inner.insert(v).results, scf.Yield) for version in versions)
    test = Scalar.constant(build, are_few, index) != 0
    op.replace(build.op(scf.If, test.value, then=few, otherwise=many, types=op.result_types).results)
    return versions


def _is_in_a_loop(op: Op, operand: Value) -> bool:
    """Whether a loop lies between the two, so that one packed copy serves all its turns."""
    while op.block is not operand.block and op.parent:
        op = op.parent
        if isinstance(op, scf.For | scf.While):
            return True
    return False
