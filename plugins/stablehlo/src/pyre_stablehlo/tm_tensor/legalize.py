"""The pass `tm_tensor-to-stablehlo`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pyre.ir import Builder, Elementwise, Module, Op, Patterns, Region, Value
from pyre.ir.sizes import largest, smallest
from pyre.passes import rewrite
from pyre_stablehlo import tensors
from pyre_stablehlo.ops.indexing import ScatterDimensions
from pyre_stablehlo.tensors import Tensor, region, values, wrap
from pyre_stablehlo.tensors.control import stacking_loop
from pyre_stablehlo.tm_tensor.ops import Attention, Scan, Scatter, Sort, TopK
from pyre_std import structured
from pyre_std.lowering import named_sizes
from pyre_std.scalar import Scalar

# The bodies that have kernels of their own: for a scan, and as an op.
_COMBINERS = {
    f"arith.{name}": known
    for names, known in {
        "addf addi": ("sum", "stablehlo.add"),
        "mulf muli": ("prod", "stablehlo.multiply"),
        "maximumf maxsi": ("max", "stablehlo.maximum"),
        "minimumf minsi": ("min", "stablehlo.minimum"),
    }.items()
    for name in names.split()
}

patterns = Patterns()


def to_stablehlo(module: Module) -> None:
    with named_sizes(module):
        rewrite(module, patterns)


def _combiner(body: Region) -> tuple[str, str] | None:
    op = body.yielded[0].owner
    is_plain = isinstance(op, Op) and set(op.operands) == set(body.arguments) and not op.results[0].type.is_bool
    return _COMBINERS.get(op.name) if isinstance(op, Op) and is_plain else None


def _applied(body: Region, *operands: Tensor) -> Tensor:
    """What a body on scalars gives at each position of tensors of one shape."""
    build, result = operands[0].build, body.yielded[0]
    if result in body.arguments:
        return operands[body.arguments.index(result)]
    if known := _combiner(body):
        return tensors.elementwise(known[1], *operands)
    type = result.type.with_shape(operands[0].shape)
    *ops, _ = body.block
    is_plain = all(Elementwise in op.traits and all(x.block is body.block for x in op.operands) for op in ops)
    if is_plain and not type.rank:  # as ops on tensors, which lowerings can look into
        copies: dict[Any, Any] = dict(zip(body.arguments, values(operands)))
        for op in ops:
            for value in build.insert(op.clone(copies)).results:
                value.type = value.type.with_shape(())
        return Tensor(build, copies[result])
    if not type.rank:
        elements = [structured.extract(build, x.value).value for x in operands]
        return Tensor(build, build("tensor.from_elements", build.inline(body, elements), type=type))

    def each(*elements: Scalar) -> Sequence[Value]:
        return elements[0].build.inline(body, [x.value for x in elements])

    return Tensor(build, structured.elementwise(build, values(operands), type, each))


def _first(x: Tensor, count: int, axis: int) -> Tensor:
    return tensors.split(x, [count], axis)[0]


@patterns(Scan)
def scan(op: Scan, build: Builder) -> list[Value]:
    (x, _, start), axis = wrap(build, op.operands), op.dimension
    length, start = x.shape[axis], start.unsqueeze(axis)
    terms = x if op.inclusive else _first(tensors.concatenate([start, x], axis), length, axis)
    if known := _combiner(op.body):
        totals = tensors.cumulative(terms, known[0], axis)
    else:

        def step(state: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
            return [_applied(op.body, *state, *slices)] * 2

        head, rest = tensors.split(terms, [smallest(length, 1), largest(length - 1, 0)], axis)
        first = _first(tensors.concatenate([head, start], axis), 1, axis).squeeze(axis)
        later = stacking_loop(build, rest.shape[axis], step, [first], [rest], [first.type], axis, False)[1]
        totals = tensors.concatenate([head, later], axis).reshape(x.shape)
    last = tensors.split(tensors.concatenate([start, totals], axis), [length, 1], axis)[1]
    return values([totals, last.squeeze(axis)])


@patterns(Scatter)
def scatter(op: Scatter, build: Builder) -> Value:
    updates, indices, whole = wrap(build, op.operands)
    inserted = tuple(range(whole.ndim + 1 - updates.ndim))
    numbers = ScatterDimensions(tuple(range(1, updates.ndim)), inserted, (), (), op.axes, 1)
    body = region(build, [whole.type.with_shape(())] * 2, lambda old, new: [_applied(op.body, new, old)])
    return whole.emit("stablehlo.scatter", [whole], indices, [updates], numbers=numbers, body=body).value


def _sorted(body: Region, operands: Sequence[Tensor], axis: int) -> list[Tensor]:
    """The body may be like `<` or like `<=`, so one element overtakes another only if the reverse is out of order."""

    def overtakes(*pairs: Tensor) -> list[Tensor]:
        taken = range(len(body.arguments))
        return [_applied(body, *(pairs[i] for i in taken)) & ~_applied(body, *(pairs[i ^ 1] for i in taken))]

    comparator = region(operands[0].build, [x.type.with_shape(()) for x in operands for _ in range(2)], overtakes)
    return operands[0].emit_all("stablehlo.sort", operands, dimension=axis, is_stable=True, comparator=comparator)


@patterns(Sort)
def sort(op: Sort, build: Builder) -> list[Value]:
    return values(_sorted(op.body, wrap(build, op.outputs), op.dimension))


@patterns(TopK)
def top_k(op: TopK, build: Builder) -> list[Value]:
    (x, *given, best, places), axis = wrap(build, op.operands), op.dimension
    counts = tensors.broadcast_to(tensors.arange(x.shape[axis], like=x, dtype=places.element), x.shape, [axis])
    joined = [tensors.concatenate(pair, axis) for pair in ([x, best], [given[0] if given else counts, places])]
    return values(_first(each, best.shape[axis], axis) for each in _sorted(op.body, joined, axis))


@patterns(Attention)
def attention(op: Attention, build: Builder) -> Value:
    query, keys, items, *masks = (x.widened() for x in wrap(build, op.inputs))
    scale = tensors.constant(build, query.shape[-1], query.element).rsqrt() if op.scale is None else op.scale
    scores = query @ keys.transposed * scale
    for mask in masks:
        scores = tensors.where(mask, scores, -math.inf) if mask.type.is_bool else scores + mask.astype(scores.element)
    return (tensors.softmax(scores, -1, masked=bool(masks)) @ items).astype(op.results[0].type.element).value
