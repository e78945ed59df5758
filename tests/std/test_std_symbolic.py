"""Programs with dynamic sizes, as torch-mlir and IREE write them, compile once for all shapes."""

import itertools
import re

import numpy as np
import pytest

import pyre
from common import symbolic_executable
from pyre.passes import PassManager, name_sizes
from pyre.runtime.arrays import random_inputs
from std.any_shape import assert_agrees, variants
from std.test_named_ops import contractions, elementwise, windows

NAMED = [*contractions(), *itertools.islice(windows(), 0, None, 2), *itertools.islice(elementwise(), 0, None, 9)]


@pytest.mark.parametrize("text", NAMED, ids=lambda text: re.findall(r"linalg\.(\w+)", text)[0])
def test_named_ops(text):
    inputs = random_inputs(pyre.parse(f"func.func @main{text}").functions[0].function_type.inputs)
    loose = re.sub(r"\d+x(?![\w]*64>[,}])", "?x", text)
    assert assert_agrees(f"func.func @main{loose}", *variants(inputs))


def program(body, result="T"):
    """`%x` is `%m` by `%n`, and `%y` has the length `%k`. `T` is a matrix and `V` a vector."""
    constants = "\n".join(f"%c{i} = arith.constant {i} : index" for i in range(5))
    text = f"""func.func @main(%x: T, %y: V) -> {result} {{
      {constants}
      %zero = arith.constant 0.0 : f32
      %m = tensor.dim %x, %c0 : T
      %n = tensor.dim %x, %c1 : T
      %k = tensor.dim %y, %c0 : V
      {body}
      return %r : {result}
    }}"""
    words = {"T": "tensor<?x?xf32>", "V": "tensor<?xf32>", "U": "tensor<?x?x?xf32>", "S": "tensor<?xindex>"}
    return re.sub(r"\b[TVUS]\b", lambda word: words[word[0]], text)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / 8


CALLS = [[ramp(m, n), ramp(k)] for m in (0, 1, 3, 8) for n in (0, 1, 4, 37) for k in (0, 1, 4, 37)]
EACH = 'indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]'
PAD = "{ ^bb0(%i: index, %j: index): tensor.yield %zero : f32 }"
SHAPES = "%a = shape.shape_of %x : T -> S\n%b = shape.shape_of %y : V -> S\n"
PROGRAMS = {
    "arith": ("%a = tensor.collapse_shape %x [[0, 1]] : T into V\n%r = arith.mulf %a, %y : V", "V"),
    "select": (
        """%a = tensor.splat %zero[%n] : V
        %b = arith.cmpf ogt, %y, %a : V
        %c = math.exp %y : V
        %r = arith.select %b, %a, %c : tensor<?xi1>, V""",
        "V",
    ),
    "expand": (
        """%q = arith.divui %n, %c2 : index
        %r = tensor.expand_shape %x [[0], [1, 2]] output_shape [%m, %q, 2] : T into tensor<?x?x2xf32>""",
        "tensor<?x?x2xf32>",
    ),
    "expand_both": ("%r = tensor.expand_shape %y [[0, 1]] output_shape [%m, %n] : V into T",),
    "reshape": (
        """%s = tensor.from_elements %n, %m : tensor<2xindex>
        %t = tensor.insert %k into %s[%c0] : tensor<2xindex>
        %r = tensor.reshape %x(%t) : (T, tensor<2xindex>) -> T""",
    ),
    "cast": ("%r = tensor.cast %x : T to tensor<?x4xf32>", "tensor<?x4xf32>"),
    "concat": (
        "%a = tensor.expand_shape %y [[0, 1]] output_shape [1, %k] : V into tensor<1x?xf32>\n"
        "%r = tensor.concat dim(0) %x, %a, %x : (T, tensor<1x?xf32>, T) -> T",
    ),
    "pad": (f"%r = tensor.pad %x low[1, %k] high[%m, 2] {PAD} : T to T",),
    "pad_to": (
        f"%h = arith.subi %c4, %n : index\n%r = tensor.pad %x low[0, 0] high[0, %h] {PAD} : T to tensor<?x4xf32>",
        "tensor<?x4xf32>",
    ),
    "crop": (f"%l = arith.subi %c1, %k : index\n%r = tensor.pad %x low[-1, %l] high[0, 1] {PAD} : T to T",),
    "pad_by_place": (
        """%r = tensor.pad %y low[%m] high[1] {
        ^bb0(%i: index):
          %w = arith.index_cast %i : index to i32
          %f = arith.sitofp %w : i32 to f32
          tensor.yield %f : f32
        } : V to V""",
        "V",
    ),
    "slice": ("%r = tensor.extract_slice %x[0, %m] [%m, %k] [1, 1] : T to T",),
    "last_row": ("%l = arith.subi %m, %c1 : index\n%r = tensor.extract_slice %x[%l, 0] [1, %n] [1, 1] : T to V", "V"),
    "strided": (
        """%h = affine.apply affine_map<()[s] -> (s ceildiv 3)>()[%n]
        %l = affine.min affine_map<(d)[s] -> (d, s + 1, 5)>(%m)[%k]
        %r = tensor.extract_slice %x[0, 0] [%l, %h] [1, 3] : T to T""",
    ),
    "any_stride": ("%r = tensor.extract_slice %y[0] [%m] [%n] : V to V", "V"),
    "backward": (
        "%l = index.sub %k, %c1\n%r = tensor.extract_slice %y[%l] [%k] [-1] : V to V",
        "V",
    ),
    "insert": ("%r = tensor.insert_slice %y into %x[%c2, %m] [1, %k] [1, 1] : V into T",),
    "insert_strided": ("%r = tensor.insert_slice %y into %x[0, 1] [1, %k] [1, 2] : V into T",),
    "element": ("%e = tensor.extract %x[%k, %c3] : T\n%r = tensor.insert %e into %y[%m] : V", "V"),
    "generate": (
        """%h = index.shrs %k, %c1
        %r = tensor.generate %h, %m {
        ^bb0(%i: index, %j: index):
          %e = tensor.extract %x[%j, %i] : T
          tensor.yield %e : f32
        } : T""",
    ),
    "gather": (
        """%w = arith.fptosi %y : V to tensor<?xi32>
        %at = tensor.expand_shape %w [[0, 1]] output_shape [%k, 1] : tensor<?xi32> into tensor<?x1xi32>
        %rows = tensor.gather %x[%at] gather_dims([0]) : (T, tensor<?x1xi32>) -> T
        %twice = arith.addf %rows, %rows : T
        %r = tensor.scatter %twice into %x[%at] scatter_dims([0]) unique : (T, T, tensor<?x1xi32>) -> T""",
    ),
    "softmax": ("%e = tensor.empty(%m, %n) : T\n%r = linalg.softmax dimension(1) ins(%x : T) outs(%e : T) -> T",),
    "reduce": (
        """%e = tensor.empty(%n, %m) : T
        %t = linalg.transpose ins(%x : T) outs(%e : T) permutation = [1, 0]
        %s = linalg.reduce { arith.addf } ins(%t : T) outs(%y : V) dimensions = [1]
        %b = linalg.broadcast ins(%s : V) outs(%e : T) dimensions = [1]
        %r = linalg.map { arith.subf } ins(%t, %b : T, T) outs(%e : T)""",
    ),
    "pack": (
        """%a = affine.apply affine_map<()[s] -> (s ceildiv 2)>()[%m]
        %b = arith.ceildivsi %n, %c3 : index
        %e = tensor.empty(%b, %a) : tensor<?x?x2x3xf32>
        %p = linalg.pack %x padding_value(%zero : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1]
          inner_tiles = [2, 3] into %e : T -> tensor<?x?x2x3xf32>
        %q = math.exp %p : tensor<?x?x2x3xf32>
        %r = linalg.unpack %q outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 3] into %x
          : tensor<?x?x2x3xf32> -> T""",
    ),
    "pack_any_tile": ("%r = linalg.pack %y inner_dims_pos = [0] inner_tiles = [%n] into %x : V -> T",),
    "unpack_any_tile": ("%r = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [%n] into %y : T -> V", "V"),
    "broadcast_as_torch_does": (
        f"""%one = arith.cmpi eq, %k, %c1 : index
        %same = arith.cmpi eq, %k, %n : index
        %fine = arith.ori %one, %same : i1
        cf.assert %fine, "mismatched size for broadcast"
        %r = linalg.generic {{{EACH}}} outs(%x : T) {{
        ^bb0(%old: f32):
          %j = linalg.index 1 : index
          %at = arith.select %one, %c0, %j : index
          %e = tensor.extract %y[%at] : V
          %w = arith.index_cast %m : index to i64
          %f = arith.sitofp %w : i64 to f32
          %sum = arith.addf %old, %e : f32
          %mean = arith.divf %sum, %f : f32
          linalg.yield %mean : f32
        }} -> T""",
    ),
    "assertion_in_a_body": (
        f"""%r = linalg.generic {{{EACH}}} outs(%x : T) {{
        ^bb0(%old: f32):
          %same = index.cmp ult(%k, %n)
          cf.assert %same, "too long"
          linalg.yield %old : f32
        }} -> T""",
    ),
    "assertion_in_a_branch": (
        """%few = arith.cmpi slt, %m, %c2 : index
        %r = scf.if %few -> T {
          %same = arith.cmpi eq, %k, %n : index
          cf.assert %same, "differ"
          scf.yield %x : T
        } else {
          %e = math.exp %x : T
          scf.yield %e : T
        }""",
    ),
    "assertion_in_a_loop": (
        """%r = scf.for %i = %c0 to %m step %c1 iter_args(%a = %x) -> T {
          %same = arith.cmpi eq, %k, %n : index
          cf.assert %same, "differ"
          %e = arith.addf %a, %x : T
          scf.yield %e : T
        }""",
    ),
    "for": (
        """%r = scf.for %i = %c1 to %m step %k iter_args(%a = %x) -> T {
          %p = affine.apply affine_map<(d) -> (d - 1)>(%i)
          %above = tensor.extract_slice %a[%p, 0] [1, %n] [1, 1] : T to V
          %row = tensor.extract_slice %a[%i, 0] [1, %n] [1, 1] : T to V
          %sum = arith.addf %above, %row : V
          %b = tensor.insert_slice %sum into %a[%i, 0] [1, %n] [1, 1] : V into T
          scf.yield %b : T
        }""",
    ),
    "forall": (
        """%e = tensor.empty(%n, %m) : T
        %r = scf.forall (%i) in (%m) shared_outs(%o = %e) -> T {
          %row = tensor.extract_slice %x[%i, 0] [1, %n] [1, 1] : T to V
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %row into %o[0, %i] [%n, 1] [1, 1] : V into T
          }
        }""",
    ),
    "shape_broadcast": (
        SHAPES
        + """%w = shape.cstr_broadcastable %a, %b : S, S
        %r = shape.assuming %w -> T {
          %s = shape.broadcast %a, %b : S, S -> S
          %p = shape.get_extent %s, %c1 : S, index -> index
          %q = shape.num_elements %s : S -> index
          %t = tensor.splat %zero[%p, %q] : T
          shape.assuming_yield %t : T
        }""",
    ),
    "shape_constraints": (
        SHAPES
        + """%last = tensor.extract_slice %a[1] [1] [1] : S to tensor<1xindex>
        %u = shape.cstr_eq %last, %b : tensor<1xindex>, S
        %some = arith.cmpi ne, %m, %c0 : index
        %v = shape.cstr_require %some, "no rows"
        %w = shape.assuming_all %u, %v
        %r = shape.assuming %w -> V {
          shape.assuming_yield %y : V
        }""",
        "V",
    ),
    "shape_tests": (
        SHAPES
        + """%last = tensor.from_elements %n : tensor<1xindex>
        %p = shape.is_broadcastable %a, %b : S, S
        %q = shape.shape_eq %last, %b : tensor<1xindex>, S
        %s = shape.shape_eq %a, %b : S, S
        %r = tensor.from_elements %p, %q, %s : tensor<3xi1>""",
        "tensor<3xi1>",
    ),
}


@pytest.mark.parametrize("parts", PROGRAMS.values(), ids=PROGRAMS)
def test_programs(parts):
    assert assert_agrees(program(*parts), *CALLS)


TILED = {
    "tiles": (
        """%r = scf.for %i = %c0 to %k step %c3 iter_args(%a = %y) -> V {
          %l = affine.min affine_map<(d)[s] -> (3, s - d)>(%i)[%k]
          %part = tensor.extract_slice %y[%i] [%l] [1] : V to V
          %e = math.exp %part : V
          %b = tensor.insert_slice %e into %a[%i] [%l] [1] : V into V
          scf.yield %b : V
        }""",
        "V",
    ),
    "parallel_tiles": (
        """%r = scf.forall (%i, %j) = (0, 0) to (%m, %n) step (2, 8) shared_outs(%o = %x) -> T {
          %h = affine.min affine_map<(d)[s] -> (2, s - d)>(%i)[%m]
          %w = affine.min affine_map<(d)[s] -> (8, s - d)>(%j)[%n]
          %tile = tensor.extract_slice %x[%i, %j] [%h, %w] [1, 1] : T to T
          %e = arith.mulf %tile, %tile : T
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %e into %o[%i, %j] [%h, %w] [1, 1] : T into T
          }
        }""",
    ),
}


@pytest.mark.parametrize("parts", TILED.values(), ids=TILED)
def test_the_last_tile_may_be_smaller(parts):
    assert assert_agrees(program(*parts), *CALLS) == len(CALLS)


def test_sizes_become_values_again(mlir_opt):
    lowered = []
    for parts in PROGRAMS.values():
        name_sizes(module := pyre.parse(text := program(*parts)))
        PassManager().run(module, "lower-sizes")
        lowered.append(str(module))
        assert assert_agrees(text, *CALLS[::3], compiled=pyre.compile(lowered[-1], "interpreter"))
    mlir_opt("\n// -----\n".join(lowered), "--split-input-file")


def test_a_target_without_the_size_dialect_gets_values():
    module = pyre.parse("""func.func @main(%x: tensor<{n}x{n}xf32>) -> tensor<{n + 1}xf32> {
      size.require {natural(n - 2)}, "{0} is too few" {shown = [size<n>]}
      %zero = arith.constant 0.0 : f32
      %r = tensor.splat %zero : tensor<{n + 1}xf32>
      return %r : tensor<{n + 1}xf32>
    }""")
    PassManager().lower(module, {"builtin", "func", "arith", "tensor", "scf", "cf"})
    run = pyre.compile(module, "interpreter")
    assert str(module.functions[0].function_type) == "(tensor<?x?xf32>) -> tensor<?xf32>"
    assert run(ramp(3, 3)).shape == (4,)
    for shape, message in [((1, 1), "n is too few"), ((2, 3), "dimension 1 of argument 0 must be n")]:
        with pytest.raises(pyre.Error, match=message):
            run(ramp(*shape))


def test_an_assertion_on_sizes_is_checked_first_and_unifies_them():
    text = program("""%same = arith.cmpi eq, %k, %n : index
        cf.assert %same, "mismatching contracting dimension"
        %r = tensor.splat %zero[%n, %k] : T""")
    with pytest.raises(pyre.Error, match=r"cannot take these sizes: mismatching contracting dimension.* = 5"):
        symbolic_executable(text)(ramp(2, 3), ramp(5))
    name_sizes(module := pyre.parse(text))
    assert "cf.assert" not in str(module)
    assert len(set(module.functions[0].function_type.results[0].shape)) == 1
