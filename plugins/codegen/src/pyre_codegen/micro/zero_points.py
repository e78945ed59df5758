"""`kernel-fold-zero-points`: the sum of `(x - zero) * w` starts at `-zero * sum(w)`, and then adds only `x * w`."""

from __future__ import annotations

from itertools import permutations

import numpy as np

from pyre.ir import Array, Builder, Module, Op, Value, tensor
from pyre_codegen.analysis import Contraction
from pyre_codegen.analysis.constants import known
from pyre_codegen.builder import element, erase_unused, identity
from pyre_codegen.kernel import Load, Map, Reduce
from pyre_codegen.kernel.indexing import linearize
from pyre_std.dialects import arith

_WORTH_A_TABLE = 16  # uses of each start, where the starts do not take the place of a bias


def fold_zero_points(module: Module) -> None:
    for op in module.walk():
        if isinstance(op, Map) and (found := Contraction.of(op)) and found.add.name == "arith.addi":
            _fold(op, found)


def _other(op: Op | None, operand: Value) -> Value | None:
    return op.operands[op.operands[0] is operand] if op and operand in op.operands else None


def _fold(op: Map, contraction: Contraction) -> None:
    reduction, product = op.reduction, contraction.product
    assert reduction and product
    for centred, weight in permutations(product.operands):
        subtract = centred.made_by("arith.subi")
        if subtract and (zero := subtract.operands[1].constant) is not None and (weights := known(weight)) is not None:
            if _start_at(op, reduction, -_sums(op, weights) * zero):
                product.set_operands([subtract.operands[0], weight])
                erase_unused(op.walk()[1:])
            return


def _sums(op: Map, weights: Array) -> Array:
    """For each point of the map, the sum over its reduction."""
    rank, extents = len(op.extents), op.all_extents
    spread = np.broadcast_to(weights, np.broadcast_shapes(weights.shape, (1,) * rank + extents[rank:]))
    return spread.sum(tuple(range(rank, len(extents))), np.int64)


def _start_at(op: Map, reduction: Reduce, starts: Array) -> bool:
    """Add `starts` to the reduction's first total, with the bias that follows it, unless that costs too much flash."""
    result = reduction.result
    add = next(iter(result.uses)) if sum(result.uses.values()) == 1 else None
    bias = _other(add, result) if add and add.name == "arith.addi" else None
    biases = known(bias) if bias else None
    load = bias.producer(Load) if bias else None
    replaces = load is not None and biases is not None and len(load.memory.uses) == 1
    if starts.size * _WORTH_A_TABLE > op.points and not replaces:
        return False
    if add and biases is not None and biases.size <= starts.size:
        starts = starts + biases
        add.replace([result])
    table = arith.constant(Builder.before(op), starts.astype(result.type.dtype), tensor(starts.shape, result.type))
    build = Builder.before(reduction)
    start = element(build, table, linearize(identity(starts.shape), starts.shape, op.extents), ())
    reduction.set_operands([build("arith.addi", reduction.inits[0], start)])
    return True
