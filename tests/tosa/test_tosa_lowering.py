"""Every op gives the interpreter's results after it is lowered, and natively. MLIR reads what is printed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyre
from common import transformed
from pyre.runtime.arrays import difference
from pyre.testing import assert_matches_interpreter
from pyre.text import print_op
from pyre_tosa.ops import tosa
from pyre_tosa.ops.base import TensorOp
from tosa.programs import CASES, F0, PROGRAMS, inputs_for, interpret, program, zp

each_program = pytest.mark.parametrize("text", PROGRAMS.values(), ids=PROGRAMS)


def assert_keeps_results(text, pipeline, inputs=None):
    inputs, module = inputs or inputs_for(text), transformed(text, pipeline)
    assert not difference(interpret(str(module), *inputs), interpret(text, *inputs))
    return str(module)


def test_the_cases_cover_every_op_on_tensors():
    names = {kind.name for kind in tosa.ops.values() if issubclass(kind, TensorOp)}
    assert names - {f"tosa.{case[0]}" for case in CASES} == {"tosa.const"}


@each_program
def test_lowering_keeps_results(text):
    assert "tosa." not in assert_keeps_results(text, "tosa-to-linalg")


@each_program
def test_the_host_gives_the_same_results(text):
    assert_matches_interpreter(text, inputs_for(text))


@each_program
def test_both_printed_forms_read_back(text):
    module = pyre.parse(text)
    assert str(pyre.parse(str(module))) == str(pyre.parse(print_op(module, generic=True))) == str(module)


@pytest.mark.parametrize("pipeline", ["", "tosa-optional-decompositions", "tosa-to-linalg"])
def test_mlir_reads_what_is_printed(mlir_opt, pipeline):
    text = "\n// -----\n".join(str(transformed(text, pipeline)) for text in PROGRAMS.values())
    for part in mlir_opt(text, "--split-input-file").split("// -----"):
        pyre.parse(part)


@st.composite
def transposed_axis(draw):
    size, kernel, stride = draw(st.integers(1, 4)), draw(st.integers(1, 5)), draw(st.integers(1, 4))
    before = draw(st.integers(1 - kernel, 4))
    after = draw(st.integers(max(1 - kernel, 1 - (size - 1) * stride - kernel - before), 4))
    return size, kernel, stride, before, after


@given(transposed_axis(), transposed_axis())
def test_transposed_convolutions_of_any_geometry(rows, columns):
    (height, ky, sy, top, bottom), (width, kx, sx, left, right) = rows, columns
    operands = [f"2x{height}x{width}x2xi8", f"3x{ky}x{kx}x2xi8", "3xi32", zp(11, "i8"), zp(-3, "i8")]
    result = f"2x{(height - 1) * sy + ky + top + bottom}x{(width - 1) * sx + kx + left + right}x3xi32"
    attrs = f"out_pad({[top, bottom, left, right]}) stride({[sy, sx]}) acc_type(i32)"
    text = program("transpose_conv2d", operands, result, attrs)
    assert_keeps_results(text, "tosa-to-linalg")
    assert "transpose_conv2d" not in assert_keeps_results(text, "tosa-optional-decompositions,tosa-validate")


def test_an_infinity_reaches_only_its_own_window_of_a_transposed_convolution():
    attrs = "out_pad([0, 0, 0, 0]) stride([1, 2]) acc_type(f32)"
    text = program("transpose_conv2d", ["1x1x2x1xf32", (1.0, "1x1x3x1xf32"), F0, F0, F0], "1x1x5x1xf32", attrs)
    x = np.array([np.inf, 1], np.float32).reshape(1, 1, 2, 1)
    assert interpret(transformed(text, "tosa-to-linalg"), x).ravel().tolist() == [np.inf, np.inf, np.inf, 1, 1]


@pytest.mark.parametrize(("element", "total", "point"), [("i8", "i32", 7), ("f16", "f16", 0.0), ("f32", "f32", 0.0)])
def test_a_depthwise_convolution_of_one_pixel_becomes_a_product(element, total, point):
    operands = [f"?x3x2x3x{element}", f"1x1x3x2x{element}", f"6x{total}", zp(point, element), zp(point, element)]
    attrs = f"pad([1, 0, 0, 2]) stride([1, 1]) dilation([1, 1]) acc_type({'i32' if total == 'i32' else 'f32'})"
    text = program("depthwise_conv2d", operands, f"?x4x4x6x{total}", attrs)
    assert "conv2d" not in assert_keeps_results(text, "tosa-optional-decompositions,tosa-validate")


def test_an_integer_convolution_multiplies_extended_bytes():
    attrs = "pad([1, 1, 1, 1]) stride([1, 1]) dilation([1, 1]) acc_type(i32)"
    text = program("conv2d", ["1x4x4x8xi8", "2x3x3x8xi8", "2xi32", zp(-128, "i8"), zp(0, "i8")], "1x4x4x2xi32", attrs)
    ops = transformed(text, "tosa-to-linalg").walk()
    product = next(op for op in ops if op.name == "linalg.generic")
    body = [op.name.removeprefix("arith.") for op in product.body.block if op.name != "arith.constant"]
    assert body == ["extsi", "subi", "extsi", "muli", "addi", "linalg.yield"]
    assert product.operands[0].made_by("tensor.pad").body.yielded[0].constant == -128


def test_dynamic_shapes_are_checked_at_each_call():
    text = """
    func.func @main(%x: tensor<?x?xf32>) -> tensor<?xf32> {
      %rows = tosa.dim %x axis(0) : (tensor<?x?xf32>) -> !tosa.shape<1>
      %columns = tosa.dim %x axis(1) : (tensor<?x?xf32>) -> !tosa.shape<1>
      %count = tosa.mul_shape %rows, %columns : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
      %flat = tosa.reshape %x, %count : (tensor<?x?xf32>, !tosa.shape<1>) -> tensor<?xf32>
      %tail = tosa.slice %flat, %columns, %rows : (tensor<?xf32>, !tosa.shape<1>, !tosa.shape<1>) -> tensor<?xf32>
      return %tail : tensor<?xf32>
    }"""
    messages = {"interpreter": "takes 1 from 6 on in dimension 0, which has only 6", "host": r"slice needs .* .1, 6."}
    for target, message in messages.items():
        run = pyre.compile(text, target, cache=False)
        assert run(np.arange(6, dtype=np.float32).reshape(2, 3)).tolist() == [3, 4]
        assert run(np.arange(6, dtype=np.float32).reshape(3, 2)).tolist() == [2, 3, 4]
        with pytest.raises(pyre.Error, match=message):
            run(np.zeros((1, 6), np.float32))


@pytest.mark.parametrize(("condition", "want"), [("true", [1, 1600]), ("false", [3, 120])])
def test_loops_and_branches(condition, want):
    text = f"""
    func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {{
      %limit = tosa.const values(dense<100> : tensor<1xi32>) : () -> tensor<1xi32>
      %square = tosa.const values(dense<{condition}> : tensor<1x1xi1>) : () -> tensor<1x1xi1>
      %0 = tosa.while_loop (%a = %x) : (tensor<2xi32>) -> tensor<2xi32> {{
        %most = tosa.reduce_max %a axis(0) : (tensor<2xi32>) -> tensor<1xi32>
        %more = tosa.greater %limit, %most : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
        tosa.yield %more : tensor<1xi1>
      }} do {{
      ^bb0(%a: tensor<2xi32>):
        %1 = tosa.cond_if %square (%b = %a) : tensor<1x1xi1> (tensor<2xi32>) -> tensor<2xi32> {{
        ^bb0(%b: tensor<2xi32>):
          %2 = tosa.mul %b, %b : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
          tosa.yield %2 : tensor<2xi32>
        }} else {{
        ^bb0(%b: tensor<2xi32>):
          %2 = tosa.add %b, %x : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
          tosa.yield %2 : tensor<2xi32>
        }}
        tosa.yield %1 : tensor<2xi32>
      }}
      return %0 : tensor<2xi32>
    }}"""
    x = np.array([1, 40], np.int32)
    for source, target in [(text, "interpreter"), (transformed(text, "tosa-to-linalg"), "interpreter"), (text, "host")]:
        assert pyre.compile(source, target, cache=False)(x).tolist() == want


def test_the_pass_itself_needs_ranks():
    with pytest.raises(pyre.Error, match=r"tosa.abs cannot be lowered with the dynamic type tensor<\*xf32>"):
        transformed(program("abs", ["*xf32"], "*xf32"), "tosa-to-linalg")


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_a_custom_op_is_named_when_it_must_run(target):
    text = program("custom", ["2xf32"], "2xf32", 'operator_name("gelu") domain_name("acme") implementation_attrs("")')
    with pytest.raises(pyre.Error, match=r"'acme\.gelu' has no implementation"):
        pyre.compile(text, target, cache=False)(np.zeros(2, np.float32))
