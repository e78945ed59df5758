"""A small model for each operator and type, with random scales. Each function takes a `Maker`."""

import numpy as np

from tflite_models import Op, T, ints, random_array, single

F, B, S = "float32", "int8", "int16"
ALL = F, B, S
CASES = {}


class Maker:
    def __init__(self, dtype, seed=0):
        self.dtype, self.rng = dtype, np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def x(self, *shape, reach=4.0, dtype=None, **fields):
        """A tensor for reals of up to about `reach`."""
        if (dtype := dtype or self.dtype) not in (B, S):
            return T(dtype, shape, **fields)
        scale = reach * self.rng.uniform(0.6, 1.5) / np.iinfo(dtype).max
        return T(dtype, shape, **{"scale": scale, "zero": self.rng.integers(-40, 40) * (dtype == B), **fields})

    def like(self, x, *shape):
        return T(x.dtype, shape, x.scale, x.zero)

    def weights(self, *shape, axis=None, dtype=B, reach=0.5):
        if self.dtype == F:
            return T(F, shape, data=random_array(self.rng, F, shape) * np.float32(reach / 2))
        scales = self.rng.uniform(0.5, 1, 1 if axis is None else shape[axis]) * reach / np.iinfo(dtype).max
        return T(dtype, shape, scales, data=random_array(self.rng, dtype, shape), axis=axis or 0)

    def bias(self, count, x, weights, dtype=None):
        dtype = dtype or {F: F, B: "int32", S: "int64"}[self.dtype]
        scales = None if dtype == F else np.float32(x.scale) * np.float32(weights.scale)
        return T(dtype, (count,), scales, data=random_array(self.rng, dtype, count))

    def activation(self):
        return {"fused_activation_function": self.pick(0, 0, 1, 2, 3)}


def case(kinds, *dtypes):
    """Decorates a function of a `Maker` and a kind, which gives ops. An input may have `least` and `most` values."""

    def add(function):
        for kind in kinds.split():
            for dtype in dtypes:
                CASES[f"{function.__name__}-{kind}-{dtype}"] = dtype, kind, function
        return function

    return add


def graph_of(name, seed=0):
    dtype, kind, function = CASES[name]
    ops = function(Maker(dtype, seed), kind)
    return single(*(ops if isinstance(ops, list) else [ops]))


def bounded(x, least, most):
    x.bounds = least, most
    return x


def inputs_for(graph, rng):
    def values(x):
        if not hasattr(x, "bounds"):
            return random_array(rng, x.dtype, x.shape)
        return np.asarray(rng.uniform(*x.bounds, x.shape)).astype(x.dtype)

    return [values(x) for x in graph.inputs]


def positive(x):
    return bounded(x, *((0.1, 9) if x.dtype == F else (x.zero + 1, 127 if x.dtype == B else 32767)))


@case("CEIL COS EXP FLOOR NEG ROUND SIN SQUARE ZEROS_LIKE", F)
@case("ELU HARD_SWISH", F, B)
@case("ABS RELU RELU6", *ALL)
def unary(m, kind):
    return Op(kind, [m.x(4, 300, reach=m.pick(1, 4, 8, 30))], [m.x(4, 300, reach=m.pick(2, 8))])


@case("LOG SQRT", F)
@case("RSQRT", *ALL)
def root(m, kind):
    return Op(kind, [positive(m.x(4, 300))], [m.x(4, 300)])


@case("LOGISTIC TANH", *ALL)
def squash(m, kind):
    x = m.x(4, 600, reach=m.pick(2, 8, 20))
    x.scale = m.pick(x.scale, x.scale, 2**-12, 2**-11) if m.dtype == S else x.scale
    scale, zero = {F: (None, 0), S: (2**-15, 0), B: (2**-7, 0) if kind == "TANH" else (2**-8, -128)}[m.dtype]
    return Op(kind, [x], [T(m.dtype, x.shape, scale, zero)])


@case("LEAKY_RELU", *ALL)
def leaky(m, kind):
    return Op(kind, [m.x(4, 600)], [m.x(4, 600)], "LeakyRelu", {"alpha": m.pick(0.1, 0.3, -0.2, 1.5)})


@case("PRELU", *ALL)
def prelu(m, kind):
    return Op(kind, [m.x(1, 9, 8, 7), m.x(1, 1, 7, reach=1, dtype=F if m.dtype == F else B)], [m.x(1, 9, 8, 7)])


@case("SOFTMAX", *ALL)
def softmax(m, kind):
    dtype, size = m.pick(B, S) if m.dtype == B else m.dtype, m.pick(3, 10, 70)
    scale, zero = {F: (None, 0), B: (2**-8, -128), S: (2**-15, 0) if m.dtype == S else (2**-16, -32768)}[dtype]
    x = m.x(2, 9, size, reach=m.pick(2, 8, 30))
    return Op(kind, [x], [T(dtype, x.shape, scale, zero)], "Softmax", {"beta": m.pick(1.0, 0.7)})


@case("LOG_SOFTMAX", F, B)
def log_softmax(m, kind):
    x = m.x(40, m.pick(3, 20), reach=m.pick(2, 8, 30))
    return Op(kind, [x], [T(m.dtype, x.shape, 1 / 16 if m.dtype == B else None, 127)])


@case("ADD SUB MUL", *ALL)
@case("MUL", "int32")
def arithmetic(m, kind):
    other = m.x(*m.pick((2, 30, 20), (20,), (30, 1)), reach=m.pick(1, 4))
    return Op(kind, [m.x(2, 30, 20), other], [m.x(2, 30, 20, reach=8)], kind.title(), m.activation())


@case("DIV", F, B)
def divide(m, kind):
    """For a quotient near 0, TFLite Micro shifts by more bits than a word has."""
    a, b = (bounded(m.x(*shape, zero=0), *m.pick((30, 127), (-128, -30))) for shape in ((30, 20), (20,)))
    return Op(kind, [a, b], [m.x(30, 20)], "Div", m.activation())


@case("SQUARED_DIFFERENCE", *ALL)
@case("FLOOR_DIV FLOOR_MOD", F)
def binary(m, kind):
    return Op(kind, [m.x(2, 30, 20), m.x(20)], [m.x(2, 30, 20, reach=30)])


@case("MAXIMUM MINIMUM", *ALL)
@case("LOGICAL_AND LOGICAL_OR", "bool")
def alike(m, kind):
    return Op(kind, [x := m.x(2, 3, 5), m.like(x, 3, 1)], [m.like(x, 2, 3, 5)])


@case("LOGICAL_NOT", "bool")
def negation(m, kind):
    return Op(kind, [m.x(9)], [m.x(9)])


@case("ADD_N", F, B)
def add_n(m, kind):
    return Op(kind, [x := m.x(900), m.like(x, 900), m.like(x, 900)], [m.x(900, reach=9)])


@case("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", F, B)
def compare(m, kind):
    return Op(kind, [m.x(30, 40), m.x(40)], [T("bool", (30, 40))])


@case("SELECT_V2", *ALL)
def select(m, kind):
    return Op(kind, [T("bool", (3, 1)), x := m.x(3, 4), m.like(x, 4)], [m.like(x, 3, 4)])


@case("QUANTIZE", *ALL)
def quantize(m, kind):
    out = m.x(2000, dtype=m.pick(B, S))
    out.zero = m.pick(out.zero, 7)
    return Op(kind, [m.x(2000)], [out])


@case("DEQUANTIZE", B, S)
def dequantize(m, kind):
    return Op(kind, [m.x(200)], [T(F, (200,))])


@case("CAST", F, B, S, "int32", "bool")
def cast(m, kind):
    return Op(kind, [T(m.dtype, (50,))], [T("int32" if m.dtype == F else m.pick(F, "int32", B), (50,))])


def _window(m, sizes, kernel, dilation=(1, 1)):
    """Options, and the sizes of the result."""
    stride, padding = (m.pick(1, 2, 3), m.pick(1, 2)), m.pick(0, 1)
    steps = [(n - padding * (k - 1) * d - 1) // s + 1 for n, k, d, s in zip(sizes, kernel, dilation, stride)]
    return {"padding": padding, "stride_h": stride[0], "stride_w": stride[1], **m.activation()}, steps


@case("CONV_2D DEPTHWISE_CONV_2D", *ALL)
def conv(m, kind):
    dilation, is_depthwise, x = (m.pick(1, 2), m.pick(1, 2)), kind != "CONV_2D", m.x(2, 10, 9, 4)
    options, steps = _window(m, (10, 9), (3, 2), dilation)
    options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    options |= {"depth_multiplier": 2} if is_depthwise else {}
    w = m.weights(1, 3, 2, 8, axis=3) if is_depthwise else m.weights(8, 3, 2, m.pick(4, 2), axis=0)
    bias = m.pick(m.bias(8, x, w), None, m.bias(8, x, w, "int32" if m.dtype == S and not is_depthwise else None))
    return Op(kind, [x, w, bias][: 2 + bool(bias)], [m.x(2, *steps, 8)], "Depthwise" * is_depthwise + "Conv2D", options)


@case("TRANSPOSE_CONV", *ALL)
def transpose_conv(m, kind):
    shape, kernel = (1, m.pick(9, 10), m.pick(7, 8), 5), (m.pick(2, 3, 4), 3)
    options, steps = _window(m, shape[1:3], kernel)
    x, w = m.x(1, *steps, 4), m.weights(5, *kernel, 4, axis=0)
    return Op(kind, [ints(*shape), w, x, m.bias(5, x, w)], [m.x(*shape)], "TransposeConv", options)


@case("AVERAGE_POOL_2D MAX_POOL_2D", *ALL)
@case("L2_POOL_2D", F)
def pool(m, kind):
    options, steps = _window(m, (10, 9), (3, 4))
    options |= {"filter_height": 3, "filter_width": 4}
    return Op(kind, [x := m.x(2, 10, 9, 8)], [m.like(x, 2, *steps, 8)], "Pool2D", options)


@case("FULLY_CONNECTED", *ALL)
def dense(m, kind):
    x, w = m.x(3, 20, 12), m.weights(30, 12, axis=m.pick(None, 0))
    bias = m.pick(m.bias(30, x, w), None, m.bias(30, x, w, "int32" if m.dtype == S else None))
    options = {"keep_num_dims": True, **m.activation()}
    return Op(kind, [x, w, bias], [m.x(3, 20, 30)], "FullyConnected", options)


@case("BATCH_MATMUL", *ALL)
def matmul(m, kind):
    options = {"adj_x": m.pick(False, True), "adj_y": m.pick(False, True)}
    a, b = m.x(2, 1, *(9, 5)[:: 1 - 2 * options["adj_x"]]), m.x(3, *(5, 8)[:: 1 - 2 * options["adj_y"]])
    return Op(kind, [a, b], [m.x(2, 3, 9, 8, reach=30)], "BatchMatMul", options)


@case("MEAN SUM", *ALL)
@case("REDUCE_MAX REDUCE_MIN", F, B)
@case("REDUCE_ALL", "bool")
def reduce(m, kind):
    axes, keeps, x = m.pick((1, 2), (-1,), (0, 2, 2)), m.pick(False, True), m.x(3, 5, 3, 20)
    shape = np.zeros(x.shape).sum(tuple(set(axes)), keepdims=keeps).shape
    out = m.like(x, *shape) if kind.startswith("REDUCE") else m.x(*shape, reach=20 if kind == "SUM" else 2)
    return Op(kind, [x, ints(*axes)], [out], "Reducer", {"keep_dims": keeps})


@case("ARG_MAX ARG_MIN", F, B)
def search(m, kind):
    table = kind.title().replace("_", "")
    return Op(kind, [m.x(4, 90, 3), ints(1)], [T("int32", (4, 3))], table, {"output_type": 2})


@case("L2_NORMALIZATION", F, B)
def normalize(m, kind):
    x = m.x(50, m.pick(1, 3, 30))
    return Op(kind, [x], [T(m.dtype, x.shape, 1 / 128 if m.dtype == B else None)], "L2Norm")


@case("CUMSUM", F, B)
def cumsum(m, kind):
    options = {"exclusive": m.pick(False, True), "reverse": m.pick(False, True)}
    return Op(kind, [m.x(4, 7, 9), ints(1)], [m.x(4, 7, 9, reach=15)], "Cumsum", options)


@case("RESIZE_BILINEAR", F, B)
@case("RESIZE_NEAREST_NEIGHBOR", *ALL)
def resize(m, kind):
    size, options = (m.pick(3, 10, 13), m.pick(1, 4, 14)), m.pick({}, {"align_corners": 1}, {"half_pixel_centers": 1})
    table = kind.title().replace("_", "")
    return Op(kind, [x := m.x(2, 5, 7, 3), ints(*size)], [m.like(x, 2, *size, 3)], table, options)


# By operator: its inputs with None for the tensor, the shapes of its outputs, and its options.
_SLICED = {"begin_mask": 1, "end_mask": 4, "shrink_axis_mask": 2}
MOVES = {
    "RESHAPE": ([None, ints(-1, 8)], [(24, 8)]),
    "EXPAND_DIMS": ([None, ints(-2)], [(4, 4, 3, 1, 4)]),
    "TRANSPOSE": ([None, ints(2, 0, 3, 1)], [(3, 4, 4, 4)]),
    "REVERSE_V2": ([None, ints(1, 2)], [(4, 4, 3, 4)]),
    "CONCATENATION": ([None, None], [(4, 4, 6, 4)], "Concatenation", {"axis": -2}),
    "PACK": ([None, None], [(4, 2, 4, 3, 4)], "Pack", {"axis": 1, "values_count": 2}),
    "UNPACK": ([None], [(4, 4, 4)] * 3, "Unpack", {"axis": 2, "num": 3}),
    "SPLIT": ([ints(1, shape=()), None], [(4, 2, 3, 4)] * 2, "Split", {"num_splits": 2}),
    "SPLIT_V": ([None, ints(1, -1), ints(-1, shape=())], [(4, 4, 3, 1), (4, 4, 3, 3)], "SplitV", {"num_splits": 2}),
    "PAD": ([None, ints(0, 0, 1, 2, 0, 1, 0, 0, shape=(4, 2))], [(4, 7, 4, 4)]),
    "MIRROR_PAD": ([None, ints(0, 0, 1, 2, 2, 0, 0, 0, shape=(4, 2))], [(4, 7, 5, 4)], "MirrorPad", {"mode": 0}),
    "DEPTH_TO_SPACE": ([None], [(4, 8, 6, 1)], "DepthToSpace", {"block_size": 2}),
    "SPACE_TO_BATCH_ND": ([None, ints(2, 3), ints(0, 0, 0, 0, shape=(2, 2))], [(24, 2, 1, 4)]),
    "BATCH_TO_SPACE_ND": ([None, ints(2, 2), ints(1, 1, 0, 1, shape=(2, 2))], [(1, 6, 5, 4)]),
    "BROADCAST_TO": ([None, ints(2, 4, 4, 3, 4)], [(2, 4, 4, 3, 4)]),
    "SLICE": ([None, ints(1, 0, 1, 2), ints(2, -1, 1, -1)], [(2, 4, 1, 2)]),
    "STRIDED_SLICE": (
        [None, ints(2, -1, 2, -1), ints(9, 0, 1, 0), ints(3, 1, -1, -2)],
        [(2, 3, 2)],
        "StridedSlice",
        _SLICED,
    ),
    "GATHER": ([None, ints(*[2, 0, 1] * 4, shape=(4, 3))], [(4, 4, 3, 4)], "Gather", {"axis": 2, "batch_dims": 1}),
    "GATHER_ND": ([None, ints(3, 1, 0, 2, shape=(2, 2))], [(2, 3, 4)]),
    "EMBEDDING_LOOKUP": ([ints(3, 0), None], [(2, 4, 3, 4)]),
}


@case(" ".join(MOVES), F, B)
def move(m, kind):
    (inputs, shapes, *options), x = MOVES[kind], m.x(4, 4, 3, 4)
    return Op(kind, [given or m.like(x, *x.shape) for given in inputs], [m.like(x, *s) for s in shapes], *options)


@case("SPACE_TO_DEPTH", B)
def space_to_depth(m, kind):
    return Op(kind, [x := m.x(2, 4, 6, 3)], [m.like(x, 2, 2, 3, 12)], "SpaceToDepth", {"block_size": 2})


@case("SQUEEZE", B)
def squeeze(m, kind):
    return Op(kind, [x := m.x(1, 4, 1)], [m.like(x, 1, 4)], "Squeeze", {"squeeze_dims": np.int32([-1])})


@case("PADV2", F, B)
def pad_with(m, kind):
    return Op(kind, [x := m.x(2, 3), ints(1, 0, 2, 1, shape=(2, 2)), m.like(x, 1)], [m.like(x, 3, 6)])


@case("FILL", F)
def fill(m, kind):
    return Op(kind, [ints(2, 3), m.x()], [m.x(2, 3)])


@case("BROADCAST_ARGS", "int32")
def shapes(m, kind):
    return [Op("SHAPE", [T(F, (2, 1, 4))], [shape := m.x(3)]), Op(kind, [shape, ints(5, 1)], [m.x(3)])]


@case("DYNAMIC_UPDATE_SLICE", F, B)
def update(m, kind):
    return Op(kind, [x := m.x(5, 3, 6), m.like(x, 2, 3, 3), bounded(T("int32", (3,)), -2, 6)], [m.like(x, 5, 3, 6)])


@case("SLICE", F)
def moving(m, kind):
    return Op(kind, [m.x(5, 6), bounded(T("int32", (2,)), 0, 3), ints(2, 3)], [m.x(2, 3)])


@case("SVDF", F, B)
def svdf(m, kind):
    kept = F if m.dtype == F else m.pick(B, S)
    x, features, times = m.x(2, 9), m.weights(12, 9), m.weights(12, 5, dtype=kept)
    state = m.x(2, 60, reach=12, dtype=kept, is_variable=True)
    if kept == S:
        times.data //= 8
    options = {"rank": 2, "fused_activation_function": 1}
    return Op(kind, [x, features, times, m.bias(6, state, times), state], [m.x(2, 6)], "SVDF", options)


@case("UNIDIRECTIONAL_SEQUENCE_LSTM", *ALL)
def lstm(m, kind):
    is_time_major, steps = m.pick(False, True), m.pick(1, 4, 4)
    leading = (steps, 2) if is_time_major else (2, steps)
    x, hidden = m.x(*leading, 7), m.x(2, 10, reach=1, is_variable=True)
    cell = T(
        F if m.dtype == F else S, (2, 10), None if m.dtype == F else 2.0 ** m.pick(-11, -12, -14), is_variable=True
    )
    forward, backward = ([m.weights(10, size) for _ in range(4)] for size in (7, 10))
    biases = [m.bias(10, x, w) for w in forward]
    inputs = [x, *forward, *backward, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    options = {"fused_activation_function": 4, "cell_clip": m.pick(0.0, 10.0, 0.8), "time_major": is_time_major}
    return Op(kind, inputs, [m.like(hidden, *leading, 10)], "UnidirectionalSequenceLSTM", options)
