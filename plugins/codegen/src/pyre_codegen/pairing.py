"""Integer contractions as dot products: two steps of the reduction at a time, on pairs of 16-bit operands."""

from __future__ import annotations

import math

import numpy as np

from pyre.interpreter import Frame, run_op
from pyre.ir import Affine, Builder, Value, i32, tensor
from pyre_codegen.factors import Factor
from pyre_codegen.fusion.clamping import interval
from pyre_codegen.fusion.drafts import Draft, after_definition, empty, erase_unused
from pyre_codegen.indexing import dims, linearize, substitute
from pyre_codegen.kernel import Dot, Load, contents
from pyre_codegen.tiling import Analysis
from pyre_std import arith
from pyre_std.scalar import Scalar

_WORTH_PAIRING = 4  # uses of each element, for an operand that is not constant


def pair_up(analysis: Analysis) -> None:
    """Rewrite `total + a * b` with `kernel.dot`, if both operands fit 16 bits."""
    reduction = analysis.reduction
    if not reduction or reduction.combiners != ("arith.addi",) or reduction.result_types != [i32]:
        return
    (total,), add = reduction.body.arguments, reduction.body.yielded[0].made_by("arith.addi")
    product = add and add.operands[add.operands[0] is total].made_by("arith.muli")
    if not add or not product or not reduction.extents or reduction.extents[-1] % 2:
        return
    factors = [factor for value in product.operands if (factor := _factor(value, analysis))]
    if len(factors) < 2:
        return
    build = Builder.before(add)
    loads = [build(Load, pairs, (), offset=offset) for pairs, offset in (_stage(f, analysis) for f in factors)]
    add.replace([build(Dot, *loads, total)])
    reduction.extents = (*reduction.extents[:-1], reduction.extents[-1] // 2)
    erase_unused(reduction.walk()[1:])


def _factor(value: Value, analysis: Analysis) -> Factor | None:
    low, high = interval(value)
    factor = Factor.of(value, analysis)
    if not factor or not -(1 << 15) <= low <= high < 1 << 15:
        return None
    load = factor.load
    if load.memory.constant is None and analysis.reuse(load) < _WORTH_PAIRING:
        return None
    used = analysis.dims(load)
    fits = math.prod(analysis.extents[dim] for dim in used) <= contents(load.memory).length
    if len(analysis.extents) - 1 not in used or not (fits or _is_paired(load, analysis)):
        return None
    return factor


def _is_paired(load: Load, analysis: Analysis) -> bool:
    """Whether each pair is two neighbours in memory, the first at an even offset."""
    rest = load.offset - Affine.dim(len(analysis.extents) - 1)
    return not rest.factor(len(analysis.extents) - 1) and all(n % 2 == 0 for n in (rest.constant, *rest.terms.values()))


def _stage(factor: Factor, analysis: Analysis) -> tuple[Value, Affine]:
    """A tensor of the operand's pairs, and where in it each step finds its own."""
    load, last = factor.load, len(analysis.extents) - 1
    if _is_paired(load, analysis):
        shape, first, step = [contents(load.memory).length // 2], Affine.dim(0) * 2, 1
        place = Affine(load.offset.constant // 2, {atom: f // 2 or 1 for atom, f in load.offset.terms.items()})
    else:
        used = sorted(analysis.dims(load), key=lambda dim: -abs(load.offset.factor(dim)))
        shape = [analysis.extents[dim] // (1 + (dim == last)) for dim in used]
        values = [
            Affine.dim(used.index(dim)) * (1 + (dim == last)) if dim in used else Affine() for dim in range(last + 1)
        ]
        first, step = substitute(load.offset, values, shape), load.offset.factor(last)
        place = linearize([Affine.dim(dim) for dim in used], shape, analysis.extents)

    build = after_definition(load.memory, analysis.op)
    draft = Draft(build, shape, [empty(build, tensor(shape, i32))])
    inner = draft.scope.front()
    halves = [Scalar(inner, factor.at(inner, offset)) for offset in (first, first + step)]
    draft.store((halves[0] & 0xFFFF | halves[1] << 16).value, dims(len(shape)))
    draft.finish()
    if load.memory.constant is None:
        return draft.op.result, place
    frame = Frame()
    frame.values[load.memory] = load.memory.constant
    (array,) = run_op(draft.op, frame, [np.zeros(shape, np.int32)])
    draft.op.erase()
    return arith.constant(build, array, draft.op.result.type), place
