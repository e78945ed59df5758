"""Programs with dynamic sizes compile once, and agree with the interpreter on each shape and on what is refused."""

import re

import numpy as np
import pytest

import pyre
from common import symbolic_executable, transformed
from pyre.passes import PassManager, name_sizes
from pyre.runtime.arrays import difference
from std.any_shape import assert_agrees, assert_lowered_agrees, variants
from tosa.programs import CASES, F0, inputs_for, interpret, program


def loosened(case):
    """The case with `?` for every size of its arguments and results."""
    op, operands, result, *attrs = case

    def loose(type):
        return re.sub(r"\d+x", "?x", type)

    return program(op, [loose(x) if isinstance(x, str) else x for x in operands], loose(result), *attrs)


@pytest.mark.parametrize("case", CASES, ids=[f"{case[0]}-{i}" for i, case in enumerate(CASES)])
def test_every_op(case):
    assert assert_agrees(loosened(case), *variants(inputs_for(program(*case))))


def test_lowering_keeps_dynamic_sizes_as_mlir_writes_them(mlir_opt):
    lowered = [str(transformed(loosened(case), "tosa-to-linalg")) for case in CASES]
    mlir_opt("\n// -----\n".join(lowered), "--split-input-file")
    for case, text in zip(CASES, lowered):
        assert_lowered_agrees(loosened(case), text, *variants(inputs_for(program(*case))))


def test_a_dynamic_quantized_tensor_is_lowered_as_its_integers():
    type = "?x!quant.uniform<i8:f32,0.5>"
    lowered = transformed(program("reverse", [type], type, "axis(0)"), "tosa-to-linalg")
    assert str(lowered.functions[0].function_type) == "(tensor<?xi8>) -> tensor<?xi8>"
    assert interpret(lowered, np.int8([1, 2, 3])).tolist() == [3, 2, 1]


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def with_shapes(body, result="?x?"):
    """`%m` and `%n` are the sizes of `%x`, and `%1` and so on are constant shapes."""
    one = "!tosa.shape<1>"
    numbers = "\n".join(
        f"%{n} = tosa.const_shape {{values = dense<{n}> : tensor<1xindex>}} : () -> S1" for n in (0, 1, 2, 3)
    )
    text = f"""func.func @main(%x: T) -> tensor<{result}xf32> {{
      {numbers}
      %m = tosa.dim %x {{axis = 0 : i32}} : (T) -> {one}
      %n = tosa.dim %x {{axis = 1 : i32}} : (T) -> {one}
      {body}
      return %r : tensor<{result}xf32>
    }}"""
    return re.sub(r"\bS(\d)", r"!tosa.shape<\1>", re.sub(r"\bT\b", "tensor<?x?xf32>", text))


MATRICES = [[ramp(m, n)] for m in (0, 1, 2, 5, 12) for n in (1, 3, 4, 31)]


@pytest.mark.parametrize(
    "function",
    [
        *(f"{name}_shape %m, %n : (S1, S1)" for name in ("add", "sub", "mul", "max", "min", "mod", "div_floor")),
        "div_ceil_shape %n, %3 : (S1, S1)",
        "div_ceil_shape %n, %less : (S1, S1)",
        "exp2_shape %m : (S1)",
        "log2_floor_shape %n : (S1)",
        "log2_ceil_shape %n : (S1)",
    ],
)
def test_shape_functions(function):
    body = f"""%less = tosa.sub_shape %m, %2 : (S1, S1) -> S1
      %k = tosa.{function} -> S1
      %times = tosa.concat_shape %1, %k : (S1, S1) -> S2
      %r = tosa.tile %x, %times : (T, S2) -> T"""
    assert assert_agrees(with_shapes(body), *MATRICES)


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("%s = tosa.concat_shape %n, %m : (S1, S1) -> S2\n%r = tosa.reshape %x, %s : (T, S2) -> T", "?x?"),
        ("%r = tosa.reshape %x, %m : (T, S1) -> tensor<?xf32>", "?"),
        (
            """%rest = tosa.sub_shape %0, %1 : (S1, S1) -> S1
            %s = tosa.concat_shape %2, %rest, %m : (S1, S1, S1) -> S3
            %r = tosa.reshape %x, %s : (T, S3) -> tensor<2x?x?xf32>""",
            "2x?x?",
        ),
        (
            """%value = tosa.const values(dense<7.0> : tensor<1xf32>) : () -> tensor<1xf32>
            %gap = tosa.sub_shape %n, %m : (S1, S1) -> S1
            %s = tosa.concat_shape %0, %gap, %m, %1 : (S1, S1, S1, S1) -> S4
            %r = tosa.pad %x, %s, %value : (T, S4, tensor<1xf32>) -> T""",
            "?x?",
        ),
        (
            """%table = tosa.const values(dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>) : () -> tensor<4xf32>
            %r = tosa.slice %table, %n, %1 : (tensor<4xf32>, S1, S1) -> tensor<1xf32>""",
            "1",
        ),
        (
            """%s = tosa.concat_shape %1, %m, %n, %1 : (S1, S1, S1, S1) -> S4
            %image = tosa.reshape %x, %s : (T, S4) -> tensor<1x?x?x1xf32>
            %scale = tosa.concat_shape %n, %1, %3, %m : (S1, S1, S1, S1) -> S4
            %none = tosa.concat_shape %0, %0 : (S1, S1) -> S2
            %r = tosa.resize %image, %scale, %none, %none mode<BILINEAR>
              : (tensor<1x?x?x1xf32>, S4, S2, S2) -> tensor<1x?x?x1xf32>""",
            "1x?x?x1",
        ),
        (
            """%t = tosa.transpose %x perms([1, 0]) : (T) -> T
            %sum = tosa.add %x, %t : (T, T) -> T
            %r = tosa.sub %sum, %x : (T, T) -> T""",
            "?x?",
        ),
    ],
    ids=["reshape", "drop", "rest", "pad", "slice", "resize", "broadcasts"],
)
def test_sizes_as_operands(body, result):
    assert assert_agrees(with_shapes(body, result), *MATRICES, [ramp(3, 3)])


def test_sizes_that_do_not_broadcast_are_named():
    add = symbolic_executable(program("add", ["?xf32", "?xf32"], "?xf32"))
    with pytest.raises(pyre.Error, match=r"tosa.add needs arg0_0 = 1 or arg0_0 = arg1_0 or arg1_0 = 1, where"):
        add(ramp(2), ramp(5))


def test_branches_loops_and_variables():
    text = """
    tosa.variable @kept = dense<1.0> : tensor<2x3xf32>
    func.func @main(%x: T, %y: T, %flag: tensor<?xi1>) -> (T, T) {
      %one = tosa.const values(dense<1> : I) : () -> I
      %end = tosa.const values(dense<4> : I) : () -> I
      %loop:2 = tosa.while_loop (%i = %one, %a = %x) : (I, T) -> (I, T) {
        %more = tosa.greater %end, %i : (I, I) -> tensor<i1>
        tosa.yield %more : tensor<i1>
      } do {
      ^bb0(%i: I, %a: T):
        %next = tosa.add %i, %one : (I, I) -> I
        %sum = tosa.add %a, %x : (T, T) -> T
        tosa.yield %next, %sum : I, T
      }
      %r = tosa.cond_if %flag : tensor<?xi1> -> T {
        tosa.yield %loop#1 : T
      } else {
        %flipped = tosa.reverse %x axis(1) : (T) -> T
        tosa.yield %flipped : T
      }
      %old = tosa.variable_read @kept : T
      tosa.variable_write @kept, %y : T
      return %r, %old : T, T
    }"""
    text = re.sub(r"\bI\b", "tensor<i32>", re.sub(r"\bT\b", "tensor<?x?xf32>", text))
    calls = [[x, ramp(2, 3) * len(x), np.array([len(x) % 2 == 0])] for (x,) in MATRICES]
    wrong = [[ramp(2, 2), ramp(3, 2), np.array([True])], [ramp(2, 2), ramp(2, 3), np.array([True, True])]]
    assert assert_agrees(text, *wrong, *calls) == 16


LOOP = """func.func @main(%x: T, %y: T) -> T {
      %one = tosa.const values(dense<1> : I) : () -> I
      %end = tosa.const values(dense<4> : I) : () -> I
      %loop:2 = tosa.while_loop (%i = %one, %a = %x) : (I, T) -> (I, T) {
        %more = tosa.greater %end, %i : (I, I) -> tensor<i1>
        tosa.yield %more : tensor<i1>
      } do {
      ^bb0(%i: I, %a: T):
        %next = tosa.add %i, %one : (I, I) -> I
        %sum = OP : (T, T) -> T
        tosa.yield %next, %sum : I, T
      }
      return %loop#1 : T }"""
BRANCH = """func.func @main(%x: T, %y: T) -> T {
      %s = tosa.reduce_sum %x axis(0) : (T) -> tensor<1xf32>
      %t = tosa.reduce_sum %y axis(0) : (T) -> tensor<1xf32>
      %f = tosa.greater %s, %t : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xi1>
      %r = tosa.cond_if %f : tensor<1xi1> -> T { tosa.yield %x : T } else { tosa.yield %y : T }
      %e = tosa.exp %r : (T) -> T
      return %e : T }"""


@pytest.mark.parametrize(
    "text",
    [LOOP.replace("OP", "tosa.add %a, %y"), LOOP.replace("OP", "tosa.concat %a, %y axis(0)"), BRANCH],
    ids=["broadcast", "concat", "branch"],
)
def test_a_loop_or_a_branch_may_change_a_size(text, mlir_opt):
    text = re.sub(r"\bI\b", "tensor<i32>", re.sub(r"\bT\b", "tensor<?xf32>", text))
    calls = [[ramp(m), ramp(n)] for m in (0, 1, 3, 7) for n in (1, 3, 7)]
    assert assert_agrees(text, *calls)
    assert_lowered_agrees(text, mlir_opt(str(transformed(text, "tosa-to-linalg"))), *calls)


@pytest.mark.parametrize("pipeline", ["tosa-validate", "canonicalize", "tosa-optional-decompositions"])
def test_passes_take_symbolic_sizes(pipeline):
    for case in CASES:
        if case[0] in ("transpose_conv2d", "transpose", "rfft2d", "depthwise_conv2d"):
            name_sizes(module := pyre.parse(loosened(case)))
            PassManager().run(module, pipeline)
            inputs = inputs_for(program(*case))
            assert not difference(interpret(module, *inputs), interpret(program(*case), *inputs))


def test_a_global_average_sums_each_window_at_once():
    x = ramp(2, 300, 200, 3)
    pool = "kernel([300, 201]) stride([1, 1]) pad([0, 0, 1, 1]) acc_type(f32)"
    got = interpret(program("avg_pool2d", ["2x300x200x3xf32", F0, F0], "2x1x2x3xf32", pool), x)
    np.testing.assert_allclose(got, np.tile(x.mean((1, 2), np.float64, keepdims=True), (1, 1, 2, 1)), 1e-6)


def test_an_infinite_weight_skips_the_gaps_of_a_transposed_convolution():
    attrs = "out_pad([0, 0, 0, 0]) stride([1, 3]) acc_type(f32)"
    text = program("transpose_conv2d", ["1x1x?x1xf32", "1x1x?x1xf32", F0, F0, F0], "1x1x?x1xf32", attrs)
    x, weight = np.float32([[1, 2], [np.inf, 1]]).reshape(2, 1, 1, 2, 1)
    assert symbolic_executable(text)(x, weight).ravel().tolist() == [np.inf, 1, 0, np.inf, 2]
