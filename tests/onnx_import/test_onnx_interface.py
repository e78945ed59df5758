"""A model's names in Python and in the commands, ONNX Runtime's interface, ONNX's own, and a plugin's rules."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import pyre
import pyre_onnx
from onnx_models import parsed
from pyre.testing import run_command
from pyre_onnx import InferenceSession, NodeArg, backend

A, B = np.float32([[5, 7]]), np.float32([[1, 2]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def subtraction(a="a", b="b", y="y", shapes=(["n", 2], ["n", 2]), outputs=None):
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in zip((a, b), shapes)]
    results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 2]) for name in outputs or [y]]
    graph = helper.make_graph([helper.make_node("Sub", [a, b], [y])], "g", inputs, results)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def command(*words):
    outcome = run_command(*words)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


@pytest.mark.parametrize(
    "names", [("1", "0", "495"), ("arg1", "input.1", "file"), ("a=b:0", "*/ é", "/out/Add_output_0")], ids=range(3)
)
def test_names_stay_as_they_are(names):
    a, b, y = names
    onnx.save(subtraction(*names), "m.onnx")
    run = pyre.compile(Path("m.onnx"))
    assert run.names == {"main": {"inputs": {a: 0, b: 1}, "results": {y: 0}}}
    assert run(**{b: B, a: A}).tolist() == [[4, 5]]
    np.savez("x.npz", **{b: B, a: A})
    command("compile", "m.onnx", "-o", "m.pyre")
    for file in ("m.onnx", "m.pyre"):
        command("run", file, "--input", "x.npz", "--output", "y.npz")
        assert {name: x.tolist() for name, x in np.load("y.npz").items()} == {y: [[4, 5]]}
    command("compile", "m.onnx", "--shape", f"{a}=3x2", "-o", "m.o")
    assert Path("m.h").read_text().count("*/") == Path("m.h").read_text().count("/*")


def test_the_header_tells_the_names():
    onnx.save(subtraction("left", "right", "gap/0"), "m.onnx")
    command("compile", "m.onnx", "--target", "riscv32", "--shape", "right=3x2", "-o", "m.o")
    assert "/* in0: left */\n/* in1: right */\n/* out0: gap/0 */\n" in Path("m.h").read_text()
    assert "IN0_COUNT 6\n#define MODEL_MAIN_IN0_SHAPE {3, 2}\n" in Path("m.h").read_text()
    assert "ASSERTION" not in Path("m.h").read_text()  # the size that both share is fixed for both


def test_an_output_may_be_an_input_or_be_listed_twice():
    run = pyre.compile(subtraction(outputs=["y", "a", "y"]))
    assert [x.tolist() for x in run(A, B)] == [[[4, 5]], [[5, 7]], [[4, 5]]]
    assert run.names["main"]["results"] == {"y": 0, "a": 1}


@pytest.mark.parametrize("size", ["?", "", None, "None", "-1", -1, "*"])
def test_a_size_without_a_real_name_is_its_own(size):
    assert pyre.compile(subtraction(shapes=[[size, size]] * 2))(A.repeat(3, 0), B).shape == (3, 2)


@pytest.mark.parametrize("size", ["unk__1", "past + 1", "max", "data0", "{0}", "arg0_0", "größe", "x"])
def test_any_text_may_name_a_size(size):
    module = pyre.parse(subtraction(shapes=[[size, 2]] * 2))
    assert pyre.compile(str(module))(A, B).tolist() == [[4, 5]]


@pytest.mark.parametrize("target", ["host", "interpreter", "riscv32", "spirv"])
def test_the_commands(target, runnable):
    runnable(target)
    onnx.save(subtraction(), "m.onnx")
    values = ["--target", target, "--input", "1x2xf32=5 7", "--input", "1x2xf32=1 2"]
    assert command("run", "m.onnx", *values) == command("run", "m.onnx", *values, "--check-each") == "1x2xf32=4.0 5.0\n"
    assert "stablehlo.subtract" in command("opt", "m.onnx", "--cse", "--check-each")
    command("compile", "m.onnx", "--target", target, "-o", "m.pyre")
    command("bench", "m.onnx", *values, "--seconds", "0")


@pytest.mark.parametrize("words", [["bench", "--top", "0"], ["view"]])
def test_timing_needs_no_inputs_for_a_table_of_two_rows(words):
    text = "main (int64[9, n] kinds) => (float[9, n] y) <float[2] table = {1, 2}> { y = Gather(table, kinds) }"
    onnx.save(parsed(text), "m.onnx")
    command(*words, "m.onnx", "--seconds", "0")
    assert "out of range" in run_command(*words, "m.onnx", "--input", "random").stderr


def test_a_session_is_like_onnx_runtimes():
    onnx.save(model := subtraction(outputs=["y", "a"]), "m.onnx")
    options = pyre_onnx.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = 1, pyre_onnx.GraphOptimizationLevel.ORT_ENABLE_ALL
    for source in ("m.onnx", Path("m.onnx"), model.SerializeToString()):
        session = InferenceSession(source, options, providers=["CPUExecutionProvider"])
        assert session.get_inputs() == [NodeArg(name, "tensor(float)", ["n", 2]) for name in "ab"]
        assert [each.name for each in session.get_outputs()] == ["y", "a"]
        assert [x.tolist() for x in session.run(None, {"b": B, "a": A})] == [[[4, 5]], [[5, 7]]]
        assert [x.tolist() for x in session.run(["a"], {"b": B, "a": [[1, 2]]})] == [[[1, 2]]]


@pytest.mark.parametrize(
    ("outputs", "feed", "message"),
    [
        (["z"], {"a": A, "b": B}, "no output 'z'"),
        (None, {"a": A, "c": B}, "no input 'c'"),
        (None, {"a": A}, "nothing is given for the input 'b'"),
        (None, {"a": A, "b": B.astype("f8")}, "input 1 is 'b'"),
        (None, [A, B], "must be a dict"),
        (None, {}, "nothing is given for the inputs 'a', 'b'"),
        ("y", {"a": A, "b": B}, "a list of the outputs' names or None first, not str"),
    ],
)
def test_a_bad_call_of_a_session(outputs, feed, message):
    with pytest.raises(pyre.Error, match=message):
        InferenceSession(subtraction()).run(outputs, feed)


def test_one_name_is_one_size_except_in_a_session():
    feed = {"a": A.repeat(3, 0), "b": B}
    with pytest.raises(pyre.Error, match="n = 3"):
        pyre.compile(subtraction())(**feed)
    assert InferenceSession(subtraction()).run(None, feed)[0].tolist() == [[4, 5]] * 3


def test_a_session_that_refuses_unequal_sizes_of_one_name_says_so():
    with pytest.raises(pyre.Error) as caught:
        InferenceSession(subtraction()).run(None, {"a": A.repeat(3, 0), "b": B.repeat(2, 0)})
    assert str(caught.value).endswith("note: the model's size n is 3 in 'a', but 2 in 'b'")


def test_a_session_takes_no_compiled_program():
    pyre.compile(subtraction(), "interpreter").save("m.pyre")
    with pytest.raises(pyre.Error, match="is a compiled program"):
        InferenceSession("m.pyre")


def test_a_sequence_that_outruns_a_table_of_positions_is_told_the_limit():
    model = parsed("""main (float[n] x) => (float[n] y) <float[4] table = {1, 2, 3, 4}, int64[1] start = {0}> {
        end = Shape(x)
        positions = Slice(table, start, end)
        y = Add(x, positions)
    }""")
    with pytest.raises(pyre.Error, match=r"needs n <= 4 .*where n = 5"):
        pyre.compile(model)(np.zeros(5, np.float32))


def test_a_session_takes_a_rank_from_the_call():
    model = subtraction(shapes=[None, None])
    with pytest.raises(pyre.Error, match="rank is not declared"):
        pyre.compile(model)
    session = InferenceSession(model)
    assert [session.run(None, {"a": a, "b": B[0]})[0].tolist() for a in (A, A[0])] == [[[4, 5]], [4, 5]]


def test_an_input_with_an_initializer_is_a_weight_until_a_session_is_given_it():
    model = subtraction(shapes=[[1, 2]] * 2)
    model.graph.initializer.append(onnx.numpy_helper.from_array(B, "b"))
    assert pyre.compile(model)(A).tolist() == [[4, 5]]
    session = InferenceSession(model)
    assert [[x.name for x in xs] for xs in (session.get_inputs(), session.get_overridable_initializers())] == [
        ["a"],
        ["b"],
    ]
    assert [session.run(None, feed)[0].tolist() for feed in ({"a": A}, {"a": A, "b": A})] == [[[4, 5]], [[0, 0]]]


def test_a_session_notices_that_its_file_has_changed():
    onnx.save(subtraction(), "m.onnx")
    session = InferenceSession("m.onnx")
    onnx.save(subtraction(y="other"), "m.onnx")
    assert session.run(None, {"a": A, "b": B})[0].tolist() == [[4, 5]]
    with pytest.raises(pyre.Error, match="has changed"):
        session.run(None, {"a": A.repeat(3, 0), "b": B})


def test_the_standard_back_end():
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:1")
    prepared = backend.prepare(subtraction())
    assert prepared.run([A, B])[0].tolist() == prepared.run({"b": B, "a": A})["y"].tolist() == [[4, 5]]
    assert backend.run_model(subtraction(), [B, A], target="interpreter").y.tolist() == [[-4, -5]]
    assert backend.run_node(helper.make_node("Reshape", ["x", "s"], ["y"]), [A, np.array([2])])[0].tolist() == [5, 7]


def test_a_plugin_adds_a_rule_and_the_cache_follows_it():
    Path("acme-1.dist-info").mkdir()
    Path("acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    Path("acme-1.dist-info/entry_points.txt").write_text("[pyre.onnx]\ncom.acme = acme\n")
    model = parsed("main (float[1] x) => (float[1] y) { y = com.acme.Shift<by = 2.0>(x) }", com_acme=1)
    onnx.save(model, "m.onnx")
    for body, answer in ("x + by", "1xf32=7.0\n"), ("x - 2 * by", "1xf32=1.0\n"):
        text = f"import pyre_onnx\npyre_onnx.rule('Shift', domain='com.acme')(lambda x, *, by: {body})"
        Path("acme.py").write_text(text)
        words = [sys.executable, "-m", "pyre", "run", "m.onnx", "--input", "1xf32=5"]
        assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == answer


def test_a_session_accepts_onnx_runtimes_other_settings():
    pyre_onnx.set_default_logger_severity(3)
    options, run_options = pyre_onnx.SessionOptions(), pyre_onnx.RunOptions()
    options.add_free_dimension_override_by_name("n", 1)
    run_options.log_severity_level = 3
    session = InferenceSession(subtraction(), options, disabled_optimizers=["ConstantFolding"], enable_fallback=False)
    session.set_providers(["CPUExecutionProvider"])
    assert session.run(None, {"a": A, "b": B}, run_options)[0].tolist() == [[4, 5]]


def test_a_session_takes_any_rank_for_a_scalar():
    session = InferenceSession(subtraction(shapes=[["n", 2], []]))
    assert [session.run(None, {"a": A, "b": b})[0].tolist() for b in (B[0, 0], B[0])] == [[[4, 6]], [[4, 5]]]


@pytest.mark.parametrize(
    "body",
    [
        "y = Squeeze(x)",
        """n = Shape<end = 1>(x)  one = Constant<value_ints = [1]>()  c = Equal(n, one)
        y = If(c) <then_branch = a () => (float[?] t) { t = Squeeze(x) },
                   else_branch = b () => (float[?, ?] e) { e = Identity(x) }>""",
    ],
    ids=["Squeeze", "If"],
)
def test_a_session_compiles_for_a_size_that_decides_a_rank(body):
    session = InferenceSession(parsed(f"main (float[n, m] x) => (y) {{ {body} }}"))
    for x in (np.ones(shape, "f4") for shape in [(2, 3), (1, 3), (1, 4), (1, 1)]):
        assert session.run(None, {"x": x})[0].shape == x.squeeze().shape


def test_the_latest_rule_from_outside_counts_and_must_give_tensors():
    script = """
import onnx.parser, pyre, pyre_onnx
model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g (float[1] x) => (y) { y = Softmax(x) }')
for rule in (lambda x: x + 1), (lambda x: x + 2), (lambda x: 3):
    pyre_onnx.rule("Softmax", domain="")(rule)
    try:
        print(pyre.compile(model, "interpreter")([5.0]))
    except pyre.Error as error:
        print(error.message)
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert lines.splitlines() == ["[6.]", "[7.]", "its rule must give a tensor or a tuple of tensors, not int"]
