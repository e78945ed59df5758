"""Small programs with known results, in the interpreter and on the host."""

import ml_dtypes
import numpy as np
import pytest

import pyre
from pyre.passes import PassManager
from stablehlo.drawn import array, binary, comparison, function, shaped, type_text

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ROW = np.arange(5, dtype=np.float32)


@pytest.fixture(params=["interpreter", "host"])
def check(request):
    """Runs a program, or one op, and compares its results with `wanted`."""

    def check(text, inputs, *wanted):
        inputs, wanted = [np.asarray(a) for a in inputs], [np.asarray(a) for a in wanted]
        if "func.func" not in text:
            text = function(text, inputs, [type_text(want) for want in wanted])
        for got, want in zip(pyre.compile(text, request.param).run("main", inputs), wanted, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)

    return check


def test_legacy_ops(check):
    check("broadcast {broadcast_sizes = array<i64: 2>}", [ROW], np.stack([ROW, ROW]))
    check("dot", [X[0], X[1, 0]], X[0] @ X[1, 0])
    check('einsum {einsum_config = "bij,bkl->kbi"}', [X, X], np.einsum("bij,bkl->kbi", X, X))
    check('einsum {einsum_config = "ij,kj"}', [X[0], X[1]], X[0] @ X[1].T)
    check('unary_einsum {einsum_config = "abc->ca"}', [X], X.sum(1).T)
    index = np.int32([[3, 0], [1, 1]])
    selected = np.stack([X[0][:, [3, 0]], X[1][:, [1, 1]]])
    check("torch_index_select {dim = -1, batch_dims = 1}", [X, index], selected)


def test_sizes_that_only_the_run_tells(check):
    one, two = np.int32([1]), np.int32([2])
    check("dynamic_pad", [ROW[:3], np.float32(9), -one, two, one], np.float32([9, 1, 9, 2, 9, 9]))
    check("real_dynamic_slice", [ROW, one, np.int32([5]), two], ROW[1::2])
    check("dynamic_iota {iota_dimension = 0}", [np.int32([5])], ROW)
    check("dynamic_broadcast_in_dim {broadcast_dimensions = array<i64: 1>}", [ROW, np.int32([1, 5])], ROW[None])
    numbers = "#stablehlo.gather<offset_dims = [1], start_index_map = [0], index_vector_dim = 1>"
    check(f"dynamic_gather {{dimension_numbers = {numbers}}}", [ROW, np.int32([9, 1]), two], ROW[[[3, 4], [1, 2]]])
    convolve = """dynamic_conv {dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>,
      feature_group_count = 1, batch_group_count = 1}"""
    inputs = [ROW[None, None], np.float32([[[1, 10]]]), np.int32([[-1, 1]])]
    check(convolve, inputs, np.float32([[[21, 32, 43, 4]]]))


def test_slice_of_known_size_at_a_computed_start(check):
    text = """func.func @main(%x: tensor<?xf32>, %start: tensor<1xi32>) -> tensor<?xf32> {
      %one = stablehlo.constant dense<1> : tensor<1xi32>
      %size = stablehlo.constant dense<2> : tensor<1xi32>
      %limit = stablehlo.add %start, %size : tensor<1xi32>
      %0 = stablehlo.real_dynamic_slice %x, %start, %limit, %one
        : (tensor<?xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
      return %0 : tensor<?xf32>
    }"""
    check(text, [ROW, np.int32([2])], ROW[2:4])


def test_loop_and_branches_of_dynamic_shape(check):
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %first = stablehlo.constant dense<-1> : tensor<i32>
      %last = stablehlo.constant dense<3> : tensor<i32>
      %r:2 = stablehlo.while(%i = %first, %y = %x) : tensor<i32>, tensor<?xf32> cond {
        %more = stablehlo.compare LE, %i, %last : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %z = "stablehlo.case"(%i) ({
          %0 = stablehlo.multiply %y, %y : tensor<?xf32>
          stablehlo.return %0 : tensor<?xf32>
        }, {
          %0 = stablehlo.negate %y : tensor<?xf32>
          stablehlo.return %0 : tensor<?xf32>
        }, {
          %0 = stablehlo.add %y, %x : tensor<?xf32>
          stablehlo.return %0 : tensor<?xf32>
        }) : (tensor<i32>) -> tensor<?xf32>
        %next = stablehlo.subtract %i, %first : tensor<i32>
        stablehlo.return %next, %z : tensor<i32>, tensor<?xf32>
      }
      return %r#1 : tensor<?xf32>
    }"""
    check(text, [ROW], 2 * ROW - (2 * ROW) ** 2)


def test_tuples_cross_the_boundary_as_their_members(check):
    text = """!pair = tuple<tensor<?xf32>, tensor<i32>>
    func.func @main(%t: !pair) -> tuple<tensor<i32>, !pair> {
      %0 = stablehlo.composite "my.second" %t {decomposition = @second} : (!pair) -> tensor<i32>
      %1 = stablehlo.tuple %0, %t : tuple<tensor<i32>, !pair>
      return %1 : tuple<tensor<i32>, !pair>
    }
    func.func private @second(%t: !pair) -> tensor<i32> {
      %0 = stablehlo.get_tuple_element %t[1] : (!pair) -> tensor<i32>
      return %0 : tensor<i32>
    }"""
    check(text, [ROW, np.int32(7)], np.int32(7), ROW, np.int32(7))


def test_sharding_is_ignored(check):
    text = """sdy.mesh @mesh = <["x"=2]>
    func.func @main(%x: tensor<5xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<5xf32> {
      %0 = stablehlo.negate %x {mhlo.sharding = "{replicated}"} : tensor<5xf32> loc("negate")
      %1 = sdy.sharding_constraint %0 <@mesh, [{}]> : tensor<5xf32>
      sdy.sharding_group %1 group_id=0 : tensor<5xf32>
      return %1 : tensor<5xf32>
    }"""
    check(text, [ROW], -ROW)


# 2a + b, by way of tensors of rank 1 and a branch
ROUNDABOUT = """{ ^bb0(%x: tensor<f32>, %y: tensor<f32>):
  %pair = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> tensor<2xf32>
  %sum = stablehlo.reduce(%pair init: %y) applies stablehlo.add across dimensions = [0]
    : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  %finite = stablehlo.is_finite %sum : (tensor<f32>) -> tensor<i1>
  %z = "stablehlo.if"(%finite) ({ stablehlo.return %sum : tensor<f32> }, { stablehlo.return %x : tensor<f32> })
    : (tensor<i1>) -> tensor<f32>
  stablehlo.return %z : tensor<f32> }"""
ELEMENTS = "#stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"


def test_regions_may_hold_any_op(check):
    check(f"map ({ROUNDABOUT}) {{dimensions = array<i64: 0>}}", [ROW, ROW + 1], 3 * ROW + 1)
    check(
        f"reduce ({ROUNDABOUT}) {{dimensions = array<i64: 0>}}", [X[0], np.float32(1)], 8 + np.float32([4, 2, 1]) @ X[0]
    )
    scatter = f"scatter ({ROUNDABOUT}) {{scatter_dimension_numbers = {ELEMENTS}}}"
    check(scatter, [ROW, np.int32([1, 1, 4]), np.float32([1, 2, 3])], np.float32([0, 8, 2, 3, 11]))


def test_reduction_widens_its_elements(check):
    inputs = [np.uint8([200, 200]), np.uint8(0)]
    check(f"reduce ({binary('add', np.int32)}) {{dimensions = array<i64: 0>}}", inputs, np.int32(400))


def test_sum_of_narrow_floats_rounds_once(check):
    bf16 = ml_dtypes.bfloat16
    inputs = [np.ones(1000, bf16), np.zeros((), bf16)]
    check(f"reduce ({binary('add', bf16)}) {{dimensions = array<i64: 0>}}", inputs, np.asarray(1000, bf16))


def test_scatter_drops_each_element_that_falls_outside(check):
    numbers = "#stablehlo.scatter<update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"
    inputs = [ROW, np.int64([-1, 4, 2**63 - 1]), np.full((3, 2), 10, np.float32)]
    op = f"scatter ({binary('add', np.float32)}) {{scatter_dimension_numbers = {numbers}}}"
    check(op, inputs, np.float32([10, 1, 2, 3, 14]))


@pytest.mark.parametrize("starts", [[5], [-3], [90], [5, 30, -3, 90, 0]])
def test_wide_slices_replace_one_after_another(check, starts):
    updates, want = np.arange(20 * len(starts), dtype=np.float32).reshape(20, -1), np.full(40, -1, np.float32)
    for start, column in zip(starts, updates.T):
        places = np.arange(start, start + 20)
        inside = (places >= 0) & (places < 40)
        want[places[inside]] = column[inside]
    numbers = "#stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"
    body = "{ ^bb0(%x: tensor<f32>, %y: tensor<f32>): stablehlo.return %y : tensor<f32> }"
    inputs = [np.full(40, -1, np.float32), np.int32(starts), updates]
    check(f"scatter ({body}) {{scatter_dimension_numbers = {numbers}}}", inputs, want)


def test_largest_unsigned_index_clamps_to_the_end(check):
    numbers = "#stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>"
    far = np.uint64(2**64 - 1)
    check(f"gather {{dimension_numbers = {numbers}, slice_sizes = array<i64: 1>}}", [ROW, far[None]], ROW[4:])
    check("dynamic_slice {slice_sizes = array<i64: 2>}", [ROW, far], ROW[3:])


def test_sort_is_stable(check):
    keys, numbers = np.random.default_rng(0).integers(0, 5, 300, np.int32), np.arange(300, dtype=np.int32)
    op = f"sort ({comparison('LT', [np.int32] * 2)})"
    check(op, [keys, numbers], np.sort(keys), np.argsort(keys, kind="stable").astype(np.int32))


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_sort_loses_nothing_where_the_comparator_is_no_order(target):
    values = np.float32([3, np.nan, 1, 4, np.nan, 0, 2])
    text = function(f"sort ({comparison('LT', [np.float32])})", [values], [type_text(values)])
    np.testing.assert_array_equal(np.sort(pyre.compile(text, target)(values)), np.sort(values))


def test_folding_copies_no_large_constant():
    weights = np.arange(1 << 14, dtype=np.float32).reshape(128, 128)
    t = shaped(weights.shape, np.float32)
    module = pyre.parse(f"""func.func @main() -> (tensor<2x128x128xf32>, tensor<16384xf32>) {{
      %w = stablehlo.constant dense<"0x{weights.tobytes().hex()}"> : {t}
      %0 = "stablehlo.transpose"(%w) {{permutation = {array([1, 0])}}} : ({t}) -> {t}
      %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2] : ({t}) -> tensor<2x128x128xf32>
      %2 = stablehlo.reshape %0 : ({t}) -> tensor<16384xf32>
      return %1, %2 : tensor<2x128x128xf32>, tensor<16384xf32>
    }}""")
    body = module.functions[0].body
    stored = body.block.first.result.constant
    PassManager().run(module, "canonicalize{fold-broadcasts}")
    repeated, flattened = body.yielded
    assert np.shares_memory(repeated.constant, stored)
    assert flattened.made_by("stablehlo.reshape")
