"""`kernel-round-activations`: multiplies floats by a weight of scaled integers with the machine's dot instructions.

The floats are rounded to integers in blocks, each with a scale of its own. A step of the reduction is then one
block: a chain of dots, whose sum is scaled twice.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import mul, or_
from typing import NamedTuple

from pyre.ir import Affine, Builder, Module, Op, Size, Type, Value, f32, i16, i32, tensor
from pyre.ir.sizes import typical
from pyre.target import Target
from pyre_codegen import machine
from pyre_codegen.analysis import Analysis
from pyre_codegen.builder import Draft, after_definition, empty
from pyre_codegen.contractions.panels import put_in_panels
from pyre_codegen.contractions.products import Contraction, Factor
from pyre_codegen.derived import is_constant
from pyre_codegen.indexing import dims, divide, substitute
from pyre_codegen.kernel import Dot, DotPairs, Load, Map, Reduce, Tiling, Yield, contents
from pyre_codegen.narrow.bitfields import Fields, read_fields, span_of, widenings
from pyre_codegen.narrow.readers import Run, goes_along_rows, read, readers, summed_runs, tidy
from pyre_codegen.narrow.rounding import BLOCK
from pyre_std.scalar import Scalar

_VECTORS = 2  # in a panel; a tile has two registers for each total, so more would leave it few rows
_SHIFTER = 1.5 * (1 << 23)  # added to a float, it leaves the nearest integer in the low bits
_CONVERSIONS = "arith.extf", "arith.truncf", "arith.sitofp", "arith.extsi"


def round_activations(module: Module, target: Target) -> None:
    described, staged = machine.machine_of(target), dict[Hashable, Value]()
    for weight, loads in readers(module).items():
        is_byte = weight.type.is_integer and 1 < weight.type.bits <= 8
        products = [found for load in loads if is_byte and (found := _Product.of(load, described))]
        low, bits = span_of(weight) if products else (0, 0)
        if products and (instruction := _Instruction.of(described, bits := max(bits, 4))):
            fields = Fields(bits, low, 32 // bits, products[0].run.step, BLOCK, instruction.row.depth)
            alike = [product for product in products if product.run.step == fields.step]
            others = [load for load in loads if all(load is not product.codes for product in alike)]
            for product in alike:
                product.rewrite(fields, instruction, staged)
            read_fields(others, weight, fields, described)


class _Instruction(NamedTuple):
    """A row of the machine, and whether the weights are its first operand."""

    row: machine.Dot
    weights_lead: bool

    @staticmethod
    def of(described: machine.Machine, bits: int) -> _Instruction | None:
        """The deepest one for signed activations. Pairs of products must not saturate."""
        rows = [row for row in described.dots if row.total is i32 and not (row.pairs and bits > 4)]
        ways = [_Instruction(row, leads) for row in rows for leads in (True, False)]
        signed = [way for way in ways if not way.types[1].is_unsigned]
        return max(signed, key=lambda way: (way.row.depth, way.types[0].is_unsigned), default=None)

    @property
    def types(self) -> tuple[Type, Type]:
        """That of the weights, and that of the activations."""
        return (self.row.lhs, self.row.rhs) if self.weights_lead else (self.row.rhs, self.row.lhs)

    def spread(self, number: int) -> int:
        """A word with this in each part."""
        return sum(number << at for at in range(0, 32, self.row.lhs.bits))

    def __call__(self, weights: Scalar, activations: Scalar, total: Scalar, kind: type[Dot] = Dot) -> Scalar:
        words = (weights, activations) if self.weights_lead else (activations, weights)
        operands = [each.value for each in (*words, total)]
        return total.like(total.build(kind, *operands, factors=(self.row.lhs, self.row.rhs)))

    def chain(self, build: Builder, words: Iterable[tuple[Scalar, Scalar]]) -> Scalar:
        """The sum of a block. With pairs it stays in halves to the end: 16 products of 4 and 8 bits fit an i16."""
        total = zero = Scalar.constant(build, 0, i32)
        for weights, activations in words:
            total = self(weights, activations, total, DotPairs if self.row.pairs else Dot)
        if not self.row.pairs:
            return total
        return total.like(build(Dot, total.value, total.like(0x10001).value, zero.value, factors=(i16, i16)))


@dataclass(frozen=True)
class _Product:
    """A sum of `floats` times `(codes - zeros) * scales`, where the last two stay the same along `run`."""

    analysis: Analysis
    contraction: Contraction
    floats: Factor
    codes: Load
    zeros: list[Value]
    scales: list[Value]
    run: Run
    along: int

    @staticmethod
    def of(codes: Load, described: machine.Machine) -> _Product | None:
        kernel = codes.parent and codes.parent.parent
        found = Contraction.of(kernel) if isinstance(kernel, Map) and not kernel.tiling else None
        if not isinstance(kernel, Map) or not found or found.total.type is not f32:
            return None
        (floats, decoded), analysis = sorted(found.factors, key=lambda f: codes in f.ops), Analysis(kernel, described)
        if not floats.is_simple or is_constant(floats.load.memory) or not (terms := _terms(decoded.value, codes)):
            return None
        shared = [op for value in (*terms[0], *terms[1]) for op in Factor(value, kernel).ops]
        runs = [run for run in summed_runs(codes) if all(run.dim not in analysis.dims(op) for op in shared)]
        run = next((run for run in runs if run.length % BLOCK == 0 and _in_blocks(floats.load, run, analysis)), None)
        columns = [dim for dim in analysis.dims(codes) - analysis.dims(floats.load) if dim < analysis.parallel]
        along = max(columns, key=lambda dim: (min(analysis.extents[dim], _VECTORS * analysis.lanes), dim), default=None)
        if not run or along is None or not analysis.lanes or not analysis.packable(codes, along):
            return None
        return _Product(analysis, found, floats, codes, *terms, run, along)

    def rewrite(self, fields: Fields, instruction: _Instruction, staged: dict[Hashable, Value]) -> None:
        kernel, described, build = self.analysis.op, self.analysis.machine, Builder.before(self.contraction.add)
        flips = fields.bits == 8 == instruction.types[0].bits and not instruction.types[0].is_unsigned
        known = [float(zero.constant) for zero in self.zeros if zero.constant is not None]
        varying = [Scalar(build, zero).convert(f32) for zero in self.zeros if zero.constant is None]
        bias = fields.low + 128 * flips - sum(known)  # what a field lacks of its number
        rounded = _Rounded(self.floats, instruction, staged, kernel)
        source, tiling = self.codes.memory.owner, self._tiling()
        block, panels, offsets = self._by_blocks(fields, tiling)

        def part(memory: Value, offset: Affine) -> Scalar:
            return Scalar(build, build(Load, memory, (), offset=offset))

        def numbers() -> Iterator[Scalar]:
            for word in (part(panels, offset) for offset in offsets):
                if instruction.types[0].bits == fields.bits:
                    yield word ^ instruction.spread(128) if flips else word
                else:
                    for at in range(0, instruction.types[0].bits, fields.bits):
                        yield (word.apply("arith.shrui", at) if at else word) & instruction.spread(2**fields.bits - 1)

        first = block * (BLOCK // fields.parts)
        total = instruction.chain(build, ((w, part(rounded.words(), first + i)) for i, w in enumerate(numbers())))
        sums = part(rounded.sums(1 if varying else bias), block)
        sums = sums * reduce(lambda a, b: a - b, varying, sums.like(bias)) if varying else sums
        term, scale = total.convert(f32), part(rounded.scales()[0], block)
        term = term.math("fma", scale, sums) if "fma" in described.native else term * scale + sums
        term = reduce(mul, [Scalar(build, scale).convert(f32) for scale in self.scales], term)
        self.contraction.add.replace([(term + self.contraction.total).value])
        kernel.tiling = tiling
        tidy([kernel], source)

    def _tiling(self) -> Tiling:
        lanes = self.analysis.lanes
        width = min(_VECTORS * lanes, self.analysis.extents[self.along])
        return Tiling(self.along, lanes, -(-width // lanes) * lanes, panel=width)

    def _by_blocks(self, fields: Fields, tiling: Tiling) -> tuple[Affine, Value, list[Affine]]:
        """Make each step a block. Returns its number among the floats, and its words in the weight's panels."""
        kernel, reduction, count = self.analysis.op, self.analysis.reduction, len(self.analysis.sizes)
        weight, dim, words = self.codes.memory.owner, self.run.dim, BLOCK // fields.count
        assert reduction and isinstance(weight, Op)
        extents = [size // BLOCK if at == dim else size for at, size in enumerate(self.analysis.sizes)]
        point = [index * BLOCK if at == dim else index for at, index in enumerate(dims(count))]
        block = divide(substitute(self.floats.load.offset, point, extents), BLOCK, extents)[0]
        # While they are laid out, the words of a block are a dimension.
        reduction.extents = (*extents[self.analysis.parallel :], words)
        first = fields.locate(substitute(self.codes.offset, point, extents), extents)[0]
        offset = first + Affine.dim(count) * fields.step
        word = read(self.codes, fields.words(weight.attrs["value"]), offset).value.owner
        shared = [load for value in (*self.zeros, *self.scales) for load in Factor(value, kernel).loads]
        assert isinstance(word, Load)
        analysis = Analysis(kernel, self.analysis.machine)
        for load in dict.fromkeys([word, *shared]):
            if is_constant(load.memory) and analysis.packable(load, self.along):
                put_in_panels(load, analysis, self.along, tiling.panel)
        reduction.extents = reduction.extents[:-1]
        return block, word.memory, [substitute(word.offset, [*dims(count), Affine(i)], extents) for i in range(words)]


def _terms(value: Value, codes: Load) -> tuple[list[Value], list[Value]] | None:
    """The zero points that are taken off the codes, and the scales that are then applied, to make this value."""
    op = value.owner
    if not isinstance(op, Op) or op.parent is not codes.parent:
        return None
    if op in widenings(codes.result):
        return [], []
    if op.name in _CONVERSIONS:
        return _terms(op.operands[0], codes)
    if op.name in ("arith.subf", "arith.subi") and (terms := _terms(op.operands[0], codes)) and not terms[1]:
        return [*terms[0], op.operands[1]], []
    for code, scale in (op.operands, op.operands[::-1]) if op.name == "arith.mulf" else ():
        if terms := _terms(code, codes):
            return terms[0], [*terms[1], scale]
    return None


def _in_blocks(load: Load, run: Run, analysis: Analysis) -> bool:
    """Whether the run takes whole blocks of its memory, and the kernel a good part of those."""
    taken = math.prod(analysis.extents[dim] for dim in analysis.dims(load)) * analysis.reuse(load)
    return goes_along_rows(load, run.dim, BLOCK) and taken >= BLOCK * typical(contents(load.memory).length)


class _Rounded:
    """The tensors that a factor's floats become. Kernels with the same factor share them."""

    def __init__(self, floats: Factor, instruction: _Instruction, staged: dict[Hashable, Value], user: Map) -> None:
        self._floats, self._instruction, self._staged, self._user = floats, instruction, staged, user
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
