"""`kernel-pack-bits`: a weight whose values need only 2 or 4 bits is stored as words of them.

A word holds consecutive steps of the reduction that reads it, so that one load serves all of them in each lane.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyre.ir import Affine, Array, Builder, Constant, IntegerType, Module, Op, Value, f32, i32, tensor
from pyre.target import Target
from pyre_codegen.kernel import Index, Load, Lookup, build_access, domain
from pyre_codegen.kernel.indexing import Extents, delinearize, rejoin
from pyre_codegen.kernel.weights import Derived
from pyre_codegen.machine import Machine, machine_of
from pyre_codegen.narrow.readers import kernel_of, read, readers, retire, summed_runs
from pyre_std.scalar import Scalar

_MOST_FIELDS = 8  # in a word, since their steps are unrolled
_WIDENINGS = {"arith.extsi": False, "arith.sitofp": False, "arith.extui": True, "arith.uitofp": True}  # if unsigned


@dataclass(frozen=True)
class Fields:
    """Each number, less `low`, takes `bits` of a word that has `count` such fields.

    Numbers that are `step` apart in the weight make up a block of `length`. A word has `parts`, and each takes its
    fields from one of as many stretches of the block.
    """

    bits: int
    low: int
    count: int
    step: int
    length: int
    parts: int = 1

    def _shape(self) -> tuple[int, ...]:
        """Of the weight: the block, the part, the word, the field in the part, and what lies between the steps."""
        return -1, self.parts, self.length // self.count, self.count // self.parts, self.step

    def words(self, weight: Constant) -> Constant:
        type = tensor([weight.type.count // self.count], IntegerType(self.count * self.bits))
        return Derived(type, Fields._fill, weight, self)

    @staticmethod
    def _fill(out: Array, weight: Array, self: Fields) -> None:
        _, parts, words, fields, step = shape = self._shape()
        numbers, whole = codes_of(weight).reshape(shape), out.view(f"<u{out.itemsize}").reshape(-1, words, step)
        whole[...] = 0
        for part, field in np.ndindex(parts, fields):
            unsigned = (numbers[:, part, :, field].view(np.uint8) - np.uint8(self.low & 255)).astype(whole.dtype)
            whole |= unsigned << (part * fields + field) * self.bits

    def locate(self, offset: Affine, extents: Extents) -> tuple[Affine, Affine]:
        """The word that has an element, and its first bit there."""
        _, _, words, fields, step = shape = self._shape()
        block, part, word, field, between = delinearize(offset, shape, extents)
        return rejoin((block * words + word) * step + between, extents), (part * fields + field) * self.bits


def codes_of(weight: Array) -> Array:
    """An integer's value, or a float's bits, in a byte."""
    if weight.dtype.kind in "iu":
        return weight
    return weight.astype(np.int8) if "int" in weight.dtype.name else weight.view(np.uint8)


def span_of(weight: Constant) -> tuple[int, int]:
    """The least of its codes, and how many bits tell the others from it: 2, 4 or 8."""
    codes = codes_of(weight.array)
    low, high = int(codes.min()), int(codes.max())
    return low, next(bits for bits in (2, 4, 8) if high - low >> bits == 0)


def pack_bits(module: Module, target: Target) -> None:
    for weight, loads in readers(module).items():
        type, is_laid_out = weight.type.element, any((op := kernel_of(load)) and op.tiling for load in loads)
        if is_laid_out or not 1 < type.bits <= 8:
            continue
        if type.bits > 4 and not all(_becomes_float(load.result) for load in loads):
            continue  # bytes go into dot instructions as they are
        runs = [run for load in loads for run in summed_runs(load)]
        choices = [(run.length, run.step) for run in runs] or [(weight.type.sizes[-1], 1)]
        length, step = max(choices, key=lambda choice: math.gcd(choice[0], _MOST_FIELDS))
        (low, bits), count = span_of(weight), math.gcd(length, _MOST_FIELDS)
        if bits < 8 <= count * bits:
            read_fields(loads, weight, Fields(bits, low, count, step, count), machine_of(target))


def _becomes_float(value: Value, depth: int = 4) -> bool:
    if value.type.is_float or not depth:
        return value.type.is_float and depth < 4
    return all(len(user.results) == 1 and _becomes_float(user.result, depth - 1) for user in value.uses)


def read_fields(loads: Sequence[Load], weight: Constant, fields: Fields, machine: Machine) -> None:
    """Let these loads of a weight find it in its words."""
    words, type = fields.words(weight), weight.type.element
    for load in loads:
        build, (offset, first) = Builder.before(load), fields.locate(load.offset, domain(load))
        shift = Scalar(build, build_access(build, Index, offset=first, symbols=load.symbols).result)
        shifted = read(load, words, offset).convert(i32) >> shift.convert(i32)
        code = (shifted & (1 << fields.bits) - 1) + fields.low if fields.low else shifted & (1 << fields.bits) - 1
        wider = widenings(load.result) if type.is_integer else [u for u in load.result.uses if u.name == "arith.extf"]
        for user in wider:
            if user.result.type is f32 and fields.bits <= 4 and "lookup" in machine.native:
                codes = (np.arange(16) % (1 << fields.bits) + fields.low).astype(np.int8 if type.is_float else np.int32)
                table = Constant((codes.view(type.dtype) if type.is_float else codes).astype("f"), tensor([16], f32))
                user.replace([build(Lookup, shifted.value, table=table)])
            elif type.is_integer:
                user.replace([code.convert(user.result.type).value])
        load.result.replace_uses(code.convert(IntegerType(type.bits)).bitcast(type).value)
    retire(loads)


def widenings(value: Value, *, unsigned: bool | None = None) -> list[Op]:
    """The ops that give a narrow integer's value a wider type."""
    unsigned = value.type.is_unsigned if unsigned is None else unsigned
    found = [user for user in value.uses if _WIDENINGS.get(user.name) is unsigned]
    casts = [user for user in value.uses if user.name == "builtin.unrealized_conversion_cast"]
    return found + [user for cast in casts for user in widenings(cast.result, unsigned=unsigned)]
