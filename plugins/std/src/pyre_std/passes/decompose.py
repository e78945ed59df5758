"""Rewrites the ops that the core form lacks as ops that it has. All sizes are numbers or symbolic here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyre.ir import Builder, Patterns, Region, Type, Value, f32, index
from pyre.ir.sizes import at_most, is_symbolic, natural
from pyre_std import structured
from pyre_std.dialects import linalg, scf, tensor
from pyre_std.dialects.linalg.named import cast
from pyre_std.dialects.mixed import Mixed, index_value, known
from pyre_std.dialects.scf.canonicalize import splice
from pyre_std.dialects.size import SizeValue, known_size
from pyre_std.dialects.tensor.indexed import Indexed
from pyre_std.scalar import Scalar

patterns = Patterns()


def _run_body(build: Builder, body: Region, position: Sequence[Scalar]) -> Value:
    return build.inline(body, [i.value for i in position])[0]


# tensor


@patterns(tensor.Cast)
def _cast(op: tensor.Cast, build: Builder) -> Value | None:
    """One stays between symbolic sizes that are equal, but not written alike, and around loops that change sizes."""
    return op.source if op.source.type.shape == op.result.type.shape else None


@patterns(SizeValue)
def _sizes(op: SizeValue, build: Builder) -> Value | None:
    """What stays is a scalar index."""
    type = op.result.type
    if type is index:
        return None
    scalars = [Scalar.constant(build, size, type.element).value for size in op.values]
    return scalars[0] if type is type.element else build(tensor.FromElements, scalars, type=type)


@patterns(tensor.Rank)
def _rank(op: tensor.Rank, build: Builder) -> Value:
    return index_value(build, op.source.type.rank)


@patterns(tensor.Dim)
def _dim(op: tensor.Dim, build: Builder) -> Value | None:
    """One stays where a tensor arrives whose size a loop or a branch changes."""
    if not op.source.type.sized:
        return None
    sizes, axis = op.source.type.sizes, known(op.axis)
    if axis is not None and not 0 <= axis < len(sizes):
        raise op.error(f"asks for dimension {axis} of {op.source.type}")
    return build(tensor.Extract, structured.constant(build, sizes, index), [op.axis])


@patterns(tensor.Splat)
def _splat(op: tensor.Splat, build: Builder) -> Value:
    return structured.fill(build, op.scalar, op.result.type)


@patterns(tensor.Generate)
def _generate(op: tensor.Generate, build: Builder) -> Value:
    return structured.generate(build, op.result.type, lambda inner, position: _run_body(inner, op.body, position))


@patterns(tensor.Pad)
def _pad(op: tensor.Pad, build: Builder) -> Value | None:
    """What stays has static edges that do not crop, and a body that only yields a value from outside."""
    edges = [edge for edge in map(known_size, (*op.low, *op.high)) if edge is not None]
    if len(edges) == 2 * op.source.type.rank:
        op.padded(op.source.type.sizes, edges)
    may_crop = any(is_symbolic(natural(edge)) for edge in edges)
    if may_crop or len(op.operands) > 1 or any(argument.uses for argument in op.body.arguments):
        return structured.generate(build, op.result.type, lambda inner, position: _padded_element(op, inner, position))
    plain = op.body.block.first is op.body.block.last and all(at_most(0, edge) for edge in edges)
    if plain and op.source.type.count:
        return None
    (value,) = build.inline(op.body, op.body.arguments)
    return structured.pad(build, op.source, value, op.static_low, op.static_high)


def _padded_element(op: tensor.Pad, build: Builder, position: Sequence[Scalar]) -> Scalar:
    inner = [i - low for i, low in zip(position, op.low)]
    element = structured.extract(build, op.source, inner)
    padding = _run_body(build, op.body, position)
    for i, size in zip(inner, op.source.type.sizes):
        element = i.compare("ult", size).select(element, padding)
    return element


@patterns(tensor.ExtractSlice, tensor.InsertSlice)
def _slice(op: tensor.ExtractSlice | tensor.InsertSlice, build: Builder) -> Value | None:
    """What stays has static sizes and strides."""
    if op.dynamic_sizes or op.dynamic_strides:
        raise op.error("cannot be compiled: its sizes and strides must follow from the shapes of the inputs")
    return None


@patterns(tensor.ExpandShape)
def _expand(op: tensor.ExpandShape, build: Builder) -> Value | None:
    return structured.reshape(build, op.source, op.result.type.sizes) if op.dynamic_sizes else None


def _whole_position(op: Indexed, build: Builder, position: Sequence[Scalar], rank: int) -> list[Scalar]:
    """Where the element of the slices at `position` lies in the whole tensor, of this rank."""
    batch = position[: op.indices.type.rank - 1]
    rest = list(position[len(batch) :])
    reduced = len(rest) < rank
    for i, axis in enumerate(op.dims):
        rest[axis : axis + (not reduced)] = [structured.extract(build, op.indices, [*batch, i])]
    return rest


@patterns(tensor.Gather)
def _gather(op: tensor.Gather, build: Builder) -> Value:
    def element(inner: Builder, position: list[Scalar]) -> Scalar:
        return structured.extract(inner, op.source, _whole_position(op, inner, position, op.source.type.rank))

    return structured.generate(build, op.result.type, element)


@patterns(tensor.Scatter)
def _scatter(op: tensor.Scatter, build: Builder) -> list[Value]:
    def store(inner: Builder, position: list[Scalar], dest: Value) -> Value:
        element = structured.extract(inner, op.source, position)
        return structured.insert(inner, element, dest, _whole_position(op, inner, position, dest.type.rank))

    return structured.for_each(build, op.source.type.sizes, [op.dest], store)


# scf


@patterns(scf.ExecuteRegion)
def _execute_region(op: scf.ExecuteRegion, build: Builder) -> list[Value]:
    return splice(build, op.body)


@patterns(scf.IndexSwitch)
def _switch(op: scf.IndexSwitch, build: Builder) -> Sequence[Value]:
    """A balanced tree of ifs over the branches, so that many cases do not nest deeply."""
    regions, chosen = op.regions, Scalar.constant(build, 0, index)
    for position, case in enumerate(op.cases, 1):
        chosen = (Scalar(build, op.selector) == case).select(position, chosen)

    def choose(inner: Builder, start: int, end: int) -> Sequence[Value]:
        if end - start == 1:
            return inner.inline(regions[start], ())
        middle = (start + end) // 2
        then = inner.region((), lambda nested: choose(nested, start, middle), scf.Yield)
        otherwise = inner.region((), lambda nested: choose(nested, middle, end), scf.Yield)
        return inner.op(scf.If, (Scalar(inner, chosen.value) < middle).value, then=then, otherwise=otherwise).results

    return choose(build, 0, len(regions))


@patterns(scf.For)
def _count_with_an_index(op: scf.For, build: Builder) -> Sequence[Value] | None:
    """A narrow counter would wrap around on its way past the upper bound."""
    counter, step = op.lower.type, known(op.step)
    if step is not None and (step == 0 if op.unsigned and counter.bits < 64 else step <= 0):
        raise op.error(f"needs a positive step, not {step}")
    if counter is index and not op.unsigned:
        return None
    # Flipping the top bit maps the unsigned order to the signed one.
    flip = 1 << 63 if op.unsigned and counter.bits == 64 else 0
    lower, upper, stride = (cast(Scalar(build, x), index, op.unsigned) for x in op.operands[:3])

    if flip:
        lower, upper = lower ^ flip, upper ^ flip

    def body(inner: Builder, i: Value, *state: Value) -> list[Value]:
        position = Scalar(inner, i) ^ flip if flip else Scalar(inner, i)
        return inner.inline(op.body, [position.convert(counter).value, *state])

    region = build.region([index, *op.result_types], body, scf.Yield)
    return build.op(scf.For, lower.value, upper.value, stride.value, op.inits, body=region).results


@patterns(scf.Forall)
def forall_as_loops(op: scf.Forall, build: Builder) -> list[Value]:
    def nest(inner: Builder, point: list[Value], ranges: list[tuple[Mixed, ...]], outputs: Sequence[Value]) -> Any:
        if not ranges:
            return _forall_step(op, inner, point, outputs)
        lower, upper, step = ranges[0]
        return structured.for_loop(
            inner, lower, upper, outputs, lambda b, i, *state: nest(b, [*point, i.value], ranges[1:], state), step
        )

    return nest(build, [], list(zip(*op.bounds)), op.outputs)


def _forall_step(op: scf.Forall, build: Builder, point: list[Value], outputs: Sequence[Value]) -> list[Value]:
    mapping = dict(zip(op.body.arguments, [*point, *outputs]))
    for inner in [*op.body.block][:-1]:
        build.insert(inner.clone(mapping))
    for store in op.stores:
        operands = [mapping.get(value, value) for value in store.operands]
        insert = tensor.InsertSlice(operands, [operands[1].type], dict(store.attrs), loc=store.loc)
        mapping[store.dest] = build.insert(insert).result
    return [mapping[shared] for shared in op.shared]


# linalg


@patterns(linalg.Softmax)
def _softmax(op: linalg.Softmax, build: Builder) -> Value:
    type, axes = op.source.type, [op.dimension]
    wide = type.with_element(f32) if type.bits < 32 else type
    dims = structured.loops(type.rank)
    kept = [dim for axis, dim in enumerate(dims) if axis != op.dimension]

    def by_rows(whole: Value, rows: Value, result: Type, body: structured.Body) -> Value:
        return structured.generic(build, type.sizes, [(whole, dims), (rows, kept)], [(result, dims)], body)[0]

    x = structured.convert(build, op.source, wide.element)
    (largest,) = structured.reduce(build, [x], axes, [-math.inf], lambda x, most: most.maximum(x))
    powers = by_rows(x, largest, wide, lambda x, most: (x - most).exp())
    (total,) = structured.reduce(build, [powers], axes, [0], lambda x, total: total + x)
    return by_rows(powers, total, type, lambda x, total: (x / total).convert(type))


def _checked_arrangement(op: linalg.Pack | linalg.Unpack, plain: Value, packed: Value) -> tuple[list[int], ...]:
    op.check_layout(plain.type.sizes, packed.type.sizes, packed.type.sizes[plain.type.rank :])
    return op.arrangement(packed.type.sizes)


@patterns(linalg.Pack)
def _pack(op: linalg.Pack, build: Builder) -> Value:
    whole, split, order = _checked_arrangement(op, op.source, op.dest)
    high = [total - size for total, size in zip(whole, op.source.type.sizes)]
    padded = structured.pad(build, op.source, op.padding or 0, [0] * len(high), high)
    return structured.transpose(build, structured.reshape(build, padded, split), order)


@patterns(linalg.Unpack)
def _unpack(op: linalg.Unpack, build: Builder) -> Value:
    whole, _, order = _checked_arrangement(op, op.dest, op.source)
    joined = structured.reshape(build, structured.transpose(build, op.source, np.argsort(order).tolist()), whole)
    return structured.extract_slice(build, joined, [0] * len(whole), op.dest.type.sizes)
