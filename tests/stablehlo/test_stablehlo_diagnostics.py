"""Each broken constraint gets a message that names the numbers at fault."""

import numpy as np
import pytest

import pyre
from stablehlo.drawn import binary, comparison

TYPES = {
    "v": "tensor<3xf32>",
    "w": "tensor<4xf32>",
    "f": "tensor<5xf32>",
    "m": "tensor<3x4xf32>",
    "t": "tensor<1x4x6xf32>",
    "k": "tensor<2x3x4xf32>",
    "s": "tensor<f32>",
    "i": "tensor<i32>",
    "n": "tensor<2xi32>",
    "p": "tensor<i1>",
    "b": "tensor<?xf32, #stablehlo.bounds<2>>",
    "q": "tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>",
    "r": "tensor<2x2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>",
    "u": "tuple<tensor<f32>>",
}
ADD, LESS = binary("add", np.float32), comparison("LT", [np.float32])
CONV = "dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, batch_group_count = 1, feature_group_count"
GATHER = "dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0],"
SCATTER = "#stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"
PAD = "edge_padding_high = array<i64: 0>, interior_padding = array<i64: 0>, edge_padding_low"
SLICE = "start_indices = array<i64: 0>, strides = array<i64: 1>, limit_indices"
DOT = "dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions"
EQUAL = "comparison_direction = #stablehlo<comparison_direction EQ>"

# The op, its operands and its result by their letters in TYPES, what stands between them, and a part of the message.
BROKEN = [
    ("add vw v", "", "one shape, but has tensor<3xf32> and tensor<4xf32>"),
    ("add si s", "", "one element type, but has f32 and i32"),
    ("add vb v", "", "(3) is past the bounds"),
    ("add bb v", "", "bounds allow at most tensor<2xf32>"),
    ("reverse b v", "{dimensions = array<i64: 0>}", "bounds allow at most tensor<2xf32>"),
    ("pad bs w", f"{{{PAD} = array<i64: 1>}}", "bounds allow at most tensor<3xf32>"),
    ("concatenate bb f", "{dimension = 0}", "bounds allow at most tensor<4xf32>"),
    ("dot_general mb v", f"{{{DOT} = [0]>}}", "needs the size 4 in dimension 0, past the bound"),
    ("reshape b v", "", "needs the size 3 in dimension 0, past the bound"),
    ("add qq r", "", "along the axis of its operands"),
    ("and ss s", "", "boolean or integer elements, not tensor<f32>"),
    ("compare ss p", f"{{{EQUAL}, compare_type = #stablehlo<comparison_type SIGNED>}}", "compares f32 as SIGNED"),
    ("convert v u", "", "needs its result to be a ranked tensor"),
    ("bitcast_convert p i", "", "cannot make elements of 32 bits"),
    ("reduce_precision s s", "{exponent_bits = 0 : i32, mantissa_bits = 1 : i32}", "at least 1, not [0]"),
    ("broadcast_in_dim v m", "{broadcast_dimensions = array<i64: 1>}", "dimension 0 of size 3 to size 4"),
    ("reshape v w", "", "the 4 elements of tensor<4xf32> from the 3"),
    ("transpose m m", "{permutation = array<i64: 1, 1>}", "repeats a dimension in permutation: [1, 1]"),
    ("transpose q q", "{permutation = array<i64: 1, 0>}", "to follow its elements"),
    ("concatenate tk k", "{dimension = 0}", "the sizes [4, 3] in dimension 1"),
    ("slice v w", f"{{{SLICE} = array<i64: 4>}}", "cannot take 0:4 from dimension 0"),
    ("slice b v", f"{{{SLICE} = array<i64: 3>}}", "cannot take 0:3 from dimension 0"),
    ("pad vs v", f"{{{PAD} = array<i64: -5>}}", "crops dimension 0 from size 3 to -2"),
    ("dynamic_slice vi w", "{slice_sizes = array<i64: 4>}", "the shape (4), which does not fit"),
    ("dynamic_update_slice mmi m", "", "needs 2 values in start_indices, not 1"),
    ("dot_general mm m", f"{{{DOT} = [0]>}}", "of size 4, with dimension 0 of tensor<3x4xf32>, of size 3"),
    ("dot_general mm m", f"{{{DOT} = [2]>}}", "has 2 in the batching and contracting dimensions of rhs"),
    ("convolution tk t", f"{{{CONV} = 1}}", "6 input features in 1 group, but a kernel for 3"),
    ("convolution tk t", f"{{{CONV} = 2, window_strides = array<i64: 0>}}", "strides to be at least 1, not [0]"),
    ("gather mn m", f"{{{GATHER} index_vector_dim = 1>, slice_sizes = array<i64: 2, 4>}}", "which has the size 2"),
    ("gather mn m", f"{{{GATHER} index_vector_dim = 0>, slice_sizes = array<i64: 1, 4>}}", "2 values in start_index"),
    ("scatter vnv v", f"({ADD}) {{scatter_dimension_numbers = {SCATTER}}}", "updates of the shape (2)"),
    ("reduce ni i", f"({ADD}) {{dimensions = array<i64: 0>}}", "i32 elements, which do not widen to the f32"),
    ("reduce_window vs v", f"({ADD}) {{window_dimensions = array<i64: 2>}}", "operands give tensor<2xf32>"),
    ("select_and_scatter vvs v", f"({LESS}, {ADD}) {{window_dimensions = array<i64: 2>}}", "its (2) windows"),
    ("sort v v", f"({ADD})", "comparator to return (tensor<i1>), not (tensor<f32>)"),
    ("map vv v", f"({ADD}) {{dimensions = array<i64>}}", "needs the dimensions [0], not []"),
    ("while ss s", f"({ADD}, {ADD})", "condition to return (tensor<i1>)"),
    ("if p s", f"({ADD}, {ADD})", "branch 0 to take ()"),
    ("get_tuple_element u s", "{index = 1 : i32}", "cannot take member 1"),
    ("composite s s", '{name = "plain", decomposition = @main}', "not 'plain'"),
    ("dynamic_reshape vn v", "", "needs 1 value in output_shape, not 2"),
    ("einsum vv s", '{einsum_config = "i,ij->"}', "for tensors of the ranks [1, 1, 0]"),
    ("negate s s", "{note = #stablehlo.conv<[b, b]x[i, o]->[b, f]>}", "each of b, f once in the layout [b, b]"),
]


def program(signature, rest):
    name, operands, result = signature.split()
    arguments = ", ".join(f"%{letter}: {type}" for letter, type in TYPES.items())
    values, types = ", ".join(f"%{letter}" for letter in operands), ", ".join(TYPES[letter] for letter in operands)
    return f"""func.func @main({arguments}) {{
      %0 = "stablehlo.{name}"({values}) {rest} : ({types}) -> {TYPES[result]}
      return
    }}"""


@pytest.mark.parametrize(("signature", "rest", "message"), BROKEN, ids=[row[0] for row in BROKEN])
def test_broken_constraint(signature, rest, message):
    with pytest.raises(pyre.Error) as caught:
        pyre.parse(program(signature, rest))
    assert type(caught.value) is pyre.Error
    assert message in caught.value.message
    assert caught.value.loc.line == 2


@pytest.mark.parametrize(
    ("signature", "rest"),
    [
        ("concatenate bb w", "{dimension = 0}"),
        ("concatenate bv w", "{dimension = 0}"),
        ("pad bs v", f"{{{PAD} = array<i64: 1>}}"),
        ("broadcast_in_dim b m", "{broadcast_dimensions = array<i64: 1>}"),
    ],
)
def test_sizes_that_a_bounded_operand_can_reach(signature, rest):
    assert signature.split()[0] in str(pyre.parse(program(signature, rest)))


@pytest.mark.parametrize(
    ("type", "message"),
    [
        ("!stablehlo.tolken", "unknown type '!stablehlo.tolken'"),
        ("tensor<?x?xf32, #stablehlo.bounds<3>>", "for each dimension"),
        ("tensor<2xf32, #stablehlo.type_extensions<bounds = [3]>>", "only a dynamic dimension can have a bound"),
        ("tensor<3x!quant.uniform<i8:f32:0, {1.0, 2.0}>>", "with 2 scales"),
    ],
)
def test_broken_type(type, message):
    with pytest.raises(pyre.Error, match=message):
        pyre.parse(f"func.func private @f({type})")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("interpreter", "one shape, but has tensor<1xf32> and tensor<3xf32>"),
        (
            "x86",
            "add needs arg0_0 = arg1_0, where arg0_0 = 1 is dimension 0 of input 0.* arg1_0 = 3",
        ),
    ],
)
def test_dynamic_sizes_that_disagree(target, message, runnable):
    runnable(target)
    text = """func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
      %0 = stablehlo.add %x, %y : tensor<?xf32>
      return %0 : tensor<?xf32>
    }"""
    with pytest.raises(pyre.Error, match=message):
        pyre.compile(text, target)(np.ones(1, np.float32), np.ones(3, np.float32))


def test_several_devices_are_refused():
    with pytest.raises(pyre.Error, match="needs several devices"):
        pyre.parse("sdy.manual_computation() in_shardings=[] out_shardings=[] manual_axes={} () {} : () -> ()")
