"""`kernel-vectorize`: gives a microcontroller's vector unit each kernel that it can run in fewer instructions.

The lanes go along a dimension in which every access is consecutive or stands still. A weight is transposed to that
end, and nothing else is copied, so the arena and the weights keep their sizes. The other kernels stay scalar.
"""

from __future__ import annotations

from collections.abc import Iterator

from pyre.ir import Affine, Array, Builder, Module, Op, Terminator, Type, Value, f32, index, tensor
from pyre.target import Target
from pyre_codegen.analysis import Analysis
from pyre_codegen.kernel import Load, Map, Store, contents, domain
from pyre_codegen.kernel.indexing import divide, lies_within
from pyre_codegen.kernel.weights import derive, is_constant
from pyre_codegen.machine import VectorUnit, machine_of
from pyre_codegen.micro import word_pairs
from pyre_codegen.tiling.micro import ScalarCosts, VectorCosts, is_in_place

_FEWEST_LANES = 4
_DIALECTS = "arith", "math", "builtin"
_SCALAR = "arith.fptosi", "arith.fptoui"  # qemu 7.2 aborts on RISC-V's vector conversions that round towards zero


def vectorize(module: Module, target: Target) -> None:
    machine = machine_of(target)
    for op in module.walk():
        if isinstance(op, Map) and machine.vector_unit and (analysis := Analysis(op, machine)).is_static:
            _vectorize(analysis, machine.vector_unit)


def _vectorize(analysis: Analysis, unit: VectorUnit) -> None:
    op, options = analysis.op, list(_options(analysis, unit))
    best = min(options, key=lambda costs: costs.least, default=None)
    if not best or best.least >= ScalarCosts(analysis).least:
        return
    tiling = best.best_tiling()
    assert tiling.along is not None
    varying = _varying(analysis, tiling.along)
    for load in varying:
        if isinstance(load, Load) and (pitch := load.offset.factor(tiling.along)) != 1:
            _transpose(load.memory, pitch)
    word_pairs.split(op, [each for each in varying if word_pairs.is_wide(each)])
    op.tiling = tiling


def _options(analysis: Analysis, unit: VectorUnit) -> Iterator[VectorCosts]:
    if any(op.regions for op in analysis.op.walk()[1:] if op is not analysis.reduction):
        return
    for along in reversed(range(analysis.parallel)):
        extent, varying = analysis.extents[along], _varying(analysis, along)
        if extent < _FEWEST_LANES or not all(_suits(op, analysis, along, unit) for op in varying):
            continue
        is_copy = all(isinstance(op, Load | Store) for op in varying)
        size = max(contents(access.memory).of.dtype.itemsize for access in analysis.outer) if is_copy else 4
        lanes = unit.bytes * unit.group // size
        while lanes >= _FEWEST_LANES:
            if lanes <= extent and not (extent % lanes and is_in_place(analysis)):
                yield VectorCosts(analysis, along, lanes)
            lanes //= 2


def _varying(analysis: Analysis, along: int) -> list[Op]:
    """The ops that would work on vectors. Each total is one, and so is all that is stored."""
    vectors, found = set[Value](analysis.reduction.body.arguments if analysis.reduction else ()), []
    for op in analysis.op.walk()[1:]:
        moves = isinstance(op, Store) or op is analysis.reduction or along in analysis.dims(op)
        if Terminator not in op.traits and (moves or not vectors.isdisjoint(op.operands)):
            vectors.update(op.results)
            found.append(op)
    return found


def _suits(op: Op, analysis: Analysis, along: int, unit: VectorUnit) -> bool:
    def fits(type: Type) -> bool:
        return unit.floats if type is f32 else type.is_integer and type is not index and type.bits in (1, 8, 16, 32)

    if isinstance(op, Load | Store):
        step = analysis.stride(op, along) if op.offset.linear else None
        is_consecutive = step == 1 or (isinstance(op, Load) and _can_transpose(op, step or 0, analysis, along))
        return is_consecutive and (fits(contents(op.memory).of) or word_pairs.can_split(op))
    if op is analysis.reduction:
        return all(map(fits, op.result_types))
    if word_pairs.is_wide(op):
        return word_pairs.can_split(op)
    is_plain = op.dialect.name in _DIALECTS and op.name not in _SCALAR
    return is_plain and all(map(fits, (*op.operand_types, *op.result_types)))


def _can_transpose(load: Load, pitch: int, analysis: Analysis, along: int) -> bool:
    """Whether it reads a weight with rows of `pitch` elements, whose other readers can all follow."""
    weight = load.memory
    if pitch < 2 or not is_constant(weight) or weight.type.count % pitch:
        return False
    for user in weight.uses:
        kernel = user.parent if isinstance(user.parent, Map) else user.parent and user.parent.parent
        if not isinstance(user, Load) or not isinstance(kernel, Map) or kernel.tiling or user.symbols:
            return False
        if not lies_within(user.offset, domain(user), weight.type.count) or not _transposed(user, pitch).linear:
            return False
        if kernel is analysis.op and _transposed(user, pitch).factor(along) != 1:
            return False
    return True


def _transposed(load: Load, pitch: int) -> Affine:
    row, column = divide(load.offset, pitch, domain(load))
    return column * (load.memory.type.count // pitch) + row


def _transpose(weight: Value, pitch: int) -> None:
    source = weight.owner
    assert isinstance(source, Op)
    type = tensor([pitch, weight.type.count // pitch], weight.type.element)
    transposed = derive(Builder.after(source), type, _fill_transposed, weight)
    for load in list(weight.uses):
        assert isinstance(load, Load)
        load.offset = _transposed(load, pitch)
        load.set_operands([transposed])
    source.erase()


def _fill_transposed(out: Array, weights: Array) -> None:
    out[...] = weights.reshape(out.shape[::-1]).T
