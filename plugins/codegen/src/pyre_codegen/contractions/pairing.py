"""Integer contractions as dot products: several steps of the reduction at a time, on words of narrow operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from pyre.interpreter import Frame, run_op
from pyre.ir import Affine, Array, Builder, Op, Value, i32, tensor
from pyre_codegen.analysis import Analysis
from pyre_codegen.builder import Draft, after_definition, empty, erase_unused
from pyre_codegen.clamping import interval
from pyre_codegen.contractions.factors import Factor
from pyre_codegen.indexing import dims, linearize, strided_view, substitute
from pyre_codegen.kernel import Dot, Dot4, Load, contents
from pyre_std.dialects import arith
from pyre_std.scalar import Scalar

_WORTH_PAIRING = 4  # uses of each element, for an operand that is not constant


def pair_up(analysis: Analysis) -> None:
    """Rewrite `total + a * b` with `kernel.dot4` or `kernel.dot`, if the operands are narrow enough."""
    reduction = analysis.reduction
    if (
        not reduction
        or not analysis.is_static
        or reduction.combiners != ("arith.addi",)
        or reduction.result_types != [i32]
    ):
        return
    (total,), add = reduction.body.arguments, reduction.body.yielded[0].made_by("arith.addi")
    product = add and add.operands[add.operands[0] is total].made_by("arith.muli")
    if not add or not product or not reduction.extents:
        return
    factors = [factor for value in product.operands if (factor := Factor.of(value, analysis))]
    factors.sort(key=_is_constant)
    found = _parts(factors[0], factors[1], analysis) if len(factors) == 2 else None
    if not found:
        if len(factors) == 2:
            _multiply_halves(factors[0], factors[1], add, analysis)
        return
    (parts, shift), words, build = found, _Words(analysis, found[0]), Builder.before(add)
    loads = [build(Load, memory, (), offset=offset) for memory, offset in map(words.stage, factors, (shift, 0))]
    if shift:  # a * b = (a - shift) * b + shift * b
        outside = Builder.before(reduction)
        reduction.set_operands([(words.sums(outside, factors[1], shift) + reduction.inits[0]).value])
    add.replace([build(Dot4 if parts == 4 else Dot, *loads, total)])
    reduction.extents = (*reduction.extents[:-1], math.ceil(reduction.extents[-1] / parts))
    erase_unused(reduction.walk()[1:])


def _multiply_halves(a: Factor, b: Factor, add: Op, analysis: Analysis) -> None:
    """One step at a time, as in a depthwise convolution: with the weight's high half zero, a dot is a quick product."""
    words, reduction = _Words(analysis, 1), analysis.reduction
    if reduction and _is_constant(b) and _are_halves(a, b) and words.can_stage(b, ragged=False):
        build, (weights, offset) = Builder.before(add), words.stage(b, 0)
        add.replace([build(Dot, a.value, build(Load, weights, (), offset=offset), reduction.body.arguments[0])])
        erase_unused(reduction.walk()[1:])


def _are_halves(*factors: Factor) -> bool:
    return all(-(1 << 15) <= bound < 1 << 15 for factor in factors for bound in interval(factor.value))


def _is_constant(factor: Factor) -> bool:
    return factor.load.memory.constant is not None


def _parts(a: Factor, b: Factor, analysis: Analysis) -> tuple[int, int] | None:
    """How many steps fit a word, and what must be taken off `a` for that."""
    (low, high), (least, most) = interval(a.value), interval(b.value)
    options = []
    if "dot4" in analysis.machine.native and high - low < 256 and least >= -128 and most < 128:
        options += [(4, 0)] if low >= 0 and high < 256 else [(4, low)] * _is_constant(b)
    if _are_halves(a, b):
        options += [(2, 0)]
    for parts, shift in options:
        ragged = analysis.extents[-1] % parts != 0  # then the weights get zeros, and `a` anything
        if all(_Words(analysis, parts).can_stage(f, ragged) for f in (a, b)) and (_is_constant(b) or not ragged):
            return parts, shift
    return None


class _Words:
    """Makes tensors of i32 that each hold an operand's values for `parts` steps of the last dimension."""

    def __init__(self, analysis: Analysis, parts: int) -> None:
        self._analysis, self._parts, self._last = analysis, parts, len(analysis.extents) - 1

    def can_stage(self, factor: Factor, ragged: bool) -> bool:
        load, analysis = factor.load, self._analysis
        used = analysis.dims(load)
        compact = math.prod(analysis.extents[dim] for dim in used) <= contents(load.memory).length
        if self._last not in used or _is_constant(factor):
            return self._last in used and compact
        adjacent = load.offset.factor(self._last) == 1
        return analysis.reuse(load) >= _WORTH_PAIRING and (adjacent or (compact and not ragged))

    def stage(self, factor: Factor, shift: int) -> tuple[Value, Affine]:
        """The tensor, and where in it each step finds its word."""
        load, parts, last = factor.load, self._parts, self._last
        build, extents = after_definition(load.memory, self._analysis.op), list(self._analysis.extents)
        if not _is_constant(factor) and load.offset.factor(last) == 1:
            return self._adjacent(build, factor, shift)
        extents[last] = math.ceil(extents[last] / parts)
        used = sorted(self._analysis.dims(load), key=lambda dim: -abs(load.offset.factor(dim)))
        shape = [extents[dim] for dim in used]
        place = linearize([Affine.dim(dim) for dim in used], shape, extents)
        if _is_constant(factor):
            values = np.moveaxis(self._values(factor, used) - shift, used.index(last), -1)
            values = values & 0xFFFF if parts == 1 else values
            padded = np.pad(values, [*[(0, 0)] * (len(used) - 1), (0, -values.shape[-1] % parts)])
            words = np.ascontiguousarray(padded, f"<i{4 // parts}").view("<i4")
            return arith.constant(build, np.moveaxis(words, -1, used.index(last)), tensor(shape, i32)), place
        point = [Affine.dim(used.index(dim)) if dim in used else Affine() for dim in range(last + 1)]
        first = substitute(load.offset, [*point[:-1], point[-1] * parts], shape)
        draft = Draft(build, shape, [empty(build, tensor(shape, i32))])
        offsets = [first + i * load.offset.factor(last) for i in range(parts)]
        draft.store(self._word(draft, factor, shift, offsets), dims(len(shape)))
        draft.finish()
        return draft.op.result, place

    def _adjacent(self, build: Builder, factor: Factor, shift: int) -> tuple[Value, Affine]:
        """The steps are neighbours in memory. A word starts at each element that the loop can start one at."""
        parts, length = self._parts, contents(factor.load.memory).length
        offset = factor.load.offset + Affine.dim(self._last) * (parts - 1)
        spacing = math.gcd(offset.constant, *offset.terms.values(), parts)
        count, whole = math.ceil(length / spacing), max((length - parts) // spacing + 1, 0)
        words = empty(build, tensor([count], i32))
        if whole:
            draft = Draft(build, [whole], [words])
            offsets = [Affine.dim(0) * spacing + i for i in range(parts)]
            draft.store_at(self._word(draft, factor, shift, offsets), Affine.dim(0))
            draft.finish()
            words = draft.op.result
        if whole < count:
            draft = Draft(build, (), [words])
            for i in range(whole, count):
                draft.store_at(self._word(draft, factor, shift, [*map(Affine, range(i * spacing, length))]), Affine(i))
            words = draft.op.result
        return words, Affine(offset.constant // spacing, {atom: f // spacing for atom, f in offset.terms.items()})

    def _word(self, draft: Draft, factor: Factor, shift: int, offsets: Sequence[Affine]) -> Value:
        build, bits = draft.scope.front(), 32 // self._parts
        values = [Scalar(build, factor.at(build, offset)) - shift & (1 << bits) - 1 for offset in offsets]
        return reduce(or_, (value << bits * i for i, value in enumerate(values))).value

    def _values(self, factor: Factor, used: Sequence[int]) -> Array:
        """A constant factor, over these dimensions."""
        frame, extents, weights = Frame(), [self._analysis.extents[dim] for dim in used], factor.load.memory.constant
        assert weights is not None
        point = {dim: Affine.dim(i) for i, dim in enumerate(used)}
        frame.values[factor.load.result] = strided_view(weights, Affine.of(factor.load.offset(point)), extents)
        for op in factor.ops:
            if op is not factor.load:
                frame.values.update(zip(op.results, run_op(op, frame, [frame.values[v] for v in op.operands])))
        return frame.values[factor.value]

    def sums(self, build: Builder, factor: Factor, scale: int) -> Scalar:
        """`scale` times the sum of a constant factor over the whole reduction."""
        analysis = self._analysis
        used = sorted(analysis.dims(factor.load))
        kept = [dim for dim in used if dim < analysis.parallel]
        repeats = analysis.steps // math.prod(analysis.extents[dim] for dim in used[len(kept) :])
        sums = self._values(factor, used).sum(tuple(range(len(kept), len(used))), np.int64) * repeats * scale
        table = arith.constant(Builder.before(analysis.op), np.asarray(sums).astype(np.int32), tensor(sums.shape, i32))
        return Scalar(build, build(Load, table, (), offset=linearize([Affine.dim(d) for d in kept], sums.shape, ())))
