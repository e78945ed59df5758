"""Rounds activations to integers in blocks, each with a scale of its own, and puts them into words for dots."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import reduce
from operator import or_

from pyre.ir import Affine, Builder, Op, Size, Type, Value, f32, i32, tensor
from pyre_codegen.analysis import Factor
from pyre_codegen.builder import Draft, after_definition, empty
from pyre_codegen.kernel import Load, Map, Reduce, Yield, contents
from pyre_codegen.kernel.indexing import dims
from pyre_codegen.narrow.instructions import Instruction
from pyre_codegen.narrow.rounding import BLOCK
from pyre_std.scalar import Scalar

_SHIFTER = 1.5 * (1 << 23)  # added to a float, it leaves the nearest integer in the low bits


class Rounded:
    """The tensors that a factor's floats become. Kernels with the same factor share them."""

    def __init__(self, floats: Factor, instruction: Instruction, staged: dict[Hashable, Value], user: Map) -> None:
        self._floats, self._instruction, self._staged = floats, instruction, staged
        self._count = contents(floats.load.memory).length // BLOCK
        self._length, self._bits = BLOCK // instruction.row.depth, instruction.types[1].bits
        self._place = after_definition(floats.load.memory, user)
        self._key = floats.load.memory, floats.formula, instruction, self._place.block

    def _draft(self, extents: list[Size], *types: Type, after: Value | None = None) -> Draft:
        build = Builder.after(after.owner) if after and isinstance(after.owner, Op) else self._place
        return Draft(build, extents, [empty(build, tensor(extents, type)) for type in types])

    def _keep(self, key: Hashable, draft: Draft, *values: Scalar) -> None:
        for i, value in enumerate(values):
            draft.store(value.value, dims(len(draft.op.extents)), i)
        draft.finish()
        self._staged[self._key, key] = draft.op.results[0]

    def _float(self, build: Builder, offset: Affine) -> Scalar:
        return Scalar(build, self._floats.at(build, {self._floats.load: offset}))

    def scales(self) -> list[Value]:
        """For each block its scale, and the inverse of that."""
        if (self._key, "scales") not in self._staged:
            draft, most = self._draft([self._count], f32, f32), (1 << self._bits - 1) - 1
            build = draft.scope.front()

            def step(inner: Builder, peak: Value) -> Value:  # as integers, a NaN is the greatest
                size = self._float(inner, Affine.dim(0) * BLOCK + Affine.dim(1)).bitcast(i32) & 0x7FFFFFFF
                return size.maximum(peak).value

            peak = _reduced(build, BLOCK, "arith.maxsi", step).bitcast(f32)
            self._keep("scales", draft, peak * (1 / most), most / peak)
        owner = self._staged[self._key, "scales"].owner
        assert isinstance(owner, Op)
        return list(owner.results)

    def words(self) -> Value:
        if (self._key, "words") not in self._staged:
            inverses = self.scales()[1]
            draft = self._draft([self._count, self._length], i32, after=inverses)
            build, first = draft.scope.front(), Affine.dim(0) * BLOCK + Affine.dim(1)
            inverse = build(Load, inverses, (), offset=Affine.dim(0))
            floats = [self._float(build, first + at) for at in range(0, BLOCK, self._length)]
            numbers = [(x * inverse + _SHIFTER).bitcast(i32) & (1 << self._bits) - 1 for x in floats]
            self._keep("words", draft, reduce(or_, (x << i * self._bits for i, x in enumerate(numbers))))
        return self._staged[self._key, "words"]

    def sums(self, factor: float) -> Value:
        """So many times the sum of each block's rounded floats."""
        if (self._key, factor) not in self._staged:
            draft = self._draft([self._count], f32, after=(words := self.words()))
            build = draft.scope.front()

            def step(inner: Builder, total: Value) -> Value:
                word = Scalar(inner, inner(Load, words, (), offset=Affine.dim(0) * self._length + Affine.dim(1)))
                return self._instruction(word.like(self._instruction.spread(1)), word, word.like(total)).value

            total = _reduced(build, self._length, "arith.addi", step).convert(f32)
            self._keep(factor, draft, total * factor * build(Load, self.scales()[0], (), offset=Affine.dim(0)))
        return self._staged[self._key, factor]


def _reduced(build: Builder, steps: int, combiner: str, step: Callable[[Builder, Value], Value]) -> Scalar:
    start, body = Scalar.constant(build, 0, i32).value, build.region([i32], step, Yield)
    return Scalar(build, build(Reduce, [start], extents=[steps], body=body, combiners=[combiner]))
