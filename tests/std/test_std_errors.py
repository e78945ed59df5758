"""Invalid programs, and valid ones that cannot be compiled or run, get a diagnostic with the numbers at fault."""

import re

import numpy as np
import pytest

import pyre
from pyre.passes import PassManager
from pyre.passes.shapes import specialize
from pyre_std.passes.refine import refine

ALIASES = """
!m = tensor<2x3xf32>
!v = tensor<4xf32>
!d = tensor<?xf32>
#id = affine_map<(i) -> (i)>
"""


def program(body):
    return f"{ALIASES} func.func @main(%m: !m, %v: !v, %d: !d, %s: f32, %i: index, %c: i1) {{\n{body}\n return }}"


def generic(map, input="%v : !v", body="^bb0(%a: f32, %b: f32): linalg.yield %a : f32"):
    traits = f'{{indexing_maps = [affine_map<{map}>, #id], iterator_types = ["parallel"]}}'
    return f"linalg.generic {traits} ins({input}) outs(%v : !v) {{ {body} }} -> !v"


INVALID = [
    ("tensor.empty() : !d", "needs 1 size to make tensor<?xf32>, but has 0"),
    ("tensor.from_elements %s : !v", "has 1 element, but tensor<4xf32> holds 4"),
    ("tensor.extract %m[%i] : !m", "one index for each dimension of tensor<2x3xf32>, but has 1"),
    ("tensor.insert %i into %v[%i] : !v", "cannot put index into tensor<4xf32>"),
    ("tensor.cast %v : !v to tensor<5xf32>", "but its operands give tensor<4xf32>"),
    ("tensor.bitcast %v : !v to tensor<4xi8>", "needs elements of one width"),
    ("tensor.extract_slice %v[1] [2] [3] : !v to tensor<2xf32>", "of size 4, with offset 1, size 2 and stride 3"),
    ("tensor.extract_slice %v[%i] [5] [1] : !v to tensor<5xf32>", "with offset ?, size 5"),
    ("tensor.extract_slice %m[0, 0] [2, 2] [1, 1] : !m to !v", "has the sizes [2, 2], but the slice has the shape [4]"),
    ("tensor.insert_slice %v into %m[0] [4] [1] : !v into !m", "has 1 offsets for a tensor of rank 2"),
    ("tensor.collapse_shape %m [[1, 0]] : !m into tensor<6xf32>", "list 2 dimensions in order, but has [[1, 0]]"),
    ("tensor.expand_shape %v [[0, 1]] output_shape [2, 3] : !v into !m", "of size 4, into [2, 3]"),
    ("tensor.concat dim(1) %v, %v : (!v, !v) -> !v", "dimension 1, which tensor<4xf32> lacks"),
    ("tensor.pad %v low[-5] high[0] { ^bb0(%j: index): tensor.yield %s : f32 } : !v to !d", "of shape [-1]"),
    ("tensor.generate { ^bb0(%j: index): tensor.yield %j : index } : !v", "yields (index), but its elements are (f32)"),
    (generic("(i) -> (i + 1)"), "reaches index 4 with d0 + 1 in dimension 0 of operand 0, of size 4"),
    (generic("(i) -> (2 - i)"), "reaches index -1"),
    (generic("(i) -> (i floordiv 2, i mod 4)", "%m : !m"), "reaches index 3 with d0 mod 4 in dimension 1"),
    (generic("(i) -> (0, i)", "%m : !m"), "to have size 3, as dimension 1 of operand 0 has, but it has 4"),
    (generic("(i) -> (i * i)"), "needs map 0 to be affine"),
    (generic("(i) -> (i)", body="^bb0(%a: f32): linalg.yield %a : f32"), "has a body that takes (f32)"),
    (generic("(i) -> (i)", body="^bb0(%a: f32, %b: f32): linalg.index 1 : index linalg.yield %a : f32"), "loop 1"),
    ("linalg.matmul ins(%m, %m : !m, !m) outs(%m : !m) -> !m", "needs dimension 0 of operand 1 to have size 3"),
    ("linalg.matmul ins(%m : !m) outs(%m : !m) -> !m", "takes 2 inputs and 1 output, not 1 and 1"),
    ("linalg.conv_1d ins(%v, %v : !v, !v) outs(%v : !v) -> !v", "reaches index 6"),
    ("linalg.transpose ins(%m : !m) outs(%m : !m) permutation = [0, 0]", "different dimensions below 2, not [0, 0]"),
    ("linalg.reduce { arith.addf } ins(%m : !m) outs(%v : !v) dimensions = [2]", "rising dimensions below 2"),
    ("linalg.softmax dimension(2) ins(%m : !m) outs(%m : !m) -> !m", "dimension 2, which tensor<2x3xf32> lacks"),
    ("linalg.pack %v inner_dims_pos = [0] inner_tiles = [3] into %m : !v -> !m", "needs a padding value"),
    ("linalg.unpack %m inner_dims_pos = [0] inner_tiles = [2] into %v : !m -> !v", "into [2, 2], not [2, 3]"),
    ("scf.for %j = %i to %i step %i iter_args(%a = %s) -> f32 { scf.yield %i : index }", "yields (index)"),
    ("scf.if %c -> f32 { scf.yield %s : f32 }", "needs an else region"),
    ("scf.while (%a = %s) : (f32) -> () { scf.condition(%c) } do { scf.yield }", "its first region takes (f32)"),
    ("scf.index_switch %i case 1 {} case 1 {} default {}", "a different case for each"),
    ("cf.br ^next(%s : f32) ^next:", "passes (f32), but the block takes ()"),
    ("affine.apply #id(%i, %i)", "has 2 operands"),
    ("ml_program.global_load @w : !v", "not a global of this module"),
]


@pytest.mark.parametrize(("body", "message"), INVALID, ids=[body.split()[0] for body, _ in INVALID])
def test_invalid_op(body, message):
    with pytest.raises(pyre.Error, match=re.escape(message)) as caught:
        pyre.parse(program(body))
    assert type(caught.value) is pyre.Error


def test_bounds_are_exact_where_an_estimate_is_too_wide():
    assert "floordiv" in str(pyre.parse(program(generic("(i) -> (i - (i floordiv 2) * 2)"))))


FAILING = [
    ("tensor.cast %d : !d to !v", "cannot treat a tensor of shape [3] as tensor<4xf32>"),
    ("tensor.extract_slice %d[0] [%i] [1] : !d to !d", "of size 3, with offset 0, size 7"),
    ("tensor.pad %d low[%i] high[0] { ^bb0(%j: index): tensor.yield %s : f32 } : !d to !v", "give the shape [10]"),
    ("tensor.dim %d, %i : !d", "dimension 7 of a tensor of rank 1"),
    (generic("(i) -> (i)", "%d : !d"), "to have size 3"),
    ("%0 = index.sub %i, %i  scf.for %j = %0 to %i step %0 {}", "needs a positive step, not 0"),
    ('cf.assert %c, "c must hold"', "c must hold"),
]


@pytest.mark.parametrize(("body", "message"), FAILING, ids=[body.split()[0] for body, _ in FAILING])
def test_failure_while_running(body, message):
    floats = [np.zeros(shape, np.float32) for shape in [(2, 3), 4, 3, ()]]
    with pytest.raises(pyre.Error, match=re.escape(message)):
        pyre.compile(program(body), "interpreter")(*floats, np.array(7), np.array(False))


GUARDED = """
func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : tensor<?xf32>
  %n = tensor.dim %b, %c0 : tensor<?xf32>
  %same = arith.cmpi eq, %m, %n : index
  GUARD
  %0 = call @add(%a, %b) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func private @add(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %a, %b : tensor<?xf32>
  return %0 : tensor<?xf32>
}"""
SHAPES = "".join(f"%s{x} = shape.shape_of %{x} : tensor<?xf32> -> tensor<1xindex>\n" for x in "ab")


@pytest.mark.parametrize(
    ("guard", "message"),
    [
        ('cf.assert %same, "the lengths differ"', "cf.assert fails: the lengths differ"),
        (SHAPES + "%w = shape.cstr_broadcastable %sa, %sb : tensor<1xindex>, tensor<1xindex>", "[2] and [3] do not"),
        ("", "tensor<2xf32> and tensor<3xf32>"),
    ],
)
def test_shapes_that_do_not_fit(guard, message):
    text = GUARDED.replace("GUARD", guard)
    specialize(fitting := pyre.parse(text), {"main": [(3,), (3,)]})
    assert [op.name for op in fitting.walk()[2:]] == ["arith.addf", "func.return"]
    with pytest.raises(pyre.Error, match=re.escape(message)):
        specialize(pyre.parse(text), {"main": [(2,), (3,)]})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%0 = tensor.empty(%i) : !d  %1 = tensor.extract %0[%i] : !d", "the shape of tensor<?xf32> does not follow"),
        ("%1 = call @main(%i) : (index) -> f32", "calls itself"),
    ],
)
def test_what_cannot_be_compiled(body, message):
    module = pyre.parse(f"{ALIASES} func.func @main(%i: index) -> f32 {{ {body}\n return %1 : f32 }}")
    with pytest.raises(pyre.Error, match=re.escape(message)):
        PassManager().run(module, "linalg-core")


def test_a_kept_signature_must_fit_the_refined_result():
    module = pyre.parse(f"""{ALIASES} func.func @main(%v: !v) -> tensor<5xf32> {{
      %0 = tensor.cast %v : !v to !d
      return %0 : !d
    }}""")
    with pytest.raises(pyre.Error, match="to be tensor<5xf32>, but it turns out to be tensor<4xf32>"):
        refine(module, keep_signatures=True)
