"""Hypothesis strategies for whole programs. Each gives the text of one, and inputs for its @main."""

import numpy as np
from hypothesis import strategies as st

import pyre
from common import tensor
from fuzz import contractions, structured  # noqa: F401  (they add their recipes)
from fuzz.builder import Program
from fuzz.recipes import grow
from pyre.runtime.arrays import random_array
from pyre.target.convention import outer_signature
from tosa import programs as tosa

seeds, sizes = st.integers(0, 2**32), st.integers(2, 6)


def with_inputs(draw, text):
    types = outer_signature(pyre.parse(text).symbol("main")).inputs
    return text, [random_array(type, draw(seeds)) for type in types]


def function(arguments, lines, results):
    """`arguments` and `results` have a type for each name."""
    declared, types = ", ".join(f"{name}: {type}" for name, type in arguments.items()), ", ".join(results.values())
    return "\n".join(
        [f"func.func @main({declared}) -> ({types}) {{", *lines, f"return {', '.join(results)} : {types} }}"]
    )


@st.composite
def anything(draw):
    """StableHLO, linalg and scf of all element types."""
    program = Program(draw(seeds), room=60)
    grow(program, draw(st.integers(2, 6)))
    return program.finish(), program.inputs


@st.composite
def elementwise(draw, elements, unary="", binary=""):
    """Each of these ops once, on arguments and a constant."""
    element, size = draw(st.sampled_from(elements.split())), draw(sizes)
    type, number = tensor([size], element), draw(st.integers(1, 9))
    literal = f"({number}.0, 0.5)" if "complex" in element else f"{number}.25" if "f" in element else number
    lines, results = [f"%c = arith.constant dense<{literal}> : {type}"], {}
    for name, rest in [*((name, "") for name in unary.split()), *((name, ", %y") for name in binary.split())]:
        operands = draw(st.sampled_from(["%x", "%c"])) + rest if rest else draw(st.sampled_from(["%x", "%y"]))
        lines.append(f"%{len(results)} = {name} {operands} : {type}")
        results[f"%{len(results)}"] = type
    return with_inputs(draw, function({"%x": type, "%y": type}, lines, results))


@st.composite
def factorization(draw):
    size = draw(sizes)
    type, root = tensor([size, size]), np.random.default_rng(draw(seeds)).standard_normal((size, size))
    text = function({"%x": type}, [f"%y = stablehlo.cholesky %x, lower = true : {type}"], {"%y": type})
    return text, [np.float32(root @ root.T + np.eye(size))]


@st.composite
def softmax(draw, rows, columns):
    type = tensor([draw(rows), draw(columns)])
    line = f"%y = linalg.softmax dimension(1) ins(%x : {type}) outs(%x : {type}) -> {type}"
    return with_inputs(draw, function({"%x": type}, [line], {"%y": type}))


@st.composite
def convolution(draw, element, channels, filters, sides):
    """A padded 3x3 filter with constant weights."""
    (height, width), rng = [draw(st.sampled_from(sides)) for _ in range(2)], np.random.default_rng(draw(seeds))
    shape, total = [filters, 3, 3, channels], "i32" if element == "i8" else element
    values = (
        rng.integers(-99, 99, shape).astype(np.int8) if element == "i8" else rng.uniform(-0.1, 0.1, shape).astype("f")
    )
    weights = f'"0x{values.tobytes().hex()}"', f"{filters}x3x3x{channels}x{element}"
    zeros = [tosa.zp(draw(st.integers(1, 99)), "i8"), tosa.zp(0, "i8")] if element == "i8" else [tosa.F0] * 2
    image, bias = f"1x{height}x{width}", (7 if element == "i8" else 0.5, f"{filters}x{total}")
    attributes = f"pad([1, 1, 1, 1]) stride([1, 1]) dilation([1, 1]) acc_type({total})"
    operands = [f"{image}x{channels}x{element}", weights, bias, *zeros]
    return with_inputs(draw, tosa.program("conv2d", operands, f"{image}x{filters}x{total}", attributes))


@st.composite
def tosa_op(draw, prefix=""):
    """One op whose name begins so, with integers from the whole of their range."""
    text = draw(st.sampled_from([text for name, text in tosa.PROGRAMS.items() if name.startswith(prefix)]))
    return text, tosa.inputs_for(text, draw(seeds))


@st.composite
def tosa_graph(draw):
    """Elementwise ops between a transpose and its inverse, a transposed constant, and shapes that are left out."""
    shape, order = draw(st.lists(sizes, min_size=3, max_size=3)), draw(st.permutations([0, 1, 2]))
    x, turned, unknown = tensor(shape), tensor([shape[i] for i in order]), tensor("???")
    weights = np.random.default_rng(draw(seeds)).integers(-9, 9, shape).astype(float).tolist()
    lines = [f"%w = tosa.const values(dense<{weights}> : {x}) : () -> {x}"]
    lines += [f"%{a} = tosa.transpose %{b} perms({order}) : ({x}) -> {turned}" for a, b in ("cw", "0x")]
    names = draw(st.lists(st.sampled_from(["add", "sub", "maximum", "abs", "tanh"]), min_size=1, max_size=5))
    for i, name in enumerate(names):
        operands = [f"%{i}", draw(st.sampled_from(["%c", "%0"]))][: 1 if name in ("abs", "tanh") else 2]
        lines += [f"%{i + 1} = tosa.{name} {', '.join(operands)} : ({', '.join([turned] * len(operands))}) -> {turned}"]
    lines += [f"%back = tosa.transpose %{len(names)} perms({np.argsort(order).tolist()}) : ({turned}) -> {x}"]
    lines += [f"%y = tosa.floor %back : ({x}) -> {unknown}"]
    return with_inputs(draw, function({"%x": x}, lines, {"%back": x, "%y": unknown}))


_EXPORTED = """
sdy.mesh @mesh = <["x"=2]>
func.func private @unused() { return }
func.func private @twice(%x: !t) -> !t { %0 = stablehlo.add %x, %x : !t  return %0 : !t }
func.func @main(%x: !t, %y: !t) -> (!t, tensor<?xf32>) {
  %0 = sdy.sharding_constraint %x <@mesh, [{}]> : !t
  %1 = chlo.FUNCTION %0 : !t -> !t
  %2 = stablehlo.tuple %1, %y : tuple<!t, !t>
  %3 = stablehlo.get_tuple_element %2[BIT] : (tuple<!t, !t>) -> !t
  %4 = call @twice(%3) : (!t) -> !t
  %5 = call @twice(%1) : (!t) -> !t
  %6 = stablehlo.constant dense<NUMBER.0> : !t
  %7 = stablehlo.negate %6 : !t
  %8 = stablehlo.negate %6 : !t
  %9 = stablehlo.clamp %7, %5, %6 : !t
  %10 = stablehlo.subtract %9, %8 : !t
  %11 = stablehlo.abs %10 : (!t) -> tensor<?xf32>
  return %4, %11 : !t, tensor<?xf32>
}"""
_SMALL_DIALECTS = """
ml_program.global private mutable @total(dense<NUMBER.0> : !t) : !t
func.func @main(%x: !t, %n: index) -> (!t, index) {
  %yes = arith.constant true
  cf.assert %yes, "holds"
  %shape = shape.shape_of %x : !t -> tensor<1xindex>
  %witness = shape.cstr_eq %shape, %shape : tensor<1xindex>, tensor<1xindex>
  %count = shape.assuming %witness -> (index) {
    %0 = shape.num_elements %shape : tensor<1xindex> -> index
    shape.assuming_yield %0 : index
  }
  %first = affine.apply affine_map<(i) -> ((i - SIZE) floordiv NUMBER + i mod 3)>(%n)
  %total = ml_program.global_load @total : !t
  cf.br ^test(%first, %total : index, !t)
^test(%i: index, %sum: !t):
  %more = arith.cmpi slt, %i, %count : index
  cf.cond_br %more, ^step, ^end
^step:
  %next = affine.apply affine_map<(i) -> (i + 1 + BIT)>(%i)
  %added = linalg.add ins(%sum, %x : !t, !t) outs(%x : !t) -> !t
  cf.br ^test(%next, %added : index, !t)
^end:
  %negated = arith.negf %sum : !t
  return %negated, %i : !t, index
}"""
_SHAPES = """
func.func @main() -> tensor<2xindex> {
  %holds = shape.const_witness true
  %sizes = shape.assuming %holds -> (tensor<2xindex>) {
    %0 = shape.const_shape [SIZE, NUMBER] : tensor<2xindex>
    shape.assuming_yield %0 : tensor<2xindex>
  }
  return %sizes : tensor<2xindex>
}"""

_DRAWS = """
func.func @main(%x: !t) -> !t {
  %low = stablehlo.constant dense<0.0> : tensor<f32>
  %high = stablehlo.constant dense<NUMBER.0> : tensor<f32>
  %shape = stablehlo.constant dense<SIZE> : tensor<1xi64>
  %0 = stablehlo.rng %low, %high, %shape, distribution = UNIFORM : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> !t
  %1 = stablehlo.rng %low, %high, %shape, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> !t
  %2 = stablehlo.clamp %0, %x, %1 : !t
  return %2 : !t
}"""


@st.composite
def _filled(draw, text):
    choices = {"SIZE": sizes, "NUMBER": st.integers(1, 9), "BIT": st.integers(0, 1)}
    choices["FUNCTION"] = st.sampled_from(["erf", "sinh", "atan", "square"])
    text = f"!t = tensor<SIZExf32>{text}"
    for word, strategy in choices.items():
        text = text.replace(word, str(draw(strategy)))
    return with_inputs(draw, text)


exported, small_dialects, shapes, draws = map(_filled, (_EXPORTED, _SMALL_DIALECTS, _SHAPES, _DRAWS))
