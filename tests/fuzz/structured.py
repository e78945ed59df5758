"""Steps of random programs that StableHLO has no way to say: linalg with any maps, scf, and slices of any stride."""

import math

import numpy as np

from fuzz.builder import I32, declared, names, types
from fuzz.recipes import DEEPEST, block, carried_tensors, recipe, wild_indices

_COMBINERS = ["addi", "addi", "maxsi", "minui", "xori", "andi", "muli"]


def _index(p, most):
    """A value of the type index that the compiler cannot know."""
    held = wild_indices(p, (), most, I32)
    return p.scalar(f"arith.index_cast {p.scalar(f'tensor.extract {held.name}[] : {held.type}', held)} : i32 to index")


def _number(p, value, type="index"):
    return p.scalar(f"arith.constant {value} : {type}")


def _expression(p, extents):
    """An affine expression that is never negative, and its greatest value."""
    dims = p.shuffled(range(len(extents)))[: p.one_of(1, 1, 1, 2)]
    factors = [p.one_of(1, 1, 1, 1, 2, 3, -1, extents[dims[-1]]) for _ in dims]
    spans = [factor * (extents[dim] - 1) for dim, factor in zip(dims, factors)]
    start = p.one_of(0, 0, 1) - sum(min(span, 0) for span in spans)
    text = " + ".join([*(f"d{dim} * {factor}" for dim, factor in zip(dims, factors)), str(start)])
    most = start + sum(max(span, 0) for span in spans)
    while p.chance(0.25):
        kind, divisor = p.one_of("floordiv", "ceildiv", "mod"), p.one_of(2, 3, 4, 8, 16)
        shift = p.int(0, 2) * divisor  # so that negative numbers are divided too
        text = f"({text} - {shift}) {kind} {divisor} + {0 if kind == 'mod' else shift // divisor}"
        most = {"floordiv": most // divisor, "ceildiv": -(-most // divisor), "mod": divisor - 1}[kind]
    return text, most


def _value(p, known, loops, table, depth=0):
    """An i32 that is computed from those `known`, in the body of a generic whose indices are `loops`."""

    def nested(*extra):
        with p.nested() as lines:
            p.write(f"scf.yield {_value(p, [*known, *extra], loops, table, depth + 1)} : i32")
        return "{\n" + "\n".join(lines) + "\n}"

    def position():
        loop = p.one_of(*loops)
        loaded = p.scalar(f"arith.index_cast {p.one_of(*known)} : i32 to index")
        return p.one_of(
            loop, loaded, p.scalar(f"arith.addi {loop}, {p.one_of(loaded, _number(p, p.int(-2, 2)))} : index")
        )

    a, b, way = known[-1], p.one_of(*known), p.int(0, 11 - 3 * min(depth, 2))
    if way == 0:
        found = p.scalar(f"arith.index_cast {position()} : index to i32")
    elif way == 1:
        found = p.scalar(
            f"tensor.extract {table.name}[{', '.join(position() for _ in table.shape)}] : {table.type}", table
        )
    elif way == 8:
        condition = p.scalar(f"arith.cmpi slt, {a}, {b} : i32")
        found = p.scalar(f"scf.if {condition} -> i32 {nested()} else {nested()}")
    elif way == 9:
        few = p.scalar(f"arith.andi {b}, {_number(p, 3, 'i32')} : i32")
        start, stop, step = _number(p, 0, "i32"), p.one_of(few, _number(p, 3, "i32")), _number(p, p.int(1, 2), "i32")
        i, total = (p.fresh((), I32).name for _ in range(2))
        head = f"scf.for {i} = {start} to {stop} step {step} iter_args({total} = {a}) -> i32 : i32"
        found = p.scalar(f"{head} {nested(i, total)}")
    else:
        found = b
    return p.scalar(f"arith.{p.one_of('addi', 'subi', 'muli', 'xori')} {found}, {a} : i32")


@recipe(7)
def generic(p):
    extents = [max(n, 1) for n in p.extents(p.int(1, 4), min(p.room, 5000))]
    parallel = [dim for dim in range(len(extents)) if p.chance(0.7)]
    maps, inputs = [], []
    for _ in range(p.int(1, 3)):
        indices = [_expression(p, extents) for _ in range(p.int(0, 3))]
        while math.prod(most + 1 for _, most in indices) > 4 * p.room:
            indices.pop()
        maps.append([text for text, _ in indices])
        inputs.append(p.like([most + 1 for _, most in indices], I32))
    maps.append([f"d{dim}" for dim in range(len(extents))])  # it gives the loops their extents
    inputs.append(p.like(extents, I32))
    orders = [p.one_of(parallel, p.shuffled(parallel)) for _ in range(p.one_of(1, 1, 2))]
    maps += [[f"d{dim}" for dim in order] for order in orders]
    outputs = [p.like([extents[dim] for dim in order], I32) for order in orders]
    table = p.like([max(n, 1) for n in p.extents(p.int(1, 2), 60)], I32)

    given, totals = ([p.fresh((), I32).name for _ in group] for group in (inputs, outputs))
    with p.nested() as lines:
        known, yielded = given[: -1 if p.chance(0.7) else None], []
        loops = [p.scalar(f"linalg.index {dim} : index") for dim in range(len(extents))]
        for total in totals:
            for _ in range(p.int(1, 3)):
                known.append(_value(p, known, loops, table))
            step = p.one_of(*_COMBINERS, "subi")
            yielded.append(p.scalar(f"arith.{step} {known[-1]}, {total} : i32") if p.chance(0.8) else known[-1])
        p.write(f"linalg.yield {', '.join(yielded)} : {', '.join(['i32'] * len(yielded))}")

    dims = ", ".join(f"d{dim}" for dim in range(len(extents)))
    listed = ", ".join(f"affine_map<({dims}) -> ({', '.join(indices)})>" for indices in maps)
    kinds = ", ".join('"parallel"' if dim in parallel else '"reduction"' for dim in range(len(extents)))
    results = [p.fresh(output.shape, I32) for output in outputs]
    head = f"{names(results)} = linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"
    operands = f"ins({names(inputs)} : {types(inputs)}) outs({names(outputs)} : {types(outputs)})"
    arguments = f"^bb0({', '.join(f'{name}: i32' for name in given + totals)}):"
    p.write("\n".join([f"{head} {operands} {{", arguments, *lines, f"}} -> ({types(results)})"]), *inputs, *outputs)
    return results


def _slicing(p, x):
    """The text of a slice's offsets, sizes and strides, and its shape."""
    strides = [p.one_of(1, 1, 2, 3, -1, -2) for _ in x.shape]
    sizes = [p.int(1, (n - 1) // abs(stride) + 1) for n, stride in zip(x.shape, strides)]
    offsets = [
        _index(p, n) if p.chance(0.4) else str(max(-span, 0) + p.int(0, n - 1 - abs(span)))
        for n, span in zip(x.shape, np.multiply(np.subtract(sizes, 1), strides))
    ]
    return f"[{', '.join(offsets)}] {sizes} {strides}", sizes if p.chance(0.5) else [n for n in sizes if n > 1]


def _filled(p):
    return p.recent(lambda x: x.rank and x.count) or p.leaf([9, 20], p.element())


@recipe(1.5)
def strided_slice(p):
    x = _filled(p)
    slicing, shape = _slicing(p, x)
    part = p.fresh(shape, x.dtype, x.bound)
    p.write(f"{part.name} = tensor.extract_slice {x.name}{slicing} : {x.type} to {part.type}", x)
    return part


@recipe(1.5)
def strided_update(p):
    x = _filled(p)
    slicing, shape = _slicing(p, x)
    part, result = p.like(shape, x.dtype), p.fresh(x.shape, x.dtype)
    p.write(
        f"{result.name} = tensor.insert_slice {part.name} into {x.name}{slicing} : {part.type} into {x.type}", x, part
    )
    return result


@recipe(1)
def swap_elements(p):
    x = source = _filled(p)
    places = [f"[{', '.join(_index(p, n) for n in x.shape)}]" for _ in range(2)]
    for origin, place in zip(places, reversed(places)):
        element, changed = (
            p.scalar(f"tensor.extract {source.name}{origin} : {x.type}"),
            p.fresh(x.shape, x.dtype, x.bound),
        )
        p.write(f"{changed.name} = tensor.insert {element} into {x.name}{place} : {x.type}", x)
        x = changed
    pair = p.fresh([2], x.dtype, x.bound)
    p.write(f"{pair.name} = tensor.from_elements {element}, {element} : {pair.type}")
    return [pair, x]


@recipe(3)
def counted_loop(p):
    if p.depth >= DEEPEST:
        return []
    inits, bounds = carried_tensors(p), [_number(p, n) for n in (p.int(0, 1), p.int(0, 4), p.int(1, 2))]
    carried, results = ([p.fresh(x.shape, x.dtype) for x in inits] for _ in range(2))
    with p.nested() as lines:
        returned = block(p, carried, carried)
        p.write(f"scf.yield {names(returned)} : {types(returned)}", *returned)
    pairs = ", ".join(f"{x.name} = {init.name}" for x, init in zip(carried, inits))
    head = "scf.for {} = {} to {} step {}".format(p.fresh((), I32).name, *bounds)
    p.write("\n".join([f"{names(results)} = {head} iter_args({pairs}) -> ({types(inits)}) {{", *lines, "}"]), *inits)
    return results


@recipe(2)
def two_part_loop(p):
    """Unlike in StableHLO's loop, the test computes what the step gets, which may have other types."""
    if p.depth >= DEEPEST:
        return []
    inits, likes = carried_tensors(p), carried_tensors(p)
    likes = p.one_of(likes, p.shuffled(inits), [*inits, inits[0]])
    carried, passed, results = ([p.fresh(x.shape, x.dtype) for x in group] for group in (inits, likes, likes))
    (i, j, last), (zero, one, turns) = (
        (p.fresh((), I32).name for _ in range(3)),
        (_number(p, n) for n in (0, 1, p.int(0, 3))),
    )
    with p.nested() as test:
        returned, more = block(p, likes, carried), p.scalar(f"arith.cmpi slt, {i}, {turns} : index")
        p.write(f"scf.condition({more}) {i}, {names(returned)} : index, {types(returned)}", *returned)
    with p.nested() as step:
        returned, following = block(p, inits, passed), p.scalar(f"arith.addi {j}, {one} : index")
        p.write(f"scf.yield {following}, {names(returned)} : index, {types(returned)}", *returned)
    pairs = ", ".join(f"{x.name} = {init.name}" for x, init in zip(carried, inits))
    head = f"scf.while ({i} = {zero}, {pairs}) : (index, {types(inits)}) -> (index, {types(likes)})"
    middle = f"}} do {{ ^bb0({j}: index, {declared(passed)}):"
    p.write("\n".join([f"{last}, {names(results)} = {head} {{", *test, middle, *step, "}"]), *inits)
    return results
