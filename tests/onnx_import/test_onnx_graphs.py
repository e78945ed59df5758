"""Graphs, their scopes and their functions."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import pyre
from onnx_models import assert_matches_reference, one_node, parsed


def test_one_compile_serves_every_named_size():
    model = parsed("main (float[n, 3] x, float[3] b) => (float[n, 3] y) { s = Add(x, b)  y = Relu(s) }")
    calls = [{"x": np.linspace(-2, 2, 3 * n, dtype="f4").reshape(n, 3), "b": np.ones(3, "f4")} for n in (0, 1, 7)]
    assert_matches_reference(model, *calls)


def test_a_local_function_gets_its_attributes():
    model = parsed(
        """main (float[4] x) => (float[4] y) { y = mine.Scale<by = 3.0>(x) }
        <domain: "mine", opset_import: ["": 21]>
        Scale<by>(a) => (b) { k = Constant<value_float: float = @by>()  b = Mul(a, k) }""",
        mine=1,
    )
    assert pyre.compile(model)(x=np.arange(4, dtype="f4")).tolist() == [0, 3, 6, 9]


def test_an_error_names_the_node():
    model, _ = one_node("Add", np.zeros(3, "f4"), np.zeros(4, "f4"), name="join")
    with pytest.raises(pyre.Error, match=r"join \(Add\): error: cannot broadcast"):
        pyre.compile(model)


def graph(nodes, functions="", opset=21):
    return parsed(f"main (float[2] x, int64[2] k) => (float[2] y) {{ {nodes} }} {functions}", opset, mine=1)


def function(name, nodes):
    return f'<domain: "mine", opset_import: ["": 21, "mine": 1]> {name}(a) => (b) {{ {nodes} }}\n'


def run(model):
    return pyre.compile(model, "interpreter")(np.float32([1, -2]), np.int64([0, 1])).tolist()


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x)", r"y \(Add\).* 1 inputs, and its operator takes at least 2"),
        ("y = Add(x, k)", r"A and B must have one type, not tensor\(float\) and tensor\(int64\)"),
        ('y = Add(x, "")', "its input B is missing"),
        ("y = Sqrt(k)", r"its input X cannot be a tensor\(int64\)"),
        ("s = SequenceEmpty()  y = Neg(s)", "cannot be a sequence"),
        ("y = Cast(x)", "its attribute 'to' is missing"),
        ('y = Cast<to = "float">(x)', "'to' must be of type INT, not STRING"),
        ("y = Neg<twice = 1>(x)", "has no attribute 'twice'"),
        ("y, z = Neg(x)", "has 2 outputs"),
        ("y = Neg(z)", "no node, input or weight gives 'z'"),
        ("y = Neg(z)  z = Neg(y)", "has a cycle"),
        ("y = Neg(x)  y = Relu(x)", "both give 'y'"),
    ],
)
def test_a_malformed_node(nodes, message):
    with pytest.raises(pyre.Error, match=message):
        run(graph(nodes))


def test_all_unsupported_operators_are_listed():
    branch = "g () => (float[2] t) { t = Inner(z) }"
    nodes = f"z = mine.F(x)  c = Outer(z)  y = If(c) <then_branch = {branch}, else_branch = {branch}>"
    with pytest.raises(pyre.Error, match=r"3 operators .* mine.Deep \(at 'b'\), Outer \(at 'c'\), Inner \(at 't'\)"):
        run(graph(nodes, function("F", "b = mine.Deep(a)")))


def test_nodes_may_be_out_of_order_or_unused():
    chain = "  ".join(f"v{i} = Identity(v{i + 1})" for i in range(3000))
    model = graph(f"y = Neg(v0)  {chain}  v3000 = Relu(x)  unused = Unknown(x)")
    model.graph.initializer.append(helper.make_tensor("words", TensorProto.STRING, [1], [b"unused"]))
    assert run(model) == [-1, 0]


@pytest.mark.parametrize("indices", [[1], [[1]]])
def test_a_weight_may_be_sparse(indices):
    model = graph("y = Add(x, w)")
    parts = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2]))
    assert run(model) == [1, 3]


def test_functions_that_would_never_end_are_refused():
    with pytest.raises(pyre.Error, match="the function F calls itself"):
        run(graph("y = mine.F(x)", function("F", "b = mine.G(a)") + function("G", "b = mine.F(a)")))
    doubling = [function(f"F{i}", f"c = mine.F{i + 1}(a)  b = mine.F{i + 1}(c)") for i in range(30)]
    with pytest.raises(pyre.Error, match="once each call of a function is written out"):
        run(graph("y = mine.F0(x)", "".join(doubling) + function("F30", "b = Neg(a)")))


def test_operator_sets_that_are_old_or_too_new():
    assert run(graph("y = Add<broadcast = 1>(x, x)", opset=6)) == [2, -4]
    with pytest.raises(pyre.Error, match="operator set 999"):
        run(graph("y = Neg(x)", opset=999))


def test_functions_pass_on_defaults_graphs_and_omitted_inputs():
    head = '<domain: "mine", opset_import: ["": 21, "mine": 1]'
    functions = f"""
    {head}> Limit<by: float = 2.0>(a, low) => (b) {{ c = Clip(a, low)  b = mine.Times<k: float = @by>(c) }}
    {head}> Times<k>(a) => (b) {{ c = Constant<value_float: float = @k>()  b = Mul(a, c) }}
    {head}, overload: "other"> Times(a) => (b) {{ b = Neg(a) }}
    {head}> Either<first>(a) => (b) {{
        s = ReduceSum<keepdims = 0>(a)  c = Cast<to = 9>(s)
        b = If(c) <then_branch: graph = @first, else_branch = g () => (float[2] e) {{ e = Identity(a) }}> }}"""
    assert run(graph("y = mine.Limit(x)", functions)) == [2, -4]
    assert run(graph("z = Constant<value_float = 0.0>()  y = mine.Limit<by = 5.0>(x, z)", functions)) == [5, 0]
    assert run(graph("y = mine.Times:other(x)", functions)) == [-1, 2]
    own_a = "a = Abs(x)  y = mine.Either<first = g () => (float[2] t) { t = Add(a, a) }>(x)"
    assert run(graph(own_a, functions)) == [2, 4]
