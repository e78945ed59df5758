"""The steps that random programs are made of. Each adds some ops, and gives the tensors that later steps may use."""

import math

import numpy as np

from fuzz.builder import BOOL, COMPLEX, F32, F64, FLOATS, I8, I32, INTEGERS, RECIPES
from pyre.diagnostics import Source
from pyre.ir.sizes import typical
from pyre.text import AttributeParser
from stablehlo import drawn

DEEPEST = 2  # regions in regions


def recipe(weight):
    def register(function):
        RECIPES[function] = weight
        return function

    return register


def grow(p, steps):
    recipes = sorted(weights := p.recipes(), key=lambda function: (function.__name__, function.__module__))
    if p.weights is None:  # each program leans on a few recipes, which then meet each other often
        p.weights = np.array([weights[function] for function in recipes]) * p.rng.random(len(recipes)) ** 4
    for _ in range(steps):
        made = p.attempt(p.rng.choice(recipes, p=p.weights / p.weights.sum()))
        p.pool += made if isinstance(made, list) else [made]


# Elementwise ops


def combine(p, a, b):
    if a.dtype == BOOL:
        return p.op(p.one_of("and", "or", "xor"), a, b)
    choices = ["add", "add", "subtract", "multiply"]
    if a.dtype in INTEGERS:
        choices += ["maximum", "minimum", "divide", "remainder", "and", "or", "xor"]
        choices += ["shift_left", "shift_right_logical", "shift_right_arithmetic"]
    elif a.dtype in FLOATS:
        choices += ["maximum", "minimum", *["divide", "remainder"] * p.wild]
    name = p.one_of(*choices)
    if name in ("maximum", "minimum") and not p.wild:
        a, b = p.tame(a, 1e6), p.tame(b, 1e6)
    bounds = {"add": a.bound + b.bound, "subtract": a.bound + b.bound, "multiply": (a.bound + 1) * (b.bound + 1)}
    bounds |= dict.fromkeys(["maximum", "minimum"], max(a.bound, b.bound))
    return p.op(name, a, b, bound=math.inf if a.dtype.name[0] == "u" else bounds.get(name, math.inf))


@recipe(10)
def binary(p, x=None):
    x = x or p.any()
    return combine(p, *p.shuffled([x, p.like(x.shape, x.dtype)]))


@recipe(3)
def unary(p):
    x = p.any()
    if x.dtype in FLOATS:
        return p.op(p.one_of("negate", "abs", "floor", "ceil", "round_nearest_even", "sign"), x, bound=x.bound)
    if x.dtype in COMPLEX:
        return p.op(p.one_of("real", "imag"), x, dtype=FLOATS[COMPLEX.index(x.dtype) - 2], bound=x.bound)
    return p.op("not" if x.dtype == BOOL else p.one_of("not", "negate", "popcnt", "count_leading_zeros"), x)


@recipe(4)
def select(p):
    x = p.any()
    direction = p.one_of("EQ", "NE", *["LT", "LE", "GT", "GE"] * (x.dtype not in COMPLEX))
    condition = p.compare(direction, x, p.like(x.shape, x.dtype))
    return p.op("select", p.one_of(condition, condition, p.like((), BOOL)), x, p.like(x.shape, x.dtype))


@recipe(4)
def convert(p):
    return p.convert(p.any(), p.element())


@recipe(1)
def bitcast(p):
    """From integers alone, since a computed NaN may have any bits."""
    x = p.any()
    x = x if x.dtype in INTEGERS[2:] else p.convert(x, I32)
    dtype = p.one_of(*INTEGERS[2:], *FLOATS * p.wild)
    ratio = x.dtype.itemsize / dtype.itemsize
    if ratio < 1 and x.shape[-1:] != (1 / ratio,):
        x = p.like([*x.shape[:-1], int(1 / ratio)], x.dtype)
    shape = (*x.shape, ratio) if ratio > 1 else x.shape[:-1] if ratio < 1 else x.shape
    return p.op("bitcast_convert", x, shape=shape, dtype=dtype)


@recipe(1)
def function(p):
    x = p.any()
    x = x if x.dtype in FLOATS[2:] else p.convert(x, F32)
    p.expose(p.op(p.one_of("exponential", "tanh", "log", "logistic", "sine", "rsqrt", "sqrt"), x))
    return []


@recipe(1)
def iota(p):
    x = p.any(1)
    counted = p.op("iota", shape=x.shape, dtype=I32, iota_dimension=p.int(0, x.rank - 1))
    return combine(p, x, p.convert(counted, x.dtype))


# Movement


@recipe(5)
def reshape(p):
    x = p.any()
    factors, rest = [1] * p.int(0, 1), x.count
    for prime in range(2, 200):
        while rest and rest % prime == 0:
            factors, rest = [*factors, prime], rest // prime
    if p.chance(0.5):  # split and merge neighbours, as models do
        shape = [part for n in x.shape for part in _split(p, n)]
        at = p.int(0, max(len(shape) - 1, 0))
        return p.reshape(
            x, [*shape[:at], math.prod(shape[at : at + 2]), *shape[at + 2 :]][:7] if len(shape) < 8 else [x.count]
        )
    shape = [1] * p.int(1, 4)
    for factor in [*factors, rest]:
        shape[p.int(0, len(shape) - 1)] *= factor
    return p.reshape(x, shape)


def _split(p, n):
    part = p.one_of(*(d for d in range(1, 17) if n % d == 0))
    return [n // part, part] if part > 1 and p.chance(0.5) else [n]


@recipe(5)
def transpose(p):
    x = p.any(2)
    return p.transpose(x, p.shuffled(range(x.rank)))


@recipe(2)
def broadcast(p):
    x = p.any()
    at = p.int(0, x.rank)
    shape = [*x.shape[:at], p.extent(p.room // (x.count + 1)), *x.shape[at:]]
    return p.broadcast(x, shape, [axis + (axis >= at) for axis in range(x.rank)])


@recipe(3)
def cut(p):
    x = p.any(1)
    start = [p.one_of(0, p.int(0, n // 2)) for n in x.shape]
    limit = [p.one_of(n, n, p.int(min(a + 1, n), n)) for a, n in zip(start, x.shape)]
    return p.slice(x, start, limit, [p.one_of(1, 1, 1, 2, 3, 5) for _ in start])


@recipe(2)
def reverse(p):
    x = p.any(1)
    return p.move("reverse", x, shape=x.shape, dimensions=p.shuffled(range(x.rank))[: p.int(1, x.rank)])


@recipe(2)
def pad(p):
    x = p.any(1)
    chosen = p.shuffled(range(x.rank))[:2]
    low, high = ([p.int(-min(n // 2, 2), 3) * (i in chosen) for i, n in enumerate(x.shape)] for _ in range(2))
    gaps = [int(i in chosen and p.chance(0.2)) for i in range(x.rank)]
    shape = [a + n + max(n - 1, 0) * gap + b for a, n, gap, b in zip(low, x.shape, gaps, high)]
    value = p.like((), x.dtype)
    edges = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": gaps}
    return p.op("pad", x, value, shape=shape, bound=max(x.bound, value.bound), **edges)


def _with(shape, axis, size):
    return [*shape[:axis], size, *shape[axis + 1 :]]


@recipe(2)
def concatenate(p):
    x = p.any(1)
    axis = p.int(0, x.rank - 1)
    sizes = [p.one_of(x.shape[axis], p.extent(x.shape[axis])) for _ in range(p.int(1, 2))]
    pieces = p.shuffled([x, *(p.like(_with(x.shape, axis, size), x.dtype) for size in sizes)])
    shape, bound = _with(x.shape, axis, x.shape[axis] + sum(sizes)), max(piece.bound for piece in pieces)
    return p.op("concatenate", *pieces, shape=shape, bound=bound, dimension=axis)


# Indices that are computed, and often far out of range


def wild_indices(p, shape, most, dtype=None):
    dtype = dtype or p.one_of(I32, I32, *INTEGERS[2:])
    return p.like(shape, dtype) if p.chance(0.5) else p.argument(p.values(shape, dtype, -1, most + 1))


def _window(p, x):
    dtype = p.one_of(I32, I32, *INTEGERS[2:])
    sizes = [p.one_of(n, min(n, 1), p.int(min(n, 1), n)) for n in x.shape]
    return sizes, [wild_indices(p, (), n, dtype) for n in x.shape]


@recipe(2)
def dynamic_slice(p):
    x = p.any(1)
    sizes, starts = _window(p, x)
    return p.move("dynamic_slice", x, *starts, shape=sizes, slice_sizes=sizes)


@recipe(3)
def update(p, x=None):
    x = x or p.any(1)
    sizes, starts = _window(p, x)
    if p.chance(0.4):  # from another place in the same tensor
        piece = binary(p, p.move("dynamic_slice", x, *_window(p, x)[1], shape=sizes, slice_sizes=sizes))
    else:
        piece = p.like(sizes, x.dtype)
    return p.op("dynamic_update_slice", x, piece, *starts, shape=x.shape, dtype=x.dtype)


def _rows(p, x):
    """An axis, indices into it, the shape of the slices that they choose, and the dimensions of one slice."""
    axis = p.int(0, x.rank - 1)
    count = p.extent(min(2 * x.shape[axis], 65))
    others = [i for i in range(x.rank) if i != axis]
    return axis, wild_indices(p, [count], x.shape[axis]), _with(x.shape, axis, count), others


@recipe(2)
def take(p):
    x = p.any(1)
    axis, indices, shape, others = _rows(p, x)
    numbers = f"offset_dims = {others}, collapsed_slice_dims = [{axis}], start_index_map = [{axis}]"
    numbers, sizes = f"#stablehlo.gather<{numbers}, index_vector_dim = 1>", _with(x.shape, axis, 1)
    return p.move("gather", x, indices, shape=shape, dimension_numbers=numbers, slice_sizes=sizes) if x.count else []


@recipe(2)
def put(p):
    x = p.tame(p.recent(lambda x: x.rank and 0 < x.count < 2000) or p.leaf([7, 5], p.element()))
    axis, indices, shape, others = _rows(p, x)
    numbers = f"update_window_dims = {others}, inserted_window_dims = [{axis}], scatter_dims_to_operand_dims = [{axis}]"
    numbers, body = f"#stablehlo.scatter<{numbers}, index_vector_dim = 1>", reducer(p, x.dtype)[0]
    operands = x, indices, p.small(shape, x.dtype)
    return p.op("scatter", *operands, shape=x.shape, body=body, scatter_dimension_numbers=numbers)


@recipe(5)
def any_attributes(p):
    """An op on small tensors, with all its attributes drawn."""
    op, inputs, (result,) = drawn.DRAWERS[p.one_of(*sorted(set(drawn.DRAWERS) - {"sort"}))](p)
    keeps = [a.ndim == 0 or p.chance(0.5) for a in inputs]
    operands = [
        p.one_of(p.argument, p.constant)(a) if keep else p.small(a.shape, a.dtype) for a, keep in zip(inputs, keeps)
    ]
    (name, _, rest), type = op.partition(" "), AttributeParser(Source(result)).type()
    return p.apply(name, operands, [p.fresh(type.sizes, type.dtype)], rest)


@recipe(1)
def sort(p):
    x = p.tame(p.recent(lambda x: x.rank and x.count < 2000 and x.dtype not in COMPLEX) or p.leaf([3, 19], I32))
    operands = [x, *[p.like(x.shape, p.element())] * p.int(0, 1)]
    scalars = [operand._replace(shape=()) for operand in operands for _ in range(2)]
    body = p.region(scalars, lambda a, b, *_: [p.compare(p.one_of("LT", "GT"), a, b)])
    results = [p.fresh(x.shape, operand.dtype, operand.bound) for operand in operands]
    return p.apply("sort", operands, results, f"({body}) {{dimension = {p.int(0, x.rank - 1)}, is_stable = true}}")


# Reductions


def reducer(p, dtype):
    """The body of a reduction whose order does not matter, and its initial value."""
    if dtype == BOOL:
        choices = [("or", 0), ("and", 1), ("xor", 0)]
    elif dtype in INTEGERS:
        choices = [("add", 0), ("maximum", 0), ("minimum", 2), ("multiply", 1), ("xor", 0), ("or", 0), ("and", -1)]
    else:
        choices = [("add", 0)] * 2 * (dtype.itemsize >= 4) + [("maximum", -2), ("minimum", 2)] * (dtype in FLOATS)
    name, init = p.one_of(*choices)
    return drawn.binary(name, dtype), np.asarray(init).astype(dtype)


def _reduce(p, x, axes, body, init, bound=math.inf):
    shape = [n for axis, n in enumerate(x.shape) if axis not in axes]
    return p.op("reduce", x, p.constant(init), shape=shape, bound=bound, body=body, dimensions=axes)


@recipe(6)
def reduce(p):
    x = p.any(1)
    axes, (body, init) = p.shuffled(range(x.rank))[: p.int(1, x.rank)], reducer(p, x.dtype)
    x = x if p.wild and "add" not in body else p.tame(x, 40)
    total = _reduce(p, x, axes, body, init, 2 + x.bound * x.count if x.dtype in FLOATS else math.inf)
    if p.chance(0.5):
        return total
    return combine(p, x, p.broadcast(total, x.shape, [axis for axis in range(x.rank) if axis not in axes]))


@recipe(1)
def argmax(p):
    x = p.tame(p.recent(lambda x: x.rank and x.dtype not in COMPLEX) or p.leaf([5, 33], F32))
    axis = p.int(0, x.rank - 1)
    places = p.op("iota", shape=x.shape, dtype=I32, iota_dimension=axis)

    def better(a, i, b, j):
        tie = p.op("and", p.compare("EQ", a, b), p.compare("LT", i, j))
        first = p.op("or", p.compare("GT", a, b), tie)
        return [p.op("select", first, a, b), p.op("select", first, i, j)]

    inits = [p.constant(np.zeros((), dtype)) for dtype in (x.dtype, I32)]
    results = [p.fresh(np.delete(x.shape, axis), init.dtype) for init in inits]
    rest = f"({p.region(inits * 2, better)}) {{dimensions = {drawn.array([axis])}}}"
    return p.apply("reduce", [x, places, *inits], results, rest)


def _rowwise(p, name, x, init):
    """A reduction of the last dimension, and that broadcast back."""
    total = _reduce(p, x, [x.rank - 1], drawn.binary(name, x.dtype), np.asarray(init, x.dtype))
    return p.broadcast(total, x.shape, range(x.rank - 1))


def softmax(p, x):
    powers = p.op("exponential", p.op("subtract", x, _rowwise(p, "maximum", x, -np.inf)))
    return p.op("divide", powers, _rowwise(p, "add", powers, 0))


@recipe(2)
def normalize(p):
    x = p.tame(p.convert(p.any(2), p.one_of(F32, F32, F64)))
    if p.chance(0.5):
        p.expose(softmax(p, x))
        return []
    count = p.splat(max(typical(x.shape[-1]), 1), x.shape, x.dtype)
    centred = p.op("subtract", x, p.op("divide", _rowwise(p, "add", x, 0), count))
    variance = p.op("divide", _rowwise(p, "add", p.op("multiply", centred, centred), 0), count)
    scaled = p.op("multiply", centred, p.op("rsqrt", p.op("add", variance, p.splat(1, x.shape, x.dtype))))
    p.expose(p.op("add", scaled, p.small(x.shape, x.dtype)))
    return []


# Control flow


def block(p, likes, given=()):
    """Some steps, and then tensors of the types of `likes`: new ones, updated ones, or those `given` in any order."""
    p.pool += given
    grow(p, p.int(0, 3))
    returned = []
    for like in likes:
        alike = [x for x in p.pool if x.type == like.type]
        same = p.one_of(*([x for x in given if x.type == like.type] or alike or [p.like(like.shape, like.dtype)]))
        way = p.one_of(lambda p, x: x, binary, update, lambda p, x: p.like(x.shape, x.dtype))
        returned.append(way(p, same))
        p.pool += returned[-1:] * p.int(0, 1)
    return returned


def carried_tensors(p):
    x = p.any()
    return [x, *(p.one_of(x, p.any(), p.like(x.shape, x.dtype)) for _ in range(p.int(0, 2)))]


@recipe(4)
def loop(p):
    if p.depth >= DEEPEST:
        return []
    inits = [p.splat(0, (), I32), *carried_tensors(p)]
    turns = p.one_of(p.argument, p.constant)(np.asarray(p.one_of(0, 1, 2, 3, 3), I32))

    def test(i, *carried):
        more = p.compare("LT", i, turns)
        if p.chance(0.3):  # it also hangs on the tensors
            x = p.convert(binary(p, carried[0]), I8)
            total = _reduce(p, x, list(range(x.rank)), drawn.binary("xor", I8), np.zeros((), I8))
            more = p.op("and", more, p.compare("NE", total, p.splat(5, (), I8)))
        return [more]

    def step(i, *carried):
        p.pool.append(i)
        return [p.op("add", i, p.splat(1, (), I32)), *block(p, carried, carried)]

    regions = f"({p.region(inits, test)}, {p.region(inits, step)})"
    return p.apply("while", inits, [p.fresh(x.shape, x.dtype) for x in inits], regions)[1:]


@recipe(3)
def branch(p):
    if p.depth >= DEEPEST:
        return []
    likes, (name, dtype, count) = carried_tensors(p), p.one_of(("if", BOOL, 2), ("case", I32, p.int(1, 3)))
    chooser = p.like((), dtype)
    regions = ", ".join(p.region([], lambda: block(p, likes, likes)) for _ in range(count))
    return p.apply(name, [chooser], [p.fresh(x.shape, x.dtype) for x in likes], f"({regions})")
