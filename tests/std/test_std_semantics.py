"""The interpreter's short cuts give what plain loops give."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyre
from common import tensor
from pyre.ir import Affine, AffineMap
from pyre.passes import PassManager
from pyre_std.dialects.linalg import execute


def interpret(text, *inputs):
    return pyre.compile(text, "interpreter").run("main", inputs)


BODIES = {
    "%p = arith.muli %a, %b : i32  %r = arith.addi %p, %c : i32": lambda a, b, c: a * b + c,
    "%p = arith.subi %a, %b : i32  %r = arith.maxsi %c, %p : i32": lambda a, b, c: max(a - b, c),
    "%p = arith.xori %a, %c : i32  %r = arith.subi %b, %p : i32": lambda a, b, c: b - (a ^ c),
    "%p = arith.cmpi sgt, %a, %c : i32  %r = arith.select %p, %b, %c : i32": lambda a, b, c: b if a > c else c,
}


@st.composite
def nests(draw):
    """Extents, and for three operands a map and a shape that holds what it reaches."""
    extents = draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))
    dims, points = [Affine.dim(i) for i in range(len(extents))], np.indices(extents)
    dim = st.sampled_from(dims)
    mixed = st.builds(lambda a, b, k: a * k + b + 8, dim, dim, st.integers(-2, 2))
    anything = st.one_of(dim, mixed, mixed.map(lambda e: e // 2), mixed.map(lambda e: e % 3))
    stored = st.lists(dim, unique=True) | st.lists(anything, max_size=2)
    positions = [draw(st.permutations(dims)), draw(st.lists(anything, max_size=2)), draw(stored)]
    maps = [AffineMap.of(len(dims), position) for position in positions]
    return extents, maps, [[int(np.max(reach)) + 1 for reach in map(points)] for map in maps]


@given(nests(), st.sampled_from(list(BODIES)), st.sampled_from([4, 1 << 18]))
def test_any_nest_matches_plain_loops(nest, body, tile):
    extents, maps, shapes = nest
    a, b, c = (tensor(shape, "i32") for shape in shapes)
    text = f"""func.func @main(%x: {a}, %y: {b}, %z: {c}) -> {c} {{
      %0 = linalg.generic {{indexing_maps = [{", ".join(map(str, maps))}],
                           iterator_types = [{", ".join(['"reduction"'] * len(extents))}]}}
          ins(%x, %y : {a}, {b}) outs(%z : {c}) {{
      ^bb0(%a: i32, %b: i32, %c: i32):
        {body}
        linalg.yield %r : i32
      }} -> {c}
      return %0 : {c}
    }}"""
    random = np.random.default_rng(0)
    inputs = [random.integers(-9, 10, shape, np.int32) for shape in shapes]
    want = inputs[2].copy()
    for point in np.ndindex(*extents):
        want[maps[2](point)] = BODIES[body](*(array[m(point)] for array, m in zip([*inputs[:2], want], maps)))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"_TILE": tile, "_PRODUCT_TILE": tile, "_LONG_LOOP": 2}.items():
            patch.setattr(execute, name, value)
        np.testing.assert_array_equal(interpret(text, *inputs)[0], want)
    PassManager().run(core := pyre.parse(text), "linalg-core")
    np.testing.assert_array_equal(interpret(core, *inputs)[0], want)


def test_narrow_sums_do_not_stall():
    text = """func.func @main(%x: tensor<4096xf16>, %z: tensor<f16>) -> tensor<f16> {
      %0 = linalg.reduce { arith.addf } ins(%x : tensor<4096xf16>) outs(%z : tensor<f16>) dimensions = [0]
      return %0 : tensor<f16>
    }"""
    inputs = np.ones(4096, np.float16), np.array(0, np.float16)
    assert interpret(text, *inputs)[0] == 4096  # adding in f16 would stop at 2048
    assert pyre.compile(text)(*inputs) == 4096


def loop(body, result="%new"):
    """Three steps over `%t`, with `%k`, a second tensor, carried along."""
    return f"""!t = tensor<3xindex>
    func.func @main(%x: !t) -> (!t, !t, !t) {{
      %c0 = index.constant 0  %c1 = index.constant 1  %c3 = index.constant 3
      %0:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %x, %k = %x) -> (!t, !t) {{
        {body}
        scf.yield %new, {result} : !t, !t
      }}
      return %0#0, %0#1, %x : !t, !t, !t
    }}"""


INSERT = "%new = tensor.insert %i into %t[%i] : !t\n"


@pytest.mark.parametrize(
    ("body", "kept", "want"),
    [
        (INSERT, "%k", [7, 8, 9]),
        (INSERT, "%t", [0, 1, 9]),
        ("%old = tensor.extract_slice %t[0] [3] [1] : !t to !t\n" + INSERT, "%old", [0, 1, 9]),
        ("%old = tensor.cast %t : !t to !t\n" + INSERT, "%old", [0, 1, 9]),
        ("%other = tensor.insert %c3 into %t[%c0] : !t\n" + INSERT, "%other", [3, 1, 9]),
        (INSERT + "%e = tensor.extract %t[%i] : !t  %late = tensor.splat %e : !t", "%late", [9, 9, 9]),
        ("%e = tensor.extract %t[%i] : !t\n" + INSERT + "%early = tensor.splat %e : !t", "%early", [9, 9, 9]),
    ],
)
def test_updates_in_loops_disturb_no_other_value(body, kept, want):
    results = interpret(loop(body, kept), np.array([7, 8, 9]))
    assert [result.tolist() for result in results] == [[0, 1, 2], want, [7, 8, 9]]


def test_nested_updates_copy_the_tensor_once(monkeypatch):
    body = """%new, %end = scf.while (%j = %c0, %u = %t) : (index, !t) -> (!t, index) {
      %more = index.cmp slt(%j, %c3)
      scf.condition(%more) %u, %j : !t, index
    } do {
    ^bb0(%u: !t, %j: index):
      %low = index.cmp slt(%j, %i)
      %v = scf.if %low -> !t {
        %w = tensor.insert %i into %u[%j] : !t
        scf.yield %w : !t
      } else {
        scf.yield %u : !t
      }
      %next = index.add %j, %c1
      scf.yield %next, %v : index, !t
    }"""
    run, x, copies, array = pyre.compile(loop(body, "%k"), "interpreter"), np.array([7, 8, 9]), [], np.array
    monkeypatch.setattr(
        np, "array", lambda source, *rest, **more: copies.append(np.ndim(source)) or array(source, *rest, **more)
    )
    assert run(x)[0].tolist() == [2, 2, 9]
    assert sum(copies) == 1 + 3  # and one for each result


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_a_global_keeps_its_value_between_calls(target):
    text = """ml_program.global private mutable @total(dense<1> : tensor<i32>) : tensor<i32>
    func.func @main(%x: tensor<i32>, %keep: i1) -> tensor<i32> {
      %0 = ml_program.global_load @total : tensor<i32>
      %1 = arith.addi %0, %x : tensor<i32>
      scf.if %keep {
        ml_program.global_store @total = %1 : tensor<i32>
      }
      return %1 : tensor<i32>
    }"""
    run = pyre.compile(text, target)
    assert [run(np.array(5, np.int32), np.array(keep)) for keep in (True, False, True, True)] == [6, 11, 11, 16]


def test_pack_by_hand():
    text = """func.func @main(%x: tensor<2x3xi32>, %p: i32, %d: tensor<2x2x2xi32>) -> tensor<2x2x2xi32> {
      %0 = linalg.pack %x padding_value(%p : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2]
          into %d : tensor<2x3xi32> -> tensor<2x2x2xi32>
      return %0 : tensor<2x2x2xi32>
    }"""
    inputs = np.arange(6, dtype=np.int32).reshape(2, 3), np.array(-1, np.int32), np.zeros((2, 2, 2), np.int32)
    assert interpret(text, *inputs)[0].tolist() == [[[0, 1], [3, 4]], [[2, -1], [5, -1]]]
