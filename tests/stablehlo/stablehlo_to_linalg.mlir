// RUN: pyre opt %s --stablehlo-to-linalg --check-each | filecheck %s

// CHECK-LABEL: @narrow_floats_accumulate_in_f32
// CHECK: linalg.fill {{.*}} -> tensor<2x4xf32>
// CHECK: (d0, d2)>, {{.*}} (d2, d1)>, {{.*}} (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]
// CHECK: arith.mulf {{.*}} : f32
// CHECK: arith.truncf {{.*}} : f32 to bf16
func.func @narrow_floats_accumulate_in_f32(%a: tensor<2x3xbf16>, %b: tensor<3x4xbf16>) -> tensor<2x4xbf16> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (tensor<2x3xbf16>, tensor<3x4xbf16>) -> tensor<2x4xbf16>
  return %0 : tensor<2x4xbf16>
}

// CHECK-LABEL: @groups_get_a_dimension
// CHECK: tensor.pad
// CHECK: tensor.expand_shape {{.*}} into tensor<1x7x2x3xf32>
// CHECK: -> (d0, d1 * 2 + d4, d2, d5)>
// CHECK: tensor.collapse_shape {{.*}} into tensor<1x3x4xf32>
func.func @groups_get_a_dimension(%x: tensor<1x5x6xf32>, %w: tensor<3x3x4xf32>) -> tensor<1x3x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[1, 1]]}
    {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<1x5x6xf32>, tensor<3x3x4xf32>) -> tensor<1x3x4xf32>
  return %0 : tensor<1x3x4xf32>
}

// CHECK-LABEL: @holes_of_a_dilated_input_are_skipped
// CHECK: tensor.pad %arg0 low[0, 1, 0] high[0, 0, 0]
// CHECK: -> (d0, d1 + d4, d5)>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d4 * 2, d5, d3)>
// CHECK: tensor.insert_slice {{.*}}[0, 0, 0, 0] [1, 5, 1, 2]
// CHECK: tensor.insert_slice {{.*}}[0, 0, 1, 0] [1, 5, 1, 2]
func.func @holes_of_a_dilated_input_are_skipped(%x: tensor<1x5x2xf32>, %w: tensor<3x2x2xf32>) -> tensor<1x10x2xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {lhs_dilate = [2], pad = [[2, 1]]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x5x2xf32>, tensor<3x2x2xf32>) -> tensor<1x10x2xf32>
  return %0 : tensor<1x10x2xf32>
}

// CHECK-LABEL: @cumulative_sum_takes_one_pass
// CHECK-NOT: tensor.pad
// CHECK: scf.for
// CHECK-NOT: tensor.pad
// CHECK: return
func.func @cumulative_sum_takes_one_pass(%x: tensor<50xf32>) -> tensor<50xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %1 : tensor<f32>
  }) {window_dimensions = array<i64: 50>, padding = dense<[[49, 0]]> : tensor<1x2xi64>} : (tensor<50xf32>, tensor<f32>) -> tensor<50xf32>
  return %0 : tensor<50xf32>
}

// CHECK-LABEL: @padding_that_counts_is_summed
// CHECK: scf.for
// CHECK: scf.if
// CHECK: scf.for
// CHECK: (d0) -> (d0 * -1 + 49)
func.func @padding_that_counts_is_summed(%x: tensor<50xi32>) -> tensor<50xi32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0 = "stablehlo.reduce_window"(%x, %one) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %1 = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %1 : tensor<i32>
  }) {window_dimensions = array<i64: 50>, padding = dense<[[49, 0]]> : tensor<1x2xi64>} : (tensor<50xi32>, tensor<i32>) -> tensor<50xi32>
  return %0 : tensor<50xi32>
}

// CHECK-LABEL: @tuples_are_flattened(%arg0: tensor<f32>, %arg1: tensor<2xi32>) -> (tensor<2xi32>, tensor<f32>, tensor<2xi32>)
// CHECK-NEXT: return %arg1, %arg0, %arg1
func.func @tuples_are_flattened(%t: tuple<tensor<f32>, tuple<tensor<2xi32>>>) -> tuple<tuple<tensor<2xi32>>, tuple<tensor<f32>, tuple<tensor<2xi32>>>> {
  %0 = stablehlo.get_tuple_element %t[1] : (tuple<tensor<f32>, tuple<tensor<2xi32>>>) -> tuple<tensor<2xi32>>
  %1 = stablehlo.tuple %0, %t : tuple<tuple<tensor<2xi32>>, tuple<tensor<f32>, tuple<tensor<2xi32>>>>
  return %1 : tuple<tuple<tensor<2xi32>>, tuple<tensor<f32>, tuple<tensor<2xi32>>>>
}
