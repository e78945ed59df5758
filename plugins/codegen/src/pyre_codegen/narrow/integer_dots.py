"""`kernel-round-activations`: multiplies floats by a weight of scaled integers with the machine's dot instructions.

A step of the reduction becomes one block of rounded floats: a chain of dots, whose sum is scaled twice.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import mul, sub

from pyre.ir import Affine, Builder, Module, Op, Value, f32
from pyre.ir.sizes import typical
from pyre.target import Target
from pyre_codegen.analysis import Analysis, Contraction, Factor
from pyre_codegen.contractions.panels import put_in_panels
from pyre_codegen.kernel import Load, Map, Tiling, contents
from pyre_codegen.kernel.indexing import dims, divide, substitute
from pyre_codegen.kernel.weights import is_constant
from pyre_codegen.machine import Machine, machine_of
from pyre_codegen.narrow.activations import Rounded
from pyre_codegen.narrow.bitfields import Fields, read_fields, span_of, widenings
from pyre_codegen.narrow.instructions import Instruction
from pyre_codegen.narrow.readers import Run, goes_along_rows, read, readers, summed_runs, tidy
from pyre_codegen.narrow.rounding import BLOCK
from pyre_std.scalar import Scalar

_VECTORS = 2  # in a panel; a tile has two registers for each total, so more would leave it few rows
_CONVERSIONS = "arith.extf", "arith.truncf", "arith.sitofp", "arith.extsi"


def round_activations(module: Module, target: Target) -> None:
    machine, staged = machine_of(target), dict[Hashable, Value]()
    for weight, loads in readers(module).items():
        if not (weight.type.is_integer and 1 < weight.type.bits <= 8):
            continue
        if not (products := [found for load in loads if (found := _Product.of(load, machine))]):
            continue
        low, bits = span_of(weight)
        if instruction := Instruction.of(machine, bits := max(bits, 4)):
            fields = Fields(bits, low, 32 // bits, products[0].run.step, BLOCK, instruction.row.depth)
            alike = [product for product in products if product.run.step == fields.step]
            others = [load for load in loads if all(load is not product.codes for product in alike)]
            for product in alike:
                product.rewrite(fields, instruction, staged)
            read_fields(others, weight, fields, machine)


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
    def of(codes: Load, machine: Machine) -> _Product | None:
        kernel = codes.parent and codes.parent.parent
        found = Contraction.of(kernel) if isinstance(kernel, Map) and not kernel.tiling else None
        if not isinstance(kernel, Map) or not found or found.total.type is not f32:
            return None
        (floats, decoded), analysis = sorted(found.factors, key=lambda f: codes in f.ops), Analysis(kernel, machine)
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

    def rewrite(self, fields: Fields, instruction: Instruction, staged: dict[Hashable, Value]) -> None:
        kernel, machine, build = self.analysis.op, self.analysis.machine, Builder.before(self.contraction.add)
        flips = fields.bits == 8 == instruction.types[0].bits and not instruction.types[0].is_unsigned
        known = [float(zero.constant) for zero in self.zeros if zero.constant is not None]
        varying = [Scalar(build, zero).convert(f32) for zero in self.zeros if zero.constant is None]
        bias = fields.low + 128 * flips - sum(known)  # what a field lacks of its number
        rounded = Rounded(self.floats, instruction, staged, kernel)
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
        sums = sums * reduce(sub, varying, sums.like(bias)) if varying else sums
        term, scale = total.convert(f32), part(rounded.scales()[0], block)
        term = term.math("fma", scale, sums) if "fma" in machine.native else term * scale + sums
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
