"""Steps of random programs: products, convolutions and pooling, with their epilogues."""

import math

from fuzz.builder import F32, I8, I32, INTEGERS, dtypes
from fuzz.recipes import binary, combine, recipe, reducer, softmax
from pyre.ir.sizes import at_most, ceiling, largest, typical
from stablehlo import drawn


def _dot(p, a, b, batch, summed, dtype):
    """`batch` and `summed` are the dimensions of each side."""
    numbers = [f"{side}_batching_dimensions = {list(axes)}" for side, axes in zip(("lhs", "rhs"), batch)]
    numbers += [f"{side}_contracting_dimensions = {list(axes)}" for side, axes in zip(("lhs", "rhs"), summed)]
    free = [
        n for x, *used in zip((a, b), batch, summed) for i, n in enumerate(x.shape) if i not in (*used[0], *used[1])
    ]
    shape, steps = [*(a.shape[i] for i in batch[0]), *free], typical(math.prod(a.shape[i] for i in summed[0]))
    bound = 2 * a.bound * b.bound * steps if steps and dtype not in INTEGERS else math.inf
    numbers = f"#stablehlo.dot<{', '.join(numbers)}>"
    return p.op("dot_general", a, b, shape=shape, dtype=dtype, bound=bound, dot_dimension_numbers=numbers)


def _factor_types(p):
    """Of the operands and of the result."""
    pairs = ["float32 float32"] * 8 + ["int8 int32"] * 4 + ["uint8 int32", "int16 int32", "int32 int32", "int8 int8"]
    pairs += ["float64 float64", "bfloat16 float32", "float16 float16", "complex64 complex64", "int64 int64"]
    return dtypes(p.one_of(*pairs))


def _factors(p, a, shape, dtype, wide):
    """Two operands of a contraction. Integers may be widened first and lose a zero point, as quantized ones do."""
    factors = [p.tame(p.convert(a, dtype)), p.tame(p.like(shape, dtype, small=dtype not in INTEGERS))]
    if dtype in INTEGERS and (p.chance(0.5) or dtype.kind != wide.kind):
        factors = [p.op("subtract", p.convert(x, wide), p.splat(p.int(-3, 3), x.shape, wide)) for x in factors]
    return factors


def _epilogue(p, x):
    for _ in range(p.one_of(0, 0, 1, 2, 6)):
        x = binary(p, x)
    if p.chance(0.2):  # another type in the same kernel changes its number of lanes
        x = p.convert(binary(p, p.convert(x, p.element())), x.dtype)
    return x


@recipe(8)
def dot(p):
    dtype, wide = _factor_types(p)
    a = p.any(1) if p.chance(0.6) else p.leaf(p.extents(p.int(2, 3)), dtype, small=dtype not in INTEGERS)
    axes = p.shuffled(range(a.rank)) if p.chance(0.5) else [a.rank - 1, *range(a.rank - 1)]
    summed = axes[: p.one_of(1, 1, 1, 2)]
    batch = axes[len(summed) :][: p.one_of(0, 0, 1)]
    shared = [a.shape[i] for i in batch + summed]
    rows = a.count // max(typical(math.prod(a.shape[i] for i in summed)), 1)
    sizes = shared + list(
        p.extents(p.one_of(0, 1, 1, 1, 1, 2), max(2 * p.room // max(rows, typical(math.prod(shared)), 1), 1))
    )
    order = p.shuffled(range(len(sizes)))
    a, b = _factors(p, a, [sizes[i] for i in order], dtype, wide)
    places = [order.index(i) for i in range(len(shared))]
    return _epilogue(p, _dot(p, a, b, (batch, places[: len(batch)]), (summed, places[len(batch) :]), wide))


@recipe(1)
def attention(p):
    heads, depth = p.one_of(1, 2, 3, 4), p.one_of(4, 8, 16, 20)
    queries, keys = (p.one_of(7, 16, 32, 48, 50, 96) for _ in range(2))
    q, k, v = (p.small([heads, count, depth], F32) for count in (queries, keys, keys))
    scores = p.op("divide", s := _dot(p, q, k, ([0], [0]), ([2], [2]), F32), p.splat(8, s.shape, F32))
    p.expose(_dot(p, softmax(p, scores), v, ([0], [0]), ([2], [1]), F32))
    return []


def _slide(p, sizes, usual=0.5):
    """The sizes, strides, dilations and padding of a window over an image, and the number of its places."""
    if p.chance(usual):
        return [3, 3], [1, 1], [1, 1], [(1, 1)] * 2, sizes
    window, strides, dilations = p.ints(2, 1, 3), p.ints(2, 1, 2), [p.one_of(1, 1, 2)] * 2
    padding = [p.one_of((0, 0), p.ints(2, 0, 2), p.ints(2, -at_most(3, n), 4)) for n in sizes]
    rooms = [n + sum(edges) - (k - 1) * d for n, edges, k, d in zip(sizes, padding, window, dilations)]
    return window, strides, dilations, padding, [largest(ceiling(room, s), 0) for room, s in zip(rooms, strides)]


def _convolve(p, x, letters, dtype, wide, count=None):
    """With `count`, that many 3x3 filters keep the image's size."""
    batch, channels, *sizes = (x.shape[letters.index(letter)] for letter in "bf01")
    window, strides, dilations, padding, places = _slide(p, sizes, 1 if count else 0.5)
    groups = 1 if count else p.one_of(1, 1, 1, 1, channels or 1, 2 - channels % 2)
    count = count or groups * (p.int(1, 2) if groups > 2 else p.one_of(1, 3, 8, 16, 16, 20, 32, 48))
    filters, result = (
        dict(zip("io01", [channels // groups, count, *window])),
        dict(zip("bf01", [batch, count, *places])),
    )
    order = p.one_of("01io", "oi01", "o01i")
    a, b = _factors(p, x, [filters[letter] for letter in order], dtype, wide)
    layouts = [f"[{', '.join(each)}]" for each in (letters, order, letters)]
    attributes = {"window_strides": strides, "rhs_dilation": dilations, "padding": drawn.pairs(padding)}
    attributes |= {"feature_group_count": groups, "batch_group_count": 1}
    attributes["dimension_numbers"] = "#stablehlo.conv<{}x{}->{}>".format(*layouts)
    y = p.op("convolution", a, b, shape=[result[letter] for letter in letters], dtype=wide, **attributes)
    if wide == F32 and window == [3, 3]:  # Winograd's method is off by a little, and may give either zero
        return p.op("add", p.op("round_nearest_even", y), p.splat(0, y.shape, F32), bound=324 * channels)
    return y


def _pool(p, x, letters):
    axes, (body, init) = [letters.index(letter) for letter in "01"], reducer(p, x.dtype)
    window, strides, dilations, padding, places = _slide(p, [x.shape[axis] for axis in axes])

    def spread(values, others):
        return [values[axes.index(axis)] if axis in axes else other for axis, other in enumerate(others)]

    attributes = {"window_dimensions": window, "window_strides": strides, "window_dilations": dilations}
    attributes = {name: spread(values, [1] * 4) for name, values in attributes.items()}
    attributes["padding"] = drawn.pairs(spread(padding, [(0, 0)] * 4))
    return p.op("reduce_window", p.tame(x), p.constant(init), shape=spread(places, x.shape), body=body, **attributes)


@recipe(4)
def image_layers(p):
    letters, (dtype, wide) = p.one_of("b01f", "bf01"), _factor_types(p)
    sides = [n for n in (1, 4, 5, 6, 8, 9, 12, 16, 28) if n * n * 16 <= max(p.room, 600)]
    sizes = dict(
        zip("bf01", [p.one_of(1, 1, 2), p.one_of(1, 3, 8, 16, 16, 18, 32, 64), *map(int, p.rng.choice(sides, 2))])
    )
    layers = [p.like([sizes[letter] for letter in letters], dtype, small=True)]
    for _ in range(p.int(1, 3)):
        x = layers[-1]
        y = _pool(p, x, letters) if p.chance(0.25) else _epilogue(p, _convolve(p, x, letters, dtype, wide))
        if (y.shape, y.dtype) == (x.shape, x.dtype) and p.chance(0.5):
            y = combine(p, x, y)
        layers.append(y)
    return layers[1:]


@recipe(2)
def window_on_an_argument(p):
    """It does little work on a large image, so the edges are peeled off."""
    letters, (dtype, wide) = p.one_of("b01f", "b01f", "01bf", "0b1f", "bf01"), _factor_types(p)
    sizes = dict(zip("bf01", [p.int(1, 3), p.one_of(2, 3, 8, 16, 20), p.int(5, 23), p.int(5, 23)]))
    x = p.argument(p.values([sizes[letter] for letter in letters], dtype, 0, 3), 3)
    if p.chance(0.15):
        x = p.move("reverse", x, shape=x.shape, dimensions=[p.int(0, 3)])
    y = _pool(p, x, letters) if p.chance(0.5) else _convolve(p, x, letters, dtype, wide)
    return [y, _epilogue(p, y)]


@recipe(1.5)
def deep_convolution(p):
    """It has enough channels for Winograd's method."""
    letters = p.one_of("b01f", "b01f", "bf01", "01bf", "f01b", "b10f")
    sides = [p.one_of(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 15) for _ in range(2)]
    sizes = dict(zip("bf01", [p.one_of(1, 2, 3), p.one_of(32, 40, 64), *sides]))
    x = p.small([sizes[letter] for letter in letters], F32)
    return _epilogue(p, _convolve(p, x, letters, F32, F32, p.one_of(32, 35, 64)))


@recipe(3)
def dense_layers(p):
    """Chains of products with new weights, as in a perceptron."""
    dtype, wide = p.one_of(_factor_types(p), (I8, I32))
    sizes = [n for n in (1, 6, 10, 16, 30, 48, 64, 70, 96, 128, 192, 258, 1024) if n * n <= 8 * max(p.room, 600)]
    x = p.leaf([p.one_of(*sizes), p.one_of(*sizes)], dtype, small=dtype not in INTEGERS)
    for _ in range(p.int(1, 3)):
        order = p.shuffled([0, 1])
        shape = [(x.shape[1], p.one_of(*sizes))[i] for i in order]
        x = _epilogue(p, _dot(p, *_factors(p, x, shape, dtype, wide), ([], []), ([1], [order.index(0)]), wide))
    return x
