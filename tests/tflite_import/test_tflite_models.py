"""Whole models: what a caller is told, batches, control flow, state, weights, and files that are wrong."""

import contextlib
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pyre
from pyre.ir import Patterns
from pyre.passes import rewrite
from pyre.plugin import Entry, Extension, hookimpl
from pyre.registry import registry
from pyre.testing import run_command
from pyre_tflite.ops import RULES
from tflite_cases import CASES, graph_of
from tflite_models import Graph, Op, T, ints, single, write

F = "float32"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def floats(*numbers):
    return T(F, (len(numbers),), data=np.float32(numbers))


def refusal(data):
    with pytest.raises(pyre.Error) as caught:
        pyre.compile(data, cache=False)
    assert not isinstance(caught.value, pyre.InternalError)
    return str(caught.value)


def header(data, *flags):
    Path("model.tflite").write_bytes(data)
    outcome = run_command("compile", "model.tflite", "--target", "riscv32", "-o", "model.o", *flags)
    assert outcome.status == 0, outcome.stderr
    return Path("model.h").read_text()


def classifier():
    image = T("uint8", (1, 2, 3), 0.5, 130, name="serving_image:0", free_batch=True)
    row, scores = (
        T("uint8", (1, 6), 0.5, 130, free_batch=True),
        T("uint8", (1, 2), 0.25, 3, name="out", free_batch=True),
    )
    weights = T("uint8", (2, 6), 0.5, 100, data=np.uint8([[101] * 6, [100, 102, 100, 100, 100, 99]]))
    ops = Op("RESHAPE", [image, ints(-1, 6)], [row]), Op("FULLY_CONNECTED", [row, weights], [scores])
    return write(single(*ops), signatures=[("serving_default", 0, ["image"], ["scores"])])


def test_python_is_told_names_shapes_and_scales():
    pyre.compile(classifier()).save("model.pyre")
    model = pyre.load("model.pyre")
    assert [*model.functions] == ["main"]
    (image,), (scores,) = model.inputs(), model.outputs("main")
    assert [*vars(image).values()] == ["image", np.uint8, (None, 2, 3), None, 0.5, 130]
    assert [*vars(scores).values()] == ["scores", np.uint8, (None, 2), None, 0.25, 3]
    batch = np.uint8([[[131, 133, 130], [130, 130, 132]], [[0] * 3] * 2, [[255] * 3] * 2])
    assert model(image=batch).tolist() == [[9, 7], [0, 0], [255, 128]]
    assert model.run("main", {"serving_image:0": batch[:1]})[0].tolist() == [[9, 7]]


def test_an_object_has_the_batch_size_of_the_file_unless_it_is_given_another():
    text = header(classifier())
    for line in ("IN0_SHAPE {1, 2, 3}", 'IN0_NAME "image"', "IN0_SCALE 5.00000000e-01f", "OUT0_ZERO_POINT (3)"):
        assert f"#define MODEL_MAIN_{line}\n" in text
    assert "OUT0_COUNT 10\n" in header(classifier(), "--shape", "image=5x2x3")


def test_a_quantized_type_tells_its_scale_too():
    type = "tensor<2x!quant.uniform<i8:f32, 0.5:-3>>"
    (x,) = pyre.compile(f"func.func @main(%x: {type}) -> {type} {{ return %x : {type} }}", "interpreter").inputs()
    assert (x.name, x.count, x.scale, x.zero_point) == ("x", 2, 0.5, -3)


def test_a_model_that_needs_its_batch_size_keeps_that_of_the_file():
    model = pyre.compile(write(single(Op("SHAPE", [T(F, (2, 3), free_batch=True)], [T("int32", (2,))]))), "interpreter")
    assert model.inputs()[0].shape == (2, 3)


def test_a_size_that_may_vary_follows_from_the_inputs():
    rows = T(F, (1, 2), free_batch=True)
    graph = Graph([x := T(F, (1, 6))], [rows, x, floats(7)], [Op("RESHAPE", [x, ints(-1, 2)], [rows])])
    results = pyre.compile(write(graph))(np.float32([range(6)]))
    assert [y.tolist() for y in results] == [[[0, 1], [2, 3], [4, 5]], [[*range(6)]], [7]]


def test_the_text_of_a_model_is_read_back():
    for data in (classifier(), counter(), write(graph_of("lstm-UNIDIRECTIONAL_SEQUENCE_LSTM-int8", 1))):
        assert str(pyre.parse(text := str(pyre.parse(data)))) == text


def handle():
    return Op("VAR_HANDLE", [], [T("resource")], "VarHandle", {"shared_name": "total"})


def counter():
    """`add` adds to a variable that starts at [1, 2] for as long as it is below a limit, and `peek` reads it."""
    step, limit, old, new, turns = T(F, (2,)), T(F), T(F, (2,)), T(F, (2,)), T("int32")
    start = Op("CALL_ONCE", [], [], "CallOnce", {"init_subgraph_index": 1})
    outer, first, peeked = handle(), handle(), handle()
    loop = {"cond_subgraph_index": 2, "body_subgraph_index": 3}
    looped = Op(
        "WHILE",
        [*outer.outputs, step, limit, ints(0, shape=())],
        [T("resource"), T(F, (2,)), T(F), turns],
        "While",
        loop,
    )
    main = Graph([step, limit], [turns], [start, outer, looped])
    init = Graph([], [], [first, Op("ASSIGN_VARIABLE", [*first.outputs, floats(1, 2)], [])])
    state, now, most, goes = [T("resource"), T(F, (2,)), T(F), T("int32")], T(F, (2,)), T(F), T("bool")
    test = [
        Op("READ_VARIABLE", state[:1], [now]),
        Op("REDUCE_MAX", [now, ints(0)], [most]),
        Op("LESS", [most, state[2]], [goes]),
    ]
    turn = [
        Op("READ_VARIABLE", state[:1], [old]),
        Op("ADD", [old, state[1]], [new]),
        Op("ASSIGN_VARIABLE", [state[0], new], []),
    ]
    body = Graph(state, [*state[:3], turns], [*turn, Op("ADD", [state[3], ints(1, shape=())], [turns])])
    peek = Graph([], [now], [start, peeked, Op("READ_VARIABLE", peeked.outputs, [now])])
    signatures = [("add", 0, ["step", "limit"], ["turns"]), ("peek", 4, [], ["total"])]
    return write(main, init, Graph(state, [goes], test), body, peek, signatures=signatures)


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_signatures_share_a_variable_that_a_loop_changes(target):
    model = pyre.compile(counter(), target)
    assert [*model.functions] == ["main", "add", "peek"]
    assert model(np.float32([1, 3]), np.float32(10)) == 3
    assert model.run("add", {"limit": np.float32(12), "step": np.float32([0, 1])}) == [1]
    assert model.run("peek", [])[0].tolist() == [4, 12]
    model.reset()
    assert model.run("peek", [])[0].tolist() == [1, 2]


def test_a_branch():
    branches = [single(Op(kind, [T(F, (2,))], [T(F, (2,))])) for kind in ("NEG", "SQUARE")]
    choice = Op(
        "IF", [T("bool", (1,)), T(F, (2,))], [T(F, (2,))], "If", {"then_subgraph_index": 1, "else_subgraph_index": 2}
    )
    model = pyre.compile(write(single(choice), *branches))
    assert [model(np.array([flag]), np.float32([2, 3])).tolist() for flag in (True, False)] == [[-2, -3], [4, 9]]


@pytest.mark.parametrize(
    "weights",
    [
        T("int8", (2, 3), [0.5, 2], data=np.int8([[2, -4, 6], [1, 0, -3]])),
        T("int4", (2, 3), [0.5, 2], data=np.uint8([0xC2, 0x16, 0xD0])),
        T("float16", (2, 3), data=np.float16([[1, -2, 3], [2, 0, -6]])),
    ],
)
@pytest.mark.parametrize("is_explicit", [False, True])
def test_floats_meet_narrow_weights(weights, is_explicit):
    before = [Op("DEQUANTIZE", [weights], [T(F, (2, 3))])] * is_explicit
    product = Op(
        "FULLY_CONNECTED", [T(F, (1, 3)), before[0].outputs[0] if before else weights, floats(1, 2)], [T(F, (1, 2))]
    )
    assert pyre.compile(write(single(*before, product)), "interpreter")(np.float32([[1, 10, 100]])).tolist() == [
        [282, -596]
    ]


X = np.float32([[-1.5, 0, 2], [0.5, -4, 3]])
SLICED = {"ellipsis_mask": 2, "new_axis_mask": 1, "begin_mask": 4, "end_mask": 4}


@pytest.mark.parametrize(
    ("kind", "operands", "options", "expected"),
    [
        ("SIGN", [], (), np.sign(X)),
        ("POW", [floats(2)], (), X**2),
        ("RELU_N1_TO_1", [], (), X.clip(-1, 1)),
        ("RELU_0_TO_1", [], (), X.clip(0, 1)),
        ("GELU", [], (), [[-0.10021, 0, 1.9545], [0.34573, -0.00013, 2.99595]]),
        ("GELU", [], ("Gelu", {"approximate": True}), [[-0.10043, 0, 1.9546], [0.34571, -0.00007, 2.99636]]),
        ("TILE", [ints(2, 3)], (), np.tile(X, (2, 3))),
        ("REDUCE_PROD", [ints(0)], (), X.prod(0)),
        ("MIRROR_PAD", [ints(1, 0, 2, 3)], ("MirrorPad", {"mode": 1}), np.pad(X, [(1, 0), (2, 3)], "symmetric")),
        ("STRIDED_SLICE", [ints(0, 0, 0)] * 2 + [ints(1, 1, -2)], ("StridedSlice", SLICED), X[None, ..., ::-2]),
    ],
)
def test_what_only_the_full_tflite_has(kind, operands, options, expected):
    data = write(single(Op(kind, [T(F, X.shape), *operands], [T(F, np.shape(expected))], *options)))
    np.testing.assert_allclose(pyre.compile(data, "interpreter")(X), expected, atol=1e-5)


def test_space_to_batch_pads_with_the_zero_point():
    op = Op("SPACE_TO_BATCH_ND", [T("int8", (1, 3, 1), 1, 7), ints(2), ints(1, 0)], [T("int8", (2, 2, 1), 1, 7)])
    assert pyre.compile(write(single(op)), "interpreter")(np.int8([[[1], [2], [3]]])).ravel().tolist() == [7, 2, 1, 3]


def supply(module):
    patterns = Patterns()

    @patterns("tosa.custom")
    def twice(op, build):
        return (
            build("tosa.add", *op.operands * 2, type=op.result.type) if op.attrs["operator_name"] == "Twice" else None
        )

    rewrite(module, patterns)


class Supplier:
    @hookimpl
    def pyre_passes(self):
        return [Entry("supply", f"{__name__}:supply")]

    @hookimpl
    def pyre_extensions(self):
        return [Extension("tosa-custom", "supply")]


def test_an_object_calls_c_for_a_custom_operator(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(write(single(Op("Twice", [T(F, (2,))], [T(F, (2,))]))))
    assert run_command("compile", model, "--target", "riscv32", "-o", tmp_path / "m.o").status == 0
    assert "void TFL_Twice(const float *in0, float *out0);" in (tmp_path / "m.h").read_text()


@pytest.mark.posix
def test_a_custom_operator_gets_uint8_as_the_file_has_it(tool):
    x, y = T("uint8", (2,), 0.5, 3), T("uint8", (2,), 0.5, 3)
    Path("m.tflite").write_bytes(write(single(Op("Half", [x], [y]))))
    assert run_command("compile", "m.tflite", "-o", "m.o").status == 0
    Path("main.c").write_text("""#include "m.h"
    void TFL_Half(const uint8_t *in0, uint8_t *out0) { out0[0] = in0[0] / 2, out0[1] = in0[1] / 2; }
    static _Alignas(16) char arena[MODEL_MAIN_ARENA_BYTES + 1];
    int main(void) {
      uint8_t x[] = {10, 200}, y[2];
      return model_main(x, y, arena) || y[0] != 5 || y[1] != 100;
    }""")
    subprocess.run([tool("cc"), "main.c", "m.o", "-o", "main"], check=True)
    assert subprocess.run(["./main"], check=False).returncode == 0


def test_a_custom_operator_is_named_unless_a_plugin_supplies_it():
    data = write(single(Op("Twice", [T(F, (2,))], [T(F, (2,), name="doubled")])))
    assert "doubled (CUSTOM)" in refusal(data) and "'TFL.Twice' has no implementation" in refusal(data)
    with registry().including(Supplier()):
        assert pyre.compile(data, cache=False)(np.float32([1, 2])).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (Op("UNIQUE", [T(F, (2,))], [T(F, (2,), name="y")]), "y (UNIQUE): error: this operator is not supported"),
        (Op("NEG", [T("string", (2,), name="x")], [T(F, (2,))]), "the tensor 'x' is of STRING, which is not supported"),
        (Op("NEG", [T(F, (2,))], [T(F, (3,), name="y")]), "'y' is declared as tensor<3xf32>, but gets tensor<2xf32>"),
        (Op("NEG", [T(F, (3,), data=np.float32([1]))], [T(F, (3,))]), "has 4 of its 12 bytes"),
        (Op("MUL", [T(F, (2,))], [T(F, (2,))]), "it cannot have 1 inputs"),
        (Op("MUL", [T(F, (2,)), None], [T(F, (2,))]), "it lacks an input"),
        (Op("RELU", [T("int8", (2,), 1)], [T("int8", (2,))]), "it needs a scale and a zero point"),
        (Op("TRANSPOSE", [T(F, (2,)), T("int32", (1,))], [T(F, (2,))]), "constant integers for its permutation"),
        (Op("CALL_ONCE", [], [], "CallOnce", {"init_subgraph_index": 0}), "its subgraphs run themselves"),
    ],
)
def test_a_wrong_model(op, message):
    assert message in refusal(write(single(op)))


def test_the_manual_lists_every_operator():
    page = (Path(__file__).parents[2] / "docs/tflite.md").read_text(encoding="utf-8")
    table = page[page.index("| Family") : page.index("## Results")]
    assert {*re.findall(r"`(\w+)`", table), "CUSTOM"} == {*RULES}


def test_a_cut_or_damaged_file_is_a_diagnostic():
    data, rng = classifier(), random.Random(0)
    for size in range(8, len(data) - 16, 7):
        assert "cut short" in (message := refusal(data[:size])) or "cannot read" in message
    Path("model.tflite").write_text("no model")
    assert "model.tflite is not a TFLite model" in run_command("run", "model.tflite").stderr
    for name in CASES:
        damaged = bytearray(write(graph_of(name)))
        damaged[rng.randrange(8, len(damaged))] = rng.choice([0, 1, 2, 127, 255])
        with contextlib.suppress(pyre.Error):
            try:
                pyre.parse(damaged)
            except pyre.InternalError as error:
                pytest.fail(f"{name}: {error}")


PROGRAM = """
#include "model.h"
static const float frames[2][MODEL_MAIN_IN0_COUNT] = {FRAMES};
static _Alignas(16) char state[MODEL_STATE_BYTES], arena[MODEL_MAIN_ARENA_BYTES + 1];
static int8_t input[MODEL_MAIN_IN0_COUNT], output[MODEL_MAIN_OUT0_COUNT];
static float reals[2][MODEL_MAIN_OUT0_COUNT];

static void call(int number, long a, const void *b, long c) {
  register long a0 __asm__("a0") = a, a1 __asm__("a1") = (long)b, a2 __asm__("a2") = c, a7 __asm__("a7") = number;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
}

void _start(void) {
  int status = 0;
  model_reset(state);
  for (int frame = 0; frame < 2; frame++) {
    for (int i = 0; i < MODEL_MAIN_IN0_COUNT; i++) {
      float steps = frames[frame][i] / MODEL_MAIN_IN0_SCALE;
      input[i] = (int)(steps + (steps < 0 ? -0.5f : 0.5f)) + MODEL_MAIN_IN0_ZERO_POINT;
    }
    status |= model_main(input, output, state, arena);
    for (int i = 0; i < MODEL_MAIN_OUT0_COUNT; i++)
      reals[frame][i] = (output[i] - MODEL_MAIN_OUT0_ZERO_POINT) * MODEL_MAIN_OUT0_SCALE;
  }
  call(64, 1, reals, sizeof reals);
  call(93, status, 0, 0);
}"""


def test_a_c_program_streams_frames_through_an_lstm(tool):
    header(data := write(graph_of("lstm-UNIDIRECTIONAL_SEQUENCE_LSTM-int8", 1)))
    model = pyre.compile(data, "interpreter")
    (x,), (y,) = model.inputs(), model.outputs()
    frames = np.random.default_rng(0).uniform(-1.5, 1.5, (2, *x.shape)).astype(F)
    rows = ", ".join(str(frame.ravel().tolist()).replace("[", "{").replace("]", "}") for frame in frames)
    Path("main.c").write_text(PROGRAM.replace("FRAMES", rows))
    flags = (
        "-march=rv32im -mabi=ilp32 -O2 -ffreestanding -nostdlib -mno-relax -Wall -Werror main.c model.o -lgcc -o main"
    )
    subprocess.run([tool("riscv64-unknown-elf-gcc"), *flags.split()], check=True)
    printed = subprocess.run([tool("qemu-riscv32"), "main"], capture_output=True, check=True).stdout

    def step(frame):
        stored = model((np.round(frame / x.scale) + x.zero_point).astype(x.dtype))
        return (stored.astype(F) - y.zero_point) * np.float32(y.scale)

    expected = [step(frame) for frame in frames]
    np.testing.assert_array_equal(np.frombuffer(printed, F).reshape(2, *y.shape), expected)
    model.reset()
    assert (step(frames[1]) != expected[1]).any()  # so the second frame did see the first
