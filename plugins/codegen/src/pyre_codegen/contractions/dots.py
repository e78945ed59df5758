"""Contractions as dot products: several steps of the reduction at a time, on words of narrow operands."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import groupby
from operator import or_

import numpy as np

from pyre.ir import Affine, Array, Builder, IntegerType, Size, Type, Value, i16, i32, tensor
from pyre.ir.sizes import ceiling, content, is_symbolic, largest, natural, typical
from pyre_codegen import machine
from pyre_codegen.analysis import Analysis, Contraction, Factor, Formula, interval
from pyre_codegen.builder import Draft, after_definition, empty, erase_unused
from pyre_codegen.kernel import Dot, Load, contents
from pyre_codegen.kernel.indexing import dims, lies_within, linearize, strided_view, substitute
from pyre_codegen.kernel.weights import derive, is_constant
from pyre_std.dialects import arith
from pyre_std.scalar import Scalar

_WORTH_PAIRING = 4  # uses of each element, for an operand that is not constant
_SLICES = 16  # of a weight that are widened one after the other

Staged = dict[Hashable, Value]  # the words that earlier kernels have made, by all that they depend on


def pair_up(analysis: Analysis, staged: Staged) -> None:
    """Rewrite `total + a * b` with the machine's deepest dot product that its operands are narrow enough for."""
    reduction, found = analysis.reduction, Contraction.of(analysis.op)
    if not reduction or not reduction.extents or not found or not all(f.is_simple for f in found.factors):
        return
    factors = sorted(found.factors, key=_is_constant)
    rows = [row for row in analysis.machine.dots if row.total is found.total.type]
    for row in sorted(rows, key=lambda row: -row.depth):
        if _take_words(found, factors, row, analysis, staged):
            break
    else:
        if any(row.lhs is row.rhs is i16 for row in rows):
            _multiply_halves(found, factors, analysis)
    erase_unused(reduction.walk()[1:])


def _take_words(
    found: Contraction, factors: Sequence[Factor], row: machine.Dot, analysis: Analysis, staged: Staged
) -> bool:
    a, b = (_narrow(factor) for factor in factors)
    shift, words, reduction = _shift(a, row.lhs), _Words(analysis, row.depth, staged), analysis.reduction
    if not reduction or shift is None or _shift(b, row.rhs) != 0:
        return False
    ragged = reduction.extents[-1] % row.depth != 0  # then the weights get zeros, and `a` anything
    if (shift or ragged) and (not _is_constant(b) or row.total.is_float or is_symbolic(*reduction.extents)):
        return False
    if not (words.can_stage(a, ragged) and words.can_stage(b, ragged)):
        return False
    if row.pairs and not _pairs_fit(a, shift, b):
        return False
    build = Builder.before(found.add)
    loads = [build(Load, memory, (), offset=offset) for memory, offset in map(words.stage, (a, b), (shift, 0))]
    if shift:  # a * b = (a - shift) * b + shift * b
        reduction.set_operands([(words.sums(Builder.before(reduction), b, shift) + reduction.inits[0]).value])
    found.add.replace([build(Dot, *loads, found.total, factors=(row.lhs, row.rhs))])
    reduction.extents = (*reduction.extents[:-1], ceiling(reduction.extents[-1], row.depth))
    return True


def _pairs_fit(a: Factor, shift: int, b: Factor) -> bool:
    """Whether the weights `b` are so small that no sum of two products leaves the range of an i16."""
    if (weights := b.load.memory.constant) is None or not weights.size:
        return False
    slices, room = np.array_split(weights, min(_SLICES, len(weights))), np.iinfo(np.int16)
    extremes = {int(end) for values in map(b.formula, slices) for end in (values.min(), values.max())}
    return all(room.min <= 2 * (x - shift) * w <= room.max for x in interval(a.value) for w in extremes)


def _multiply_halves(found: Contraction, factors: Sequence[Factor], analysis: Analysis) -> None:
    """One step at a time, as in a depthwise convolution: with the weight's high half zero, a dot is a quick product."""
    (a, b), words = factors, _Words(analysis, 1, {})
    if _is_constant(b) and _shift(a, i16) == _shift(b, i16) == 0 and words.can_stage(b, ragged=False):
        build, (weights, offset) = Builder.before(found.add), words.stage(b, 0)
        halves = build(Load, weights, (), offset=offset)
        found.add.replace([build(Dot, a.value, halves, found.total, factors=(i16, i16))])


def _is_constant(factor: Factor) -> bool:
    return is_constant(factor.load.memory)


def _narrow(factor: Factor) -> Factor:
    """A float before it is widened."""
    widening = factor.value.made_by("arith.extf")
    return Factor(widening.operands[0], factor.kernel) if widening else factor


def _shift(factor: Factor, type: Type) -> int | None:
    """What must be taken off it to fit the type, or None if nothing will do."""
    if type.is_float:
        return 0 if factor.value.type is type else None
    (low, high), room = interval(factor.value), np.iinfo(type.dtype)
    if high - low > room.max - room.min:
        return None
    return 0 if room.min <= low and high <= room.max else low - room.min


class _Words:
    """Makes tensors of i32 that each hold an operand's values for `parts` steps of the last dimension."""

    def __init__(self, analysis: Analysis, parts: int, staged: Staged) -> None:
        self._analysis, self._parts, self._last, self._staged = analysis, parts, len(analysis.extents) - 1, staged

    def can_stage(self, factor: Factor, ragged: bool) -> bool:
        load, analysis = factor.load, self._analysis
        used, length = analysis.dims(load), contents(load.memory).length
        compact = math.prod(analysis.extents[dim] for dim in used) <= typical(length)
        compact = compact and lies_within(load.offset, analysis.sizes, length)
        if self._last not in used:
            return False
        if _is_constant(factor):
            return compact and not (load.offset.symbolic or is_symbolic(*(analysis.sizes[dim] for dim in used)))
        adjacent = load.offset.factor(self._last) == 1
        return analysis.reuse(load) >= _WORTH_PAIRING and (adjacent or (compact and not ragged))

    def stage(self, factor: Factor, shift: int) -> tuple[Value, Affine]:
        """The tensor, and where in it each step finds its word."""
        load, parts, last = factor.load, self._parts, self._last
        build, extents = after_definition(load.memory, self._analysis.op), list(self._analysis.sizes)
        if not _is_constant(factor) and load.offset.factor(last) == 1:
            return self._adjacent(build, factor, shift)
        extents[last] = ceiling(extents[last], parts)
        used = sorted(self._analysis.dims(load), key=lambda dim: -abs(typical(load.offset.factor(dim))))
        shape = [extents[dim] for dim in used]
        place = linearize([Affine.dim(dim) for dim in used], shape, extents)
        if _is_constant(factor):
            layout = *self._over(load, used), used.index(last), parts
            return derive(build, tensor(shape, i32), _fill_words, load.memory, factor.formula, shift, *layout), place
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
        steps = offset.constant, *offset.terms.values(), length * is_symbolic(length)
        spacing = math.gcd(*map(content, steps), parts)
        key = factor.load.memory, factor.formula, shift, parts, spacing, build.block
        words = self._staged[key] = self._staged.get(key) or self._spaced(build, factor, shift, spacing)
        return words, Affine(offset.constant // spacing, {atom: f // spacing for atom, f in offset.terms.items()})

    def _spaced(self, build: Builder, factor: Factor, shift: int, spacing: int) -> Value:
        parts, length = self._parts, contents(factor.load.memory).length
        count = ceiling(length, spacing)
        # The last words pass the end of the memory.
        short = [count - n for n in range(parts // spacing, 0, -1) if length - (count - n) * spacing < parts]
        words = empty(build, tensor([count], i32))
        if whole := largest(count - len(short), 0):
            draft = Draft(build, [whole], [words])
            offsets = [Affine.dim(0) * spacing + i for i in range(parts)]
            draft.store_at(self._word(draft, factor, shift, offsets), Affine.dim(0))
            draft.finish()
            words = draft.op.result
        for exists, places in groupby(filter(natural, short), natural):
            draft = Draft(build, [exists] * is_symbolic(exists), [words])
            for at in places:
                offsets = [Affine(at * spacing + i) for i in range(length - at * spacing)]
                draft.store_at(self._word(draft, factor, shift, offsets), Affine(at))
            words = draft.op.result
        return words

    def _word(self, draft: Draft, factor: Factor, shift: int, offsets: Sequence[Affine]) -> Value:
        build, bits = draft.scope.front(), 32 // self._parts

        def part(offset: Affine) -> Scalar:
            value = Scalar(build, factor.at(build, {factor.load: offset}))
            if value.type.is_float:
                return value.bitcast(IntegerType(bits)).apply("arith.extui", type=i32)
            return value - shift & (1 << bits) - 1

        return reduce(or_, (value << bits * i for i, value in enumerate([*map(part, offsets)]))).value

    def _over(self, load: Load, used: Sequence[int]) -> tuple[Affine, tuple[Size, ...]]:
        """Its offset in terms of only these dimensions, and their extents."""
        point = {dim: Affine.dim(i) for i, dim in enumerate(used)}
        return Affine.of(load.offset(point)), tuple(self._analysis.sizes[dim] for dim in used)

    def sums(self, build: Builder, factor: Factor, scale: int) -> Scalar:
        """`scale` times the sum of a constant factor over the whole reduction."""
        analysis, weights = self._analysis, factor.load.memory.constant
        assert weights is not None
        used = sorted(analysis.dims(factor.load))
        kept = [dim for dim in used if dim < analysis.parallel]
        repeats = analysis.steps // math.prod(analysis.extents[dim] for dim in used[len(kept) :])
        view, axes = strided_view(weights, *self._over(factor.load, used)), tuple(range(len(kept), len(used)))
        slices = np.array_split(view, min(_SLICES, view.shape[-1]), -1)
        sums = np.asarray(sum(factor.formula(each).sum(axes, np.int64) for each in slices) * repeats * scale)
        table = arith.constant(Builder.before(analysis.op), sums.astype(np.int32), tensor(sums.shape, i32))
        return Scalar(build, build(Load, table, (), offset=linearize([Affine.dim(d) for d in kept], sums.shape, ())))


def _fill_words(
    out: Array,
    weights: Array,
    formula: Formula,
    shift: int,
    offset: Affine,
    extents: Sequence[int],
    axis: int,
    parts: int,
) -> None:
    """The steps along `axis` go into words. A single one takes a half, and what is left over is zero."""
    bits, out[...] = min(32 // parts, 16), 0
    steps = np.moveaxis(strided_view(weights, offset, extents), axis, 0)
    numbers = np.moveaxis(out[..., None].view(f"<i{bits // 8}"), axis, 0)
    for start in range(min(_SLICES, len(steps))):
        values = formula(steps[start::_SLICES])
        values = values - shift if values.dtype.kind == "i" else values.view(numbers.dtype)
        numbers[start // parts :: _SLICES // parts, ..., start % parts][: len(values)] = values
