"""Branches, loops and sequences, against ONNX Runtime."""

import numpy as np
import pytest

import pyre
from onnx_models import assert_matches_reference, parsed, runtime
from pyre_onnx.importer import imported


def matrices(*rows):
    return [{"x": np.arange(3 * n, dtype="f4").reshape(n, 3) - 4} for n in rows]


def model_of(body, outputs="y", inputs="", opset=21):
    weights = "int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0}, float half = {0.5}"
    model = parsed(f"main (float[n, 3] x{inputs}) => ({outputs}) <{weights}, bool yes = {{1}}> {{ {body} }}", opset)
    for value in model.graph.output:
        value.ClearField("type")
    return model


ROWS = "shape = Shape(x)  rows = Gather(shape, zero)"
TURN = "int64 i, bool go"
GRAPHS = {
    "branch on data": """s = ReduceSum<keepdims = 0>(x)  c = Greater(s, half)
        y = If(c) <then_branch = a () => (float[?, ?] t) { t = Concat<axis = 0>(x, x) },
                   else_branch = b () => (float[?, ?] e) { e = Neg(x) }>""",
    "branch on a size": f"""{ROWS}  c = Greater(rows, two)
        y = If(c) <then_branch = a () => (float[?, ?] t) {{ t = Add(x, x) }},
                   else_branch = b () => (float[?, ?] e) {{ e = Neg(x) }}>""",
    "lists of two lengths": f"""{ROWS}  c = Greater(rows, two)
        s = If(c) <then_branch = a () => (seq(float) t) {{ m = Neg(x)  t = SequenceConstruct(x, m) }},
                   else_branch = b () => (seq(float) e) {{ e = SequenceConstruct(x) }}>
        y = ConcatFromSequence<axis = 1>(s)""",
    "counted": f"""{ROWS}  last, y = Loop(rows, , half) <body = b ({TURN}, float v) => (bool go, float w, float[3] p) {{
        row = Gather(x, i)  w = Add(v, v)  p = Mul(row, w) }}>""",
    "ends early": f"""{ROWS}  ten = Constant<value_int = 10>()
        y = Loop(ten, yes) <body = b ({TURN}) => (bool on, float[?, 3] p) {{
        on = Less(i, rows)  f = Cast<to = 1>(i)  p = Add(x, f) }}>""",
    "no count": f"""{ROWS}  y = Loop(, yes) <body = b ({TURN}) => (bool on, int64 p) {{
        on = Less(i, rows)  p = Mul(i, i) }}>""",
    "grows": f"""{ROWS}  y = Loop(rows, yes, x) <body = b ({TURN}, float[?, 3] v) => (bool go, float[?, 3] w) {{
        m = Neg(v)  w = Concat<axis = 0>(m, x) }}>""",
    "appends twice": f"""e = SequenceEmpty()
        s = Loop(two, yes, e) <body = b ({TURN}, seq(float) v) => (bool go, seq(float) w) {{
        f = Cast<to = 1>(i)  p = Add(x, f)  w = SequenceInsert(v, p, zero) }}>
        y = ConcatFromSequence<axis = -1, new_axis = 1>(s)""",
    "repeats rows": f"""{ROWS}  e = SequenceEmpty()  pieces = SplitToSequence(x)
        s = Loop(rows, yes, e) <body = b ({TURN}, seq(float) v) => (bool go, seq(float) w) {{
        row = SequenceAt(pieces, i)  k = Unsqueeze(i, first)  u = Constant<value_ints = [1]>()
        times = Concat<axis = 0>(k, u)  p = Tile(row, times)  w = SequenceInsert(v, p) }}>
        y = ConcatFromSequence<axis = 0>(s)""",
    "uneven pieces": """s = SplitToSequence(x, two)
        m = SequenceMap(s, half) <body = b (float[?, 3] p, float h) => (float[?, 3] q) { q = Mul(p, h) }>
        l = SequenceLength(m)  at = Sub(l, one)  p = SequenceAt(m, at)  r = SequenceErase(m, zero)
        t = SequenceInsert(r, x, at)  u = SequenceInsert(t, p, zero)  y = ConcatFromSequence<axis = 0>(u)""",
    "scan": """start = ReduceSum<keepdims = 0>(x)
        last, y = Scan(start, x, x) <num_scan_inputs = 2, scan_input_directions = [0, 1], scan_output_axes = [1],
        scan_output_directions = [1], body = b (float s, float[3] p, float[3] q) => (float t, float[3] o) {
        t = Add(s, half)  d = Sub(p, q)  o = Mul(d, t) }>""",
    "optional": """o = Optional(x)  c = OptionalHasElement(o)
        y = If(c) <then_branch = a () => (float[?, ?] t) { t = OptionalGetElement(o) },
                   else_branch = b () => (float[?, ?] e) { e = Neg(x) }>""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_one_compile_serves_every_size(name):
    assert_matches_reference(model_of(GRAPHS[name]), *matrices(1, 2, 5), oracle=runtime)


@pytest.mark.parametrize("name", ["counted", "scan", "branch on a size", "appends twice", "lists of two lengths"])
def test_static_shapes_need_no_size_from_data(name):
    model = model_of(GRAPHS[name])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 4
    assert "size.bind" not in str(imported(model).build())
    assert_matches_reference(model, *matrices(4), oracle=runtime, target="interpreter")


@pytest.mark.parametrize(("name", "shape"), [("counted", (0, 3)), ("scan", (3, 0)), ("grows", (0, 3))])
def test_a_loop_may_have_no_turn(name, shape):
    assert pyre.compile(model_of(GRAPHS[name]))(**matrices(0)[0]).shape == shape


def test_a_squeeze_that_depends_on_a_size_needs_it_to_be_1():
    run = pyre.compile(
        model_of(f"""{ROWS}  c = Equal(rows, one)
        y = If(c) <then_branch = a () => (float[3] t) {{ t = Squeeze(x, first) }},
                   else_branch = b () => (float[?, 3] e) {{ e = Identity(x) }}>""")
    )
    assert run(**matrices(1)[0]).tolist() == [-4, -3, -2]
    with pytest.raises(pyre.Error):
        run(**matrices(2)[0])


def test_the_first_scan_has_batches_with_their_own_lengths():
    model = parsed(
        """main (int64[b] lengths, float[b, 2] start, float[b, n, 2] x) => (float[b, 2] last, float[b, n, 2] y) {
        last, y = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
        body = b (float[2] s, float[2] p) => (float[2] t, float[2] o) { t = Add(s, p)  o = Neg(t) }> }""",
        8,
    )
    x = np.arange(16, dtype="f4").reshape(2, 4, 2)
    assert_matches_reference(model, {"lengths": np.int64([4, 2]), "start": x[:, 0] * 9, "x": x}, oracle=runtime)


def test_a_position_out_of_range_is_an_error():
    run = pyre.compile(model_of("s = SplitToSequence(x)  y = SequenceAt(s, two)"))
    with pytest.raises(pyre.Error, match="out of range"):
        run(**matrices(2)[0])


@pytest.mark.parametrize("bad", ["then", "else"])
def test_sizes_that_do_not_fit_a_branch_fail_only_the_calls_that_take_it(bad):
    good = "else" if bad == "then" else "then"
    run = pyre.compile(
        model_of(
            f"""y = If(c) <{good}_branch = a () => (float[?] t) {{ t = Gather<axis = 1>(x, two) }},
            {bad}_branch = b () => (float[?] e) {{ far = Add(two, two)  e = Gather<axis = 1>(x, far) }}>""",
            inputs=", bool c",
        )
    )
    assert run(c=good == "then", **matrices(2)[0]).tolist() == [-2, 1]
    with pytest.raises(pyre.Error, match=r"e \(Gather\).*out of range"):
        run(c=bad == "then", **matrices(2)[0])


def test_a_shape_may_have_a_difference_beside_minus_one():
    body = """n = Shape<end = 1>(x)  fewer = Sub(n, one)  rest = Sub(first, one)
    shape = Concat<axis = 0>(fewer, rest)  y = Reshape(x, shape)"""
    assert_matches_reference(model_of(body), *matrices(2, 4), oracle=runtime)


def test_a_size_from_a_branch_is_a_number_once_the_shapes_are_given(runnable):
    runnable("riscv32")
    model = model_of(f"""{ROWS}  c = Less(rows, two)
    y = If(c) <then_branch = a () => (float[?, 3] t) {{ t = Neg(x) }},
               else_branch = b () => (float[?, 3] e) {{ e = Concat<axis = 0>(x, x) }}>""")
    assert_matches_reference(model, *matrices(1, 2), oracle=runtime, target="riscv32")


def test_a_bare_machine_refuses_a_size_from_data(runnable):
    runnable("riscv32")
    with pytest.raises(pyre.Error, match=r"at \(NonZero\).*this size comes from data"):
        pyre.compile(model_of("at = NonZero(x)  y = ReduceSum(at)"), "riscv32")(**matrices(2)[0])


def test_a_split_by_a_fill_gives_pieces_of_a_known_size():
    """So PyTorch writes `repeat_interleave`."""
    body = f"""{ROWS}  n = Shape<end = 1>(x)  ones = ConstantOfShape<value = int64[1] {{1}}>(n)
    counts = Range(zero, rows, one)  times = SplitToSequence(counts, ones)  lines = SplitToSequence(x, ones)
    none = SequenceEmpty()  unit = Constant<value_ints = [1]>()
    all = Loop(rows, yes, none) <body = b ({TURN}, seq(float[?, 3]) s) => (bool on, seq(float[?, 3]) t) {{
        on = Identity(go)  k = SequenceAt(times, i)  line = SequenceAt(lines, i)  size = Concat<axis = 0>(k, unit)
        copies = Expand(line, size)  t = SequenceInsert(s, copies) }}>
    y = ConcatFromSequence<axis = 0>(all)"""
    assert_matches_reference(model_of(body), *matrices(1, 2, 5), oracle=runtime)
