"""Programs of one op each, with attributes and shapes drawn from a seeded generator. All values are small integers."""

import ml_dtypes
import numpy as np

from pyre.ir import tensor, type_of
from pyre.ir.sizes import is_symbolic, text

DRAWERS = {}


def drawer(function):
    DRAWERS[function.__name__] = function
    return function


def type_text(array):
    return shaped(np.shape(array), np.asarray(array).dtype)


def function(op, inputs, results):
    """A program that applies `op`, in the generic form, to its arguments. `results` are types as text."""
    types, names = [type_text(array) for array in inputs], [f"%a{i}" for i in range(len(inputs))]
    name, _, rest = op.partition(" ")
    returned = ", ".join(results)
    return f"""func.func @main({", ".join(f"{n}: {t}" for n, t in zip(names, types))}) -> ({returned}) {{
      %r:{len(results)} = "stablehlo.{name}"({", ".join(names)}) {rest} : ({", ".join(types)}) -> ({returned})
      return {", ".join(f"%r#{i}" for i in range(len(results)))} : {returned}
    }}"""


def shaped(shape, dtype):
    return str(tensor(shape, type_of(np.dtype(dtype))))


def array(values, element="i64"):
    if is_symbolic(*values):
        return f"[{', '.join(f'size<{text(v)}>' for v in values)}]"
    return f"array<{element}: {', '.join(str(v).lower() for v in values)}>" if len(values) else f"array<{element}>"


def pairs(values):
    return f"dense<{[list(pair) for pair in values] or ''}> : tensor<{len(values)}x2xi64>"


def binary(name, dtype):
    t = shaped((), dtype)
    return f"{{ ^bb0(%x: {t}, %y: {t}): %z = stablehlo.{name} %x, %y : {t} stablehlo.return %z : {t} }}"


def comparison(direction, dtypes):
    types = [shaped((), dtype) for dtype in dtypes]
    arguments = ", ".join(f"%x{i}: {t}, %y{i}: {t}" for i, t in enumerate(types))
    return f"""{{ ^bb0({arguments}):
      %z = stablehlo.compare {direction}, %x0, %y0 : ({types[0]}, {types[0]}) -> tensor<i1>
      stablehlo.return %z : tensor<i1> }}"""


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def one_of(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def shuffled(self, items):
        return [list(items)[i] for i in self.rng.permutation(len(items))]

    def size(self, most=5):
        return 0 if self.int(0, 24) == 0 else self.int(1, most)

    def shape(self, least=0, most=3):
        return [self.size() for _ in range(self.int(least, most))]

    def dtype(self):
        return self.one_of(np.float32, np.float32, np.int32, np.uint8, np.float64, ml_dtypes.bfloat16)

    def values(self, shape, dtype, low=-3, high=3):
        return np.asarray(self.rng.integers(low, high + 1, shape)).astype(dtype)

    def window(self, shape, dilated=True):
        """Sizes, strides, padding, both dilations, and the number of places."""
        rank = len(shape)
        sizes, strides = self.ints(rank, 1, 3), self.ints(rank, 1, 3)
        bases, dilations = self.ints(rank, 1, 1 + 3 * dilated), self.ints(rank, 1, 1 + dilated)
        padding = [self.ints(2, -(dilated and n > 2), 2) for n in shape]
        rooms = [max((n - 1) * base + 1, 0) + sum(edges) for n, base, edges in zip(shape, bases, padding)]
        places = [len(range(0, room - (k - 1) * d, s)) for room, k, d, s in zip(rooms, sizes, dilations, strides)]
        return sizes, strides, padding, bases, dilations, places


@drawer
def pad(draw):
    shape, dtype = draw.shape(), draw.dtype()
    interior, low = draw.ints(len(shape), 0, 2), [draw.int(-n, 2) for n in shape]
    rooms = [a + n + max(n - 1, 0) * gap for a, n, gap in zip(low, shape, interior)]
    high = [draw.int(-min(room, 3), 2) for room in rooms]
    op = f"""pad {{edge_padding_low = {array(low)}, edge_padding_high = {array(high)},
      interior_padding = {array(interior)}}}"""
    return op, [draw.values(shape, dtype), np.asarray(7, dtype)], [shaped(np.add(rooms, high).astype(int), dtype)]


@drawer
def slice(draw):
    shape, dtype = draw.shape(), draw.dtype()
    start = [draw.int(0, n // 2) for n in shape]
    limit, strides = [draw.int(a, n) for a, n in zip(start, shape)], draw.ints(len(shape), 1, 3)
    op = f"slice {{start_indices = {array(start)}, limit_indices = {array(limit)}, strides = {array(strides)}}}"
    return op, [draw.values(shape, dtype)], [shaped(map(len, map(range, start, limit, strides)), dtype)]


def starts(draw, rank):
    dtype = draw.one_of(np.int32, np.uint8, np.int64, np.uint32)
    return [draw.values((), dtype, -2, 5) for _ in range(rank)]


@drawer
def dynamic_slice(draw):
    shape, dtype = draw.shape(), draw.dtype()
    sizes = [draw.int(min(n, 1), n) for n in shape]
    inputs = [draw.values(shape, dtype), *starts(draw, len(shape))]
    return f"dynamic_slice {{slice_sizes = {array(sizes)}}}", inputs, [shaped(sizes, dtype)]


@drawer
def dynamic_update_slice(draw):
    shape, dtype = draw.shape(), draw.dtype()
    update = draw.values([draw.size(n) if n else 0 for n in shape], dtype, 5, 9)
    return (
        "dynamic_update_slice",
        [draw.values(shape, dtype), update, *starts(draw, len(shape))],
        [shaped(shape, dtype)],
    )


@drawer
def broadcast_in_dim(draw):
    shape, dtype = draw.shape(most=4), draw.dtype()
    axes = draw.shuffled(range(len(shape)))[: draw.int(0, len(shape))]
    operand = draw.values([draw.one_of(1, shape[axis], shape[axis]) for axis in axes], dtype)
    return f"broadcast_in_dim {{broadcast_dimensions = {array(axes)}}}", [operand], [shaped(shape, dtype)]


@drawer
def dot_general(draw):
    batch, summed, dtype = draw.shape(most=2), draw.shape(most=2), draw.dtype()
    operands, numbers, shape = [], [], list(batch)
    for side in ("lhs", "rhs"):
        sizes = batch + summed + draw.shape(most=2)
        order = draw.shuffled(range(len(sizes)))
        axes = [order.index(i) for i in range(len(batch) + len(summed))]
        numbers += [f"{side}_batching_dimensions = {axes[: len(batch)]}"]
        numbers += [f"{side}_contracting_dimensions = {axes[len(batch) :]}"]
        operands.append(draw.values([sizes[i] for i in order], dtype))
        shape += [sizes[i] for i in order if i >= len(axes)]
    result = draw.one_of(dtype, np.uint32 if dtype == np.uint8 else np.int64 if dtype == np.int32 else np.float64)
    op = f"dot_general {{dot_dimension_numbers = #stablehlo.dot<{', '.join(numbers)}>}}"
    return op, operands, [shaped(shape, result)]


@drawer
def convolution(draw):
    spatial, dtype = [draw.size(7) for _ in range(draw.int(0, 2))], draw.one_of(np.float32, np.int32)
    return convolved(draw, spatial, dtype, *draw.window(spatial))


@drawer
def convolution_by_periods(draw):
    """Its kernel's sizes are multiples of the input's dilations, and it has too many phases for a nest each."""
    bases = draw.one_of([17], [5, 4], [1, 18])
    spatial, sizes = [draw.int(2, 3) for _ in bases], [base * draw.int(1, 2) for base in bases]
    padding = [(size - 1 + draw.int(-2, 3), size - 1 + draw.int(0, 3)) for size in sizes]
    places = [max((n - 1) * b + 2 + sum(edges) - k, 0) for n, b, edges, k in zip(spatial, bases, padding, sizes)]
    return convolved(draw, spatial, np.int32, sizes, [1] * len(bases), padding, bases, [1] * len(bases), places)


def convolved(draw, spatial, dtype, sizes, strides, padding, bases, dilations, places):
    feature_groups, batch_groups = draw.one_of((1, 1), (2, 1), (3, 1), (1, 2))
    batch, inputs, outputs = draw.size(2), draw.int(1, 3), draw.int(1, 2) * feature_groups * batch_groups
    layouts, shapes = [], []
    for letters, shape in (
        ("bf", [batch * batch_groups, inputs * feature_groups, *spatial]),
        ("io", [inputs, outputs, *sizes]),
        ("bf", [batch, outputs, *places]),
    ):
        names, order = [*letters, *map(str, range(len(spatial)))], draw.shuffled(range(len(shape)))
        layouts.append(f"[{', '.join(names[i] for i in order)}]")
        shapes.append([shape[i] for i in order])
    op = f"""convolution {{dimension_numbers = #stablehlo.conv<{layouts[0]}x{layouts[1]}->{layouts[2]}>,
      window_strides = {array(strides)}, padding = {pairs(padding)}, lhs_dilation = {array(bases)},
      rhs_dilation = {array(dilations)}, window_reversal = {array([draw.int(0, 2) == 0 for _ in sizes], "i1")},
      feature_group_count = {feature_groups}, batch_group_count = {batch_groups}}}"""
    return op, [draw.values(shape, dtype) for shape in shapes[:2]], [shaped(shapes[2], dtype)]


def reducer(draw, dtype):
    name, init = draw.one_of(("add", 0), ("maximum", -9 if dtype != np.uint8 else 0), ("minimum", 255))
    return binary(name, dtype), np.asarray(init, dtype)


@drawer
def reduce(draw):
    shape, dtype = draw.shape(most=4), draw.dtype()
    axes, (body, init) = draw.shuffled(range(len(shape)))[: draw.int(0, len(shape))], reducer(draw, dtype)
    result = shaped([n for axis, n in enumerate(shape) if axis not in axes], dtype)
    return f"reduce ({body}) {{dimensions = {array(axes)}}}", [draw.values(shape, dtype), init], [result]


@drawer
def reduce_window(draw):
    shape, dtype = draw.shape(), draw.dtype()
    (sizes, strides, padding, bases, dilations, places), (body, init) = draw.window(shape), reducer(draw, dtype)
    op = f"""reduce_window ({body}) {{window_dimensions = {array(sizes)}, window_strides = {array(strides)},
      base_dilations = {array(bases)}, window_dilations = {array(dilations)}, padding = {pairs(padding)}}}"""
    return op, [draw.values(shape, dtype), init], [shaped(places, dtype)]


@drawer
def running_total(draw):
    shape, dtype = draw.shuffled([40, *draw.shape(most=2)]), draw.one_of(np.float32, np.int32, np.uint8)
    (body, init), edges = reducer(draw, dtype), draw.shuffled([0, 39])
    sizes, padding = [n if n == 40 else 1 for n in shape], [edges if n == 40 else [0, 0] for n in shape]
    op = f"reduce_window ({body}) {{window_dimensions = {array(sizes)}, padding = {pairs(padding)}}}"
    return op, [draw.values(shape, dtype), init], [shaped(shape, dtype)]


@drawer
def select_and_scatter(draw):
    shape, dtype = draw.shape(1), draw.one_of(np.float32, np.int32)
    sizes, strides, padding, _, _, places = draw.window(shape, dilated=False)
    op = f"""select_and_scatter ({comparison(draw.one_of("GE", "GT", "LE"), [dtype])}, {binary("add", dtype)})
      {{window_dimensions = {array(sizes)}, window_strides = {array(strides)}, padding = {pairs(padding)}}}"""
    return op, [draw.values(shape, dtype), draw.values(places, dtype), np.asarray(0, dtype)], [shaped(shape, dtype)]


@drawer
def sort(draw):
    shape, dtypes = [draw.size(11) for _ in range(draw.int(1, 2))], [draw.dtype() for _ in range(draw.int(1, 2))]
    axis = draw.int(-len(shape), len(shape) - 1)
    op = f"sort ({comparison(draw.one_of('LT', 'GT'), dtypes)}) {{dimension = {axis}, is_stable = true}}"
    return op, [draw.values(shape, dtype) for dtype in dtypes], [shaped(shape, dtype) for dtype in dtypes]


def indexing(draw, names, whole_windows):
    """An operand's shape, indices, a slice's sizes, the shape of all slices, and the dimension numbers as text."""
    shape = [draw.one_of(1, 2, 3, 5, 40) if i == 0 else draw.int(1, 4) for i in draw.shuffled(range(draw.int(0, 3)))]
    roles = [draw.one_of("window", "window", "collapsed", "batching") for _ in shape]
    collapsed, batching = ([i for i, role in enumerate(roles) if role == name] for name in ("collapsed", "batching"))
    indexed = draw.shuffled([i for i, role in enumerate(roles) if role != "batching" and draw.int(0, 3)])
    sizes = [draw.one_of(n, draw.int(1, n)) if role == "window" else 1 for n, role in zip(shape, roles)]
    batch = draw.shuffled([*((shape[i], i) for i in batching), *((n, None) for n in draw.shape(most=2))])
    vector = draw.int(0, len(batch))
    dimensions = list(batch)
    if len(indexed) != 1 or vector < len(batch) or draw.int(0, 1):
        dimensions.insert(vector, (len(indexed), None))
    paired = [dimensions.index((shape[i], i)) for i in batching]
    inside = whole_windows and any(sizes[i] > 1 for i in indexed)
    low, high = (0, min(shape[i] - sizes[i] for i in indexed)) if inside else (-1, 4)
    indices = draw.values([n for n, _ in dimensions], draw.one_of(np.int32, np.int64, np.uint8, np.int8), low, high)
    kept = [size for size, role in zip(sizes, roles) if role == "window"]
    window = sorted(draw.shuffled(range(len(batch) + len(kept)))[: len(kept)])
    slices = [n for n, _ in batch]
    for position, size in zip(window, kept):
        slices.insert(position, size)
    values = [window, collapsed, batching, paired, indexed, vector]
    numbers = ", ".join(f"{name} = {value}" for name, value in zip([*names.split(), "index_vector_dim"], values))
    return shape, indices, sizes, slices, numbers


@drawer
def gather(draw):
    names = "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map"
    (shape, indices, sizes, slices, numbers), dtype = indexing(draw, names, False), draw.dtype()
    op = f"gather {{dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = {array(sizes)}}}"
    return op, [draw.values(shape, dtype, 0, 99), indices], [shaped(slices, dtype)]


@drawer
def scatter(draw):
    """No window is partly outside, where XLA and the specification differ."""
    names = "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims"
    shape, indices, _, slices, numbers = indexing(draw, names + " scatter_dims_to_operand_dims", True)
    dtype = draw.one_of(np.float32, np.int32, np.uint8)
    body = binary(draw.one_of("add", "maximum"), dtype)
    op = f"scatter ({body}) {{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>}}"
    return op, [draw.values(shape, dtype), indices, draw.values(slices, dtype)], [shaped(shape, dtype)]


def drawn(name, seed):
    """A program and its inputs."""
    op, inputs, results = DRAWERS[name](Draw(seed))
    return function(op, inputs, results), inputs
