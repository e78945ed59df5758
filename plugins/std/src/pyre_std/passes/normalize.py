"""Brings each `linalg.generic` into the core form. All sizes are numbers or symbolic here."""

from __future__ import annotations

from collections.abc import Sequence

from pyre.ir import Affine, AffineMap, Builder, ConstantLike, Op, Patterns, TensorType, Value, f32
from pyre_std import structured
from pyre_std.dialects import affine, linalg, tensor
from pyre_std.dialects.linalg import Generic
from pyre_std.dialects.linalg.bounds import dims_of, stays_inside
from pyre_std.dialects.linalg.reductions import reductions
from pyre_std.dialects.size import known_size
from pyre_std.scalar import Scalar

patterns = Patterns()

_LINEAR = {"arith.addi": Affine.__add__, "arith.subi": Affine.__sub__, "arith.muli": Affine.__mul__}


def _rebuilt(
    op: Generic, build: Builder, inputs: Sequence[Value], outputs: Sequence[Value], maps: Sequence[AffineMap]
) -> Op:
    return build.op(Generic, inputs, outputs, maps=maps, iterators=op.iterators, body=op.body.take())


def _stores(op: Generic) -> tuple[AffineMap, ...]:
    return op.maps[len(op.inputs) :]


@patterns(Generic)
def _capture_scalars(op: Generic, build: Builder) -> Op | None:
    """Every input is a tensor."""
    kept = [i for i, value in enumerate(op.operands) if isinstance(value.type, TensorType)]
    if len(kept) == len(op.operands):
        return None
    block = op.body.block
    for argument, value in zip(block.arguments, op.operands):
        if argument.index not in kept:
            argument.replace_uses(value)
    block.set_arguments([block.arguments[i] for i in kept])
    inputs = [op.operands[i] for i in kept if i < len(op.inputs)]
    return _rebuilt(op, build, inputs, op.outputs, [op.maps[i] for i in kept])


@patterns(Generic)
def _scalar_body(op: Generic, build: Builder) -> Op | Sequence[Value] | None:
    """A body makes no tensors. Constant tables move out; any other such body runs in plain loops."""
    makers = [inner for inner in op.walk()[1:] if any(isinstance(type, TensorType) for type in inner.result_types)]
    if not all(ConstantLike in inner.traits for inner in makers):
        return _as_loops(op, build)
    for constant in makers:
        build.insert(constant)
    return op if makers else None


@patterns(Generic)
def _read_through_maps(op: Generic, build: Builder) -> Op | None:
    """An element extracted at an affine position becomes an input, which back ends fuse and vectorise better."""
    block, found = op.body.block, []
    for read in [inner for inner in block if isinstance(inner, tensor.Extract) and inner.source.block is not block]:
        position = [at for at in map(_as_affine, read.indices) if at is not None]
        if len(position) < len(read.indices) or 0 in (extents := op.extents):
            continue
        if all(stays_inside(at, extents, n) == 1 for at, n in zip(position, read.source.type.sizes)):
            found.append((read, position))
    if not found:
        return None
    sources = [structured.trimmed(build, read.source, position, op.extents) for read, position in found]
    maps = [AffineMap.of(len(op.iterators), position) for _, position in found]
    arguments = [Value(read.result.type, block) for read, _ in found]
    block.set_arguments([*arguments, *block.arguments])
    for (read, _), argument in zip(found, arguments):
        read.replace([argument])
    return _rebuilt(op, build, [*sources, *op.inputs], op.outputs, [*maps, *op.maps])


def _as_affine(value: Value, depth: int = 8) -> Affine | None:
    """An index as a linear expression in the loops, if a few ops compute it so."""
    if loop := value.producer(linalg.Index):
        return Affine.dim(loop.dim)
    if (number := known_size(value)) is not None:
        return Affine(number)
    op = value.made_by(*_LINEAR)
    if op is None or depth == 0:
        return None
    lhs, rhs = (_as_affine(operand, depth - 1) for operand in op.operands)
    result = None if lhs is None or rhs is None else _LINEAR[op.name](lhs, rhs)
    return result if result is not None and result.linear else None


@patterns(Generic)
def _plain_stores(op: Generic, build: Builder) -> Op | Sequence[Value] | None:
    """Each output's map is a permutation of the parallel loops."""
    stores = _stores(op)
    if not stores:
        return ()
    if any(not result.terms for map in stores for result in map.results):
        return _drop_fixed_dimensions(op, build)
    parallel = dims_of(stores[0].results)
    for map in stores:
        if len(map.results) != len(parallel) or {r.variable for r in map.results} != {("d", d) for d in parallel}:
            return _as_loops(op, build)
    iterators = tuple("parallel" if dim in parallel else "reduction" for dim in range(len(op.iterators)))
    if iterators == op.iterators:
        return None
    op.iterators = iterators
    return op


def _drop_fixed_dimensions(op: Generic, build: Builder) -> Sequence[Value]:
    """Work on slices of the outputs, without the dimensions that their maps hold constant."""
    if 0 in op.extents:
        return op.outputs
    parts, maps, boxes = [], [], []
    for output, map in zip(op.outputs, _stores(op)):
        offsets = [0 if result.terms else result.constant for result in map.results]
        sizes = [size if result.terms else 1 for result, size in zip(map.results, output.type.sizes)]
        shape = [size for result, size in zip(map.results, sizes) if result.terms]
        parts.append(_reshaped_output(build, structured.extract_slice(build, output, offsets, sizes), shape))
        maps.append(AffineMap.of(map.dims, (result for result in map.results if result.terms)))
        boxes.append((offsets, sizes))
    results = _rebuilt(op, build, op.inputs, parts, [*op.maps[: len(op.inputs)], *maps]).results
    return [
        structured.insert_slice(build, structured.reshape(build, result, sizes), output, offsets)
        for result, output, (offsets, sizes) in zip(results, op.outputs, boxes)
    ]


def _reshaped_output(build: Builder, output: Value, shape: Sequence[int]) -> Value:
    """Keeps a fill or an empty tensor next to its nest, where back ends look for it."""
    if fill := output.producer(linalg.Fill):
        return build(linalg.Fill, fill.inputs, [structured.empty(build, output.type.with_shape(shape))])
    if output.producer(tensor.Empty):
        return structured.empty(build, output.type.with_shape(shape))
    return structured.reshape(build, output, shape)


def _as_loops(op: Generic, build: Builder) -> Sequence[Value]:
    def step(inner: Builder, position: list[Scalar], *outputs: Value) -> list[Value]:
        places = [[affine.expand(inner, result, position) for result in map.results] for map in op.maps]
        elements = [structured.extract(inner, v, at).value for v, at in zip((*op.inputs, *outputs), places)]
        mapping = dict(zip(op.body.arguments, elements))
        for scalar in [*op.body.block][:-1]:
            if isinstance(scalar, linalg.Index):
                mapping[scalar.result] = position[scalar.dim].value
            else:
                inner.insert(scalar.clone(mapping))
        stored = zip(op.body.yielded, outputs, places[len(op.inputs) :])
        return [structured.insert(inner, mapping.get(value, value), output, at) for value, output, at in stored]

    return structured.for_each(build, op.extents, op.outputs, step)


@patterns(Generic)
def _widen_accumulators(op: Generic, build: Builder) -> list[Value] | None:
    """Sums and products of narrow floats accumulate in f32."""
    if "reduction" not in op.iterators or not any(t.is_float and t.bits < 32 for t in op.result_types):
        return None
    found, outputs = reductions(op.body, _stores(op), op.extents), list(op.outputs)
    if not any(each.widens for each in found):
        return None
    for i, each in enumerate(found):
        if each.widens:
            accumulator, inner = op.body.arguments[len(op.inputs) + i], Builder.before(each.combiner)
            first, *second = (
                Scalar(inner, x).convert(f32) for x in (each.product.operands if each.product else [each.term])
            )
            accumulator.type = f32
            term = first * second[0] if second else first
            each.combiner.replace([inner(each.combiner.name, accumulator, term.value)])
            outputs[i] = _widened(build, outputs[i])
    results = _rebuilt(op, build, op.inputs, outputs, op.maps).results
    return [structured.convert(build, result, type.element) for result, type in zip(results, op.result_types)]


def _widened(build: Builder, output: Value) -> Value:
    wide = output.type.with_element(f32)
    if (fill := output.producer(linalg.Fill)) and fill.inputs[0].type is output.type.element:
        number = fill.inputs[0].constant
        return structured.fill(
            build, Scalar(build, fill.inputs[0]).convert(f32) if number is None else float(number), wide
        )
    return structured.convert(build, output, f32)
