"""Operators that move elements, and arithmetic on shapes."""

import numpy as np
import pytest

import pyre
from common import symbolic_executable
from onnx_models import (
    Fixed,
    assert_matches_reference,
    case,
    floats,
    ints,
    one_node,
    op_names,
    parsed,
    runtime,
    with_known_lists,
)

X, END = floats(2, 3, 5), 2**63 - 1


def data(*numbers):
    return np.array(numbers, "i8")


def both_ways(operator, *inputs, **options):
    """Each list is a weight in one case, and an argument in the other."""
    return [
        case(operator, *(kind(*x) if isinstance(x, list) else x for x in inputs), **options) for kind in (ints, data)
    ]


CASES = [
    *both_ways("Reshape", X, [0, -1, 3]),
    *both_ways("Reshape", floats(0, 3), [3, 0], allowzero=1),
    *both_ways("Squeeze", floats(1, 3, 1), [-1]),
    *both_ways("Unsqueeze", X, [-1, 1]),
    *both_ways("Expand", floats(3, 1), [2, 1, 4]),
    *both_ways("Tile", X, [2, 1, 3]),
    *both_ways("ConstantOfShape", [2, 0, 3]),
    *both_ways("Slice", X, [1, -4], [END, -1], [1, -1]),
    *both_ways("Slice", X, [-1, 9], [-END, 0], [1, 2], [-1, -2]),
    *both_ways("Slice", X, [-9], [-END], [2], [-1], oracle=runtime),
    *both_ways("Slice", X, [4], [2], [2]),
    *both_ways("Split", X, [1, 0, 4], axis=-1, outputs=3),
    *both_ways("Pad", X, [1, -1, 2, 1], np.array(7, "f4"), [1, -1], oracle=runtime),
    *(each for mode in ("reflect", "edge", "wrap") for each in both_ways("Pad", X, [0, 1, 2, 0, 0, 3], mode=mode)),
    *both_ways("Pad", X, [0, 0, -2, 0, 0, 2], mode="reflect", oracle=runtime),
    *both_ways("Pad", floats(2, 0), [0, 1, 0, 2]),
    *both_ways("Gather", X, [-1, 0, 2], axis=2),
    case("Gather", X, ints(-2, -1), axis=1),
    case("Gather", X, Fixed(-1), axis=1),
    case("Slice", X, starts=[1], ends=[1000], axes=[2], opset=9),
    case("Pad", X, pads=[0, 0, 1, 0, 2, 0], value=2.0, opset=10),
    case("Split", X, axis=2, num_outputs=2, outputs=2),
    case("Split", X, axis=1, outputs=3, opset=11),
    case("Unsqueeze", X, axes=[0, 4], opset=11),
    case("Flatten", X, axis=-1),
    case("Transpose", X),
    case("Concat", X, floats(2, 0, 5), floats(2, 4, 5), axis=-2),
    case("DepthToSpace", floats(1, 8, 2, 3), blocksize=2, mode="CRD"),
    case("SpaceToDepth", floats(1, 3, 4, 6), blocksize=2),
    case("Trilu", X, np.array(-1), upper=0),
    case("EyeLike", floats(3, 4), k=1),
    case("Shape", X, start=-2),
    case("Range", *(np.array(n) for n in (10, 3, -3))),
    case("Range", *(np.array(n, "f4") for n in (1, 2.2, 0.25))),
    case("OneHot", data(0, -1, 5), np.array(4), np.array([2, 7], "f4"), axis=0, oracle=runtime),
    case("GatherElements", X, data([[-1, 0]], [[2, 2]]), axis=2, oracle=runtime),
    case("GatherND", X, data([[1], [-1]], [[0], [2]]), batch_dims=1),
    case("ScatterElements", floats(2, 5), data([1, 1, -1]), floats(1, 3), axis=1, reduction="add", oracle=runtime),
    case("ScatterND", X, data([1, -1], [0, 0]), floats(2, 5), reduction="max"),
    case("TensorScatter", floats(2, 4, 3), floats(2, 2, 3), data(3, 1), mode="circular", opset=24),
    case("ReverseSequence", X, data(2, 3), batch_axis=0, time_axis=1),
]


@pytest.mark.parametrize(("target", "dynamic"), [("interpreter", False), ("host", True)])
@pytest.mark.parametrize(("operator", "inputs", "options", "oracle"), CASES)
def test_operator(operator, inputs, options, oracle, target, dynamic):
    model, arrays = with_known_lists(*one_node(operator, *inputs, dynamic=dynamic, **options))
    assert_matches_reference(model, arrays, target=target, oracle=oracle)


@pytest.mark.parametrize(
    ("start", "end", "step"), [(1, END, 1), (-3, -1, 1), (0, 10**9, 2), (-1, -END, -1), (-4, -9, -2), (3, 0, -1)]
)
def test_one_slice_serves_every_length(start, end, step):
    model, _ = one_node("Slice", floats(9), ints(start), ints(end), ints(0), ints(step), dynamic=True)
    assert_matches_reference(model, *({"x0": floats(n)} for n in (0, 1, 2, 3, 4, 11)), oracle=runtime)


@pytest.mark.parametrize(
    ("operator", "inputs", "options"),
    [
        ("Gather", [X, data(0, 3)], {"axis": 1}),
        ("Gather", [X, data(-4)], {"axis": 1}),
        ("Gather", [X, data(1 << 32)], {}),
        ("Gather", [X, ints(1, 2)], {}),
        ("Gather", [floats(0, 3), data(0)], {}),
        ("GatherElements", [X, data([[5]])], {"axis": 2}),
        ("GatherND", [X, data(1, 3)], {}),
        ("ScatterElements", [X, data([[-3]]), floats(1, 1, 1)], {}),
        ("ScatterND", [X, data([1, 3]), floats(1, 5)], {}),
        ("ReverseSequence", [X, data(1, 2, 3)], {}),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_an_index_out_of_range_is_an_error(operator, inputs, options, dynamic):
    model, arrays = with_known_lists(*one_node(operator, *inputs, dynamic=dynamic, **options))
    with pytest.raises(pyre.Error, match=rf"(?s)(?=.*\({operator}\)).*out of range"):
        pyre.compile(model)(**arrays)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("Reshape", [X, data(7, -1)], {}, r"= 30 at y0 \(Reshape\)"),
        ("Reshape", [X, ints(-1, -1)], {}, "does not tell what -1 stands for"),
        ("Squeeze", [X, ints(1)], {}, "cannot drop dimension 1, whose size is 3"),
        ("Squeeze", [X, data(1)], {}, "cannot take these sizes"),
        ("Expand", [X, data(4, 5)], {}, "cannot take these sizes"),
        ("ConstantOfShape", [data(-1)], {}, "negative"),
        ("Slice", [X, data(0), data(1), data(0), data(0)], {}, "the step 0"),
        ("Split", [X, data(1, 2)], {"outputs": 2}, "have 3 elements in all, and the axis 2"),
        ("Range", [np.array(0), np.array(1), np.array(0)], {}, "the step 0"),
        ("Pad", [floats(0), ints(1, 1)], {"mode": "edge"}, "cannot pad an empty dimension"),
    ],
)
def test_refusals(operator, inputs, options, message):
    model, arrays = one_node(operator, *inputs, **options)
    with pytest.raises(pyre.Error, match=message):
        pyre.compile(model)(**arrays)


SHAPE_ARITHMETIC = {
    "heads": "k = Gather(s, first)  n = Gather(s, second)  t = Concat<axis = 0>(k, n, two, rest)  y = Reshape(x, t)",
    "product": "front = Slice(s, first, two)  m = ReduceProd(front)  t = Concat<axis = 0>(m, rest)  y = Reshape(x, t)",
    "expansion": """t = Concat<axis = 0>(rest, s)  rank = Shape(t)
        ones = ConstantOfShape<value = int64[1] {1}>(rank)  open = Equal(t, rest)  u = Where(open, ones, t)
        y = Expand(x, u)""",
    "half": "n = Gather(s, second)  m = Div(n, two)  y = Slice(x, first, m, second)",
    "largest": """f = Cast<to = 1>(s)  g = ReduceMax(f)  n = Cast<to = 7>(g)  y = Slice(x, first, n, second)""",
    "floats": """n = Gather(s, second)  f = Cast<to = 1>(n)  three = Constant<value_floats = [3.0]>()  q = Div(f, three)
        up = Ceil(q)  m = Cast<to = 7>(up)  y = Slice(x, first, m, second)""",
}


@pytest.mark.parametrize("name", SHAPE_ARITHMETIC)
def test_arithmetic_on_shapes_leaves_nothing(name):
    model = parsed(
        f"""main (float[b, n, 6] x) => (y)
        <int64[1] first = {{0}}, int64[1] second = {{1}}, int64[1] two = {{2}}, int64[1] rest = {{-1}}>
        {{ s = Shape(x)  {SHAPE_ARITHMETIC[name]} }}"""
    )
    moving = {"stablehlo.reshape", "stablehlo.slice", "stablehlo.broadcast_in_dim"}
    assert set(op_names(model)) <= {*moving, "size.require", "func.return"}
    assert_matches_reference(model, *({"x": floats(b, n, 6)} for b, n in [(1, 1), (2, 7), (3, 6)]))


def test_a_shape_may_be_partly_data():
    """What is known of it stays known, and a number that is used twice is one symbol."""
    model = parsed(
        """main (float[n] x, int64[1] count) => (y, z) {
        s = Shape(x)  t = Concat<axis = 0>(count, s)  y = Expand(x, t)  z = ConstantOfShape(t) }"""
    )
    assert op_names(model).count("size.bind") == 1
    y, z = symbolic_executable(model)(floats(4), data(3))
    assert y.shape == z.shape == (3, 4)


def test_a_table_that_is_cut_to_the_length_does_not_stretch():
    """So no size is a choice of two, and positions from the table need no check."""
    model = parsed(
        """main (float[n, 2] x) => (y)
        <int64[4] places = {0, 1, 2, 3}, float[4, 2] table = {1, 2, 3, 4, 5, 6, 7, 8}, int64[1] first = {0}> {
        n = Shape<end = 1>(x)  at = Slice(places, first, n)  rows = Gather(table, at)  y = Add(x, rows) }"""
    )
    assert "broadcast(" not in str(pyre.parse(model)) and "cf.assert" not in op_names(model)
    assert_matches_reference(model, *({"x": floats(n, 2)} for n in (0, 1, 2, 4)))
    with pytest.raises(pyre.Error, match=r"at y \(Add\), where n = 5"):
        symbolic_executable(model)(floats(5, 2))
