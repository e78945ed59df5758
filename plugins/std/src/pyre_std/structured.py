"""Builders of loop nests, reshapes and loops: what every lowering to linalg is written with.

Each takes a `Builder` first, and sizes that are numbers or symbolic. A body is a Python function on `Scalar`s, which
returns one or a sequence of them; where the type is clear, a plain number will do. Tensors are always `Value`s.

    m, n, k = loops(3)
    zeros = fill(build, 0, tensor((8, 4), f32))
    (product,) = generic(build, (8, 4, 16), [(a, (m, k)), (b, (k, n))], [(zeros, (m, n))], lambda x, y, c: c + x * y)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import Affine, AffineMap, Block, Builder, Constant, Region, TensorType, Type, Value, i1, index, op_class
from pyre.ir.sizes import agree, at_most, is_symbolic, largest, natural, smallest
from pyre_std.dialects import arith, linalg, scf, tensor
from pyre_std.dialects.linalg.bounds import dims_of
from pyre_std.dialects.mixed import Mixed, index_value
from pyre_std.dialects.scf.ops import INDEPENDENT
from pyre_std.dialects.size import SizeValue, known_sizes
from pyre_std.scalar import Scalar

__all__ = [
    "Position",
    "broadcast",
    "concat",
    "constant",
    "convert",
    "elementwise",
    "empty",
    "extract",
    "extract_slice",
    "fill",
    "flip",
    "for_each",
    "for_loop",
    "generate",
    "generic",
    "if_else",
    "insert",
    "insert_slice",
    "loops",
    "pad",
    "reduce",
    "require",
    "reshape",
    "transpose",
    "variable",
    "view",
    "while_loop",
]

Position = Sequence[Affine | int]  # one expression in the loops for each dimension of a tensor
Item = Scalar | Value | complex  # a scalar; a number gets its type from where it goes
Index = Scalar | Value | int  # an integer of any type
Body = Callable[..., Any]


def loops(count: int) -> tuple[Affine, ...]:
    """The expressions d0, d1 and so on."""
    return tuple(map(Affine.dim, range(count)))


def _value(build: Builder, item: Item, type: Type) -> Value:
    if isinstance(item, Scalar | Value):
        return item.value if isinstance(item, Scalar) else item
    return Scalar.constant(build, item, type).value


def _index(build: Builder, item: Index) -> Mixed:
    if isinstance(item, Scalar | Value):
        return Scalar(build, _value(build, item, index)).convert(index).value
    return item if is_symbolic(item) else int(item)


def _indices(build: Builder, items: Sequence[Index]) -> list[Value]:
    return [index_value(build, _index(build, item)) for item in items]


def _listed(returned: Any) -> list[Any]:
    return [] if returned is None else list(returned) if isinstance(returned, list | tuple) else [returned]


def _values(build: Builder, returned: Any, types: Sequence[Type]) -> list[Value]:
    return [_value(build, item, type) for item, type in zip(_listed(returned), types, strict=True)]


def _wrapped(build: Builder, values: Sequence[Value]) -> list[Any]:
    return [value if isinstance(value.type, TensorType) else Scalar(build, value) for value in values]


# Whole tensors


def constant(build: Builder, array: Any, type: Type) -> Value:
    """A constant of this type. If that is only an element type, the array gives the shape."""
    shaped = type if isinstance(type, TensorType) else type.with_shape(np.shape(array))
    if shaped.symbolic:
        return fill(build, array, shaped)
    if (numbers := np.asarray(array)).dtype == object and is_symbolic(*numbers.flat):
        return build(SizeValue, values=np.broadcast_to(numbers, shaped.sizes).flat, type=shaped)
    return build(arith.Constant, value=Constant(array, shaped))


def empty(build: Builder, type: Type) -> Value:
    return build(tensor.Empty, type=type.with_shape(type.sizes))


def fill(build: Builder, value: Item, type: Type) -> Value:
    """A tensor that holds one scalar everywhere. The scalar may be a tensor of rank 0."""
    return build(linalg.Fill, [_scalar(build, value, type.element)], [empty(build, type)])


def variable(build: Builder, name: str, initial: Constant) -> None:
    """State that lasts from call to call. `build` must add to the body of a module."""
    attrs = {"sym_name": name, "sym_visibility": "private", "is_mutable": True, "value": initial, "type": initial.type}
    build.insert(op_class("ml_program.global")(attrs=attrs, loc=build.loc))


def _scalar(build: Builder, item: Item, type: Type) -> Value:
    value = _value(build, item, type)
    if not isinstance(value.type, TensorType):
        return value
    if (number := known_sizes(value)) is None:
        return build(tensor.Extract, value)
    if value.producer(SizeValue):
        return Scalar.constant(build, number.item(), value.type.element).value
    return arith.constant(build, number, value.type.element)


# Loop nests


def generic(
    build: Builder,
    extents: Sequence[int],
    inputs: Sequence[tuple[Value, Position]],
    outputs: Sequence[tuple[Value | Type, Position]],
    body: Body,
    *,
    indexed: bool = False,
) -> list[Value]:
    """A loop nest. Each operand comes with the position at which it is read; an output may be just a type.

    `body` gets an element of each input, then of each output that is a value. With `indexed` it first gets a list
    of the loops' positions. Loops that no output mentions are reductions. An input may be larger than what is read.
    """
    operands = [trimmed(build, value, position, extents) for value, position in inputs]
    operands += [empty(build, init) if isinstance(init, Type) else init for init, _ in outputs]
    maps = [AffineMap.of(len(extents), position) for _, position in (*inputs, *outputs)]
    told = {result.variable.position for map in maps for result in map.results if result.variable}
    passed = [
        *range(len(inputs)),
        *(i - len(outputs) for i, (init, _) in enumerate(outputs) if isinstance(init, Value)),
    ]
    if untold := [dim for dim in range(len(extents)) if dim not in told]:
        operands.insert(len(inputs), empty(build, i1.with_shape(extents[dim] for dim in untold)))
        maps.insert(len(inputs), AffineMap.select(len(extents), untold))

    block = Block(value.type.element for value in operands)
    inner, first = Builder(block, None, build.loc), len(operands) - len(outputs)
    region = Region(block)
    positions = [inner.op(linalg.Index, dim=dim) for dim in range(len(extents) * indexed)]
    arguments: list[Any] = [Scalar(inner, block.arguments[i]) for i in passed]
    if indexed:
        arguments.insert(0, [Scalar(inner, op.result) for op in positions])
    inner.op(linalg.Yield, _values(inner, body(*arguments), [init.type.element for init in operands[first:]]))
    for unused in [op for op in positions if op.dead]:
        unused.erase()

    parallel = dims_of(result for map in maps[first:] for result in map.results)
    iterators = ["parallel" if dim in parallel else "reduction" for dim in range(len(extents))]
    op = build.op(linalg.Generic, operands[:first], operands[first:], maps=maps, iterators=iterators, body=region)
    return list(op.results)


def trimmed(build: Builder, value: Value, position: Position, extents: Sequence[int]) -> Value:
    """`value`, cut so that each dimension that a bare loop reads has that loop's extent, as a nest requires."""
    loop_of = [Affine.of(expression).variable for expression in position]
    sizes = tuple(extents[loop.position] if loop else size for loop, size in zip(loop_of, value.type.sizes))
    if sizes == value.type.sizes:
        return value
    if 0 in extents:
        return empty(build, value.type.with_shape(sizes))
    return extract_slice(build, value, [0] * len(sizes), sizes)


def elementwise(build: Builder, inputs: Sequence[Value], type: Type, body: Body, *, indexed: bool = False) -> Value:
    """A tensor of `type`, with `body` applied to the elements of `inputs`, which broadcast as in numpy."""
    shape, dims = type.sizes, loops(type.rank)
    reads = [
        (value, _broadcast_position(value, shape, range(type.rank - value.type.rank, type.rank))) for value in inputs
    ]
    return generic(build, shape, reads, [(type, dims)], body, indexed=indexed)[0]


def convert(build: Builder, source: Value, element: Type) -> Value:
    """The same numbers as other elements."""
    type = source.type.with_element(element)
    return source if type is source.type else elementwise(build, [source], type, lambda x: x.convert(element))


def _broadcast_position(value: Value, shape: Sequence[int], axes: Sequence[int]) -> Position:
    """A symbolic size that is not known to be the result's may turn out to be 1."""
    pairs = [(size, shape[axis]) for size, axis in zip(value.type.sizes, axes)]
    if any(size not in (1, full) and not is_symbolic(size, full) for size, full in pairs):
        raise Error(f"cannot broadcast {value.type} to the shape {list(shape)}")
    return [Affine.dim(axis) * (1 if size == full else natural(size - 2)) for (size, full), axis in zip(pairs, axes)]


def generate(build: Builder, type: Type, body: Callable[[Builder, list[Scalar]], Any]) -> Value:
    """A tensor of `type`. `body` gets a builder and a position, as a list of indices, and returns that element."""
    block = Block([type.element])
    region, inner = Region(block), Builder(block, None, build.loc)
    position = [Scalar(inner, inner(linalg.Index, dim=dim)) for dim in range(type.rank)]
    inner.op(linalg.Yield, _value(inner, body(inner, position), type.element))
    maps, iterators = [AffineMap.identity(type.rank)], ["parallel"] * type.rank
    return build(linalg.Generic, [], [empty(build, type)], maps=maps, iterators=iterators, body=region)


def view(build: Builder, source: Value, shape: Sequence[int], position: Position) -> Value:
    """The tensor of `shape` whose element at (d0, d1, ...) is that of `source` at `position`."""
    dims = loops(len(shape))
    if tuple(position) == dims and tuple(shape) == source.type.shape:
        return source
    return generic(build, shape, [(source, position)], [(source.type.with_shape(shape), dims)], lambda x: x)[0]


def transpose(build: Builder, source: Value, permutation: Sequence[int]) -> Value:
    """As `np.transpose`."""
    position = [Affine.dim(list(permutation).index(axis)) for axis in range(len(permutation))]
    return view(build, source, [source.type.sizes[axis] for axis in permutation], position)


def flip(build: Builder, source: Value, axes: Sequence[int]) -> Value:
    """As `np.flip`."""
    shape = source.type.sizes
    return view(build, source, shape, [shape[i] - 1 - d if i in axes else d for i, d in enumerate(loops(len(shape)))])


def broadcast(build: Builder, source: Value, shape: Sequence[int], axes: Sequence[int] | None = None) -> Value:
    """`source` repeated to `shape`. Its dimensions become `axes`, or else the last ones; those of size 1 stretch."""
    axes = range(len(shape) - source.type.rank, len(shape)) if axes is None else axes
    return view(build, source, shape, _broadcast_position(source, shape, axes))


def reduce(
    build: Builder,
    inputs: Sequence[Value],
    axes: Sequence[int],
    inits: Sequence[Item],
    body: Body,
    *,
    indexed: bool = False,
) -> list[Value]:
    """Reduce tensors of one shape along `axes`. `body` gets their elements and then the accumulators.

    An init is a scalar or a tensor of rank 0. A plain number has the type of the input in its place.
    """
    shape, dims = inputs[0].type.sizes, loops(inputs[0].type.rank)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    starts = [_scalar(build, init, inputs[min(i, len(inputs) - 1)].type.element) for i, init in enumerate(inits)]
    outputs = [
        (fill(build, start, start.type.with_shape(shape[axis] for axis in kept)), [dims[axis] for axis in kept])
        for start in starts
    ]
    return generic(build, shape, [(value, dims) for value in inputs], outputs, body, indexed=indexed)


# Moving elements


def reshape(build: Builder, source: Value, shape: Sequence[int]) -> Value:
    """The same elements, in row-major order, with another shape."""
    before, after = source.type.sizes, tuple(shape)
    type = source.type.with_shape(after)
    if before == after:
        return source
    if not agree(math.prod(before), math.prod(after)):
        raise Error(f"cannot give {source.type} the shape {list(after)}")
    if 0 in after:
        return empty(build, type)
    if (groups := _runs(before, after)) is not None:
        return build(tensor.CollapseShape, source, groups=groups)
    if (groups := _runs(after, before)) is not None:
        return build(tensor.ExpandShape, source, groups=groups, static_sizes=after, type=type)
    if not (type.static and source.type.static):
        flat = build(tensor.CollapseShape, source, groups=[range(len(before))]) if len(before) > 1 else source
        return build(tensor.ExpandShape, flat, groups=[range(len(after))], static_sizes=after, type=type)
    return build(tensor.Reshape, source, constant(build, after, index), type=type)


def _runs(long: Sequence[int], short: Sequence[int]) -> list[list[int]] | None:
    """Runs of the dimensions of `long` whose products are `short`, if there are such. Both have one total."""
    groups: list[list[int]] = []
    axis = 0
    for size in short:
        start = axis
        while axis < len(long) and (axis == start or math.prod(long[start:axis]) != size):
            axis += 1
        if axis == start or math.prod(long[start:axis]) != size:
            return None
        groups.append(list(range(start, axis)))
    if groups and math.prod(long[axis:]) != 1:
        return None
    if groups:
        groups[-1] += range(axis, len(long))
    return groups


def pad(
    build: Builder, source: Value, value: Item, low: Sequence[int], high: Sequence[int], interior: Sequence[int] = ()
) -> Value:
    """Put a scalar around the elements of `source`, and `interior` times between them. A negative edge crops."""
    sizes, steps = source.type.sizes, [gap + 1 for gap in interior or [0] * source.type.rank]
    shape = [a + size + largest(size - 1, 0) * (step - 1) + b for a, size, step, b in zip(low, sizes, steps, high)]
    type = source.type.with_shape(shape)
    if set(steps) <= {1} and is_symbolic(*map(natural, (*low, *high))):  # only the run tells whether it crops
        return _padded(build, source, value, low, high)
    starts = [smallest(largest(-(a // step), 0), size) for a, size, step in zip(low, sizes, steps)]
    stops = [smallest((total - 1 - a) // step + 1, size) for a, size, step, total in zip(low, sizes, steps, shape)]
    kept = [largest(stop - start, 0) for start, stop in zip(starts, stops)]
    if not all(kept):
        return fill(build, value, type)
    source = extract_slice(build, source, starts, kept)
    low = [a + start * step for a, start, step in zip(low, starts, steps)]
    if any(step != 1 and not at_most(count, 1) for step, count in zip(steps, kept)):
        low = [smallest(largest(a, 0), total) for a, total in zip(low, shape)]  # inside, even if nothing is kept
        return insert_slice(build, source, fill(build, value, type), low, steps)
    if source.type is type:
        return source
    return _padded(build, source, value, low, [total - a - count for total, a, count in zip(shape, low, kept)])


def _padded(build: Builder, source: Value, value: Item, low: Sequence[int], high: Sequence[int]) -> Value:
    scalar = _scalar(build, value, source.type.element)
    body = build.region([index] * source.type.rank, lambda *_: scalar, tensor.Yield)
    return build(tensor.Pad, source, static_low=low, static_high=high, body=body)


def concat(build: Builder, inputs: Sequence[Value], axis: int) -> Value:
    inputs = [value for value in inputs if value.type.sizes[axis]] or inputs[:1]
    return inputs[0] if len(inputs) == 1 else build(tensor.Concat, inputs, dim=axis)


def extract_slice(
    build: Builder, source: Value, offsets: Sequence[Index], sizes: Sequence[int], strides: Sequence[int] = ()
) -> Value:
    """A box of `source`. Offsets that the program computes clamp so that the box lies inside."""
    if tuple(sizes) == source.type.shape and all(stride == 1 for stride in strides):
        return source
    if 0 in sizes:
        return empty(build, source.type.with_shape(sizes))
    box = [_index(build, offset) for offset in offsets], sizes, strides or [1] * len(sizes)
    return tensor.ExtractSlice.create(build, [source], box).result


def insert_slice(
    build: Builder, source: Value, dest: Value, offsets: Sequence[Index], strides: Sequence[int] = ()
) -> Value:
    """`dest` with `source`, of the same rank, written at `offsets`. They clamp as in `extract_slice`."""
    if source.type.count == 0:
        return dest
    if source.type is dest.type and all(stride == 1 for stride in strides):
        return source
    box = [_index(build, offset) for offset in offsets], source.type.sizes, strides or [1] * source.type.rank
    return tensor.InsertSlice.create(build, [source, dest], box).result


def extract(build: Builder, source: Value, indices: Sequence[Index] = ()) -> Scalar:
    """One element. Inside a body, pass the `build` of one of its Scalars."""
    return Scalar(build, build(tensor.Extract, source, _indices(build, indices)))


def insert(build: Builder, element: Item, dest: Value, indices: Sequence[Index] = ()) -> Value:
    return build(tensor.Insert, _value(build, element, dest.type.element), dest, _indices(build, indices))


# Control flow. Bodies get a builder first. Scalars are passed and returned as Scalars, and tensors as Values.


def for_loop(
    build: Builder,
    lower: Index,
    upper: Index,
    inits: Sequence[Scalar | Value],
    body: Body,
    step: Index = 1,
    *,
    independent: bool = False,
) -> list[Any]:
    """`for i in range(lower, upper, step): state = body(build, i, *state)`, where `i` is an index.

    `independent` promises that a turn only inserts into the state, and never other values where another turn does.
    """
    start = [_value(build, init, index) for init in inits]
    types = [value.type for value in start]
    region = build.region(
        [index, *types], lambda inner, *taken: _values(inner, body(inner, *_wrapped(inner, taken)), types), scf.Yield
    )
    loop = build.op(scf.For, *_indices(build, (lower, upper, step)), start, body=region)
    if independent:
        loop.attrs[INDEPENDENT] = True
    return _wrapped(build, loop.results)


def for_each(
    build: Builder, shape: Sequence[int], inits: Sequence[Scalar | Value], body: Body, *, independent: bool = False
) -> list[Any]:
    """`for position in np.ndindex(shape): state = body(build, position, *state)`, where `position` is a list."""

    def nest(inner: Builder, position: list[Value], state: Sequence[Any]) -> Any:
        if len(position) == len(shape):
            return _listed(body(inner, _wrapped(inner, position), *state))
        return for_loop(
            inner,
            0,
            shape[len(position)],
            state,
            lambda b, i, *state: nest(b, [*position, i.value], state),
            independent=independent,
        )

    return nest(build, [], _wrapped(build, [_value(build, init, index) for init in inits]))


def while_loop(build: Builder, inits: Sequence[Scalar | Value], condition: Body, body: Body) -> list[Any]:
    """`while condition(build, *state): state = body(build, *state)`"""
    start = [_value(build, init, index) for init in inits]
    types = [value.type for value in start]

    def test(inner: Builder, *state: Value) -> list[Value]:
        return [_scalar(inner, condition(inner, *_wrapped(inner, state)), i1), *state]

    def step(inner: Builder, *state: Value) -> list[Value]:
        return _values(inner, body(inner, *_wrapped(inner, state)), types)

    before, after = build.region(types, test, scf.Condition), build.region(types, step, scf.Yield)
    return _wrapped(build, build.op(scf.While, start, before=before, after=after).results)


def if_else(build: Builder, condition: Scalar | Value, then: Body, otherwise: Body) -> list[Any]:
    """`then(build) if condition else otherwise(build)`. Only `otherwise` may return plain numbers."""
    first = build.region((), lambda inner: [_value(inner, item, index) for item in _listed(then(inner))], scf.Yield)
    types = [value.type for value in first.yielded]
    second = build.region((), lambda inner: _values(inner, otherwise(inner), types), scf.Yield)
    op = build.op(scf.If, _scalar(build, condition, i1), then=first, otherwise=second, types=types)
    return _wrapped(build, op.results)


def require(condition: Scalar, message: str) -> None:
    """Make the call fail with this message unless the condition holds."""
    condition.build.op("cf.assert", condition.value, message=message)
