// RUN: pyre opt %s --pipeline linalg-core --check-each | filecheck %s

#id = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// CHECK-LABEL: @kept_dimension_is_dropped
// CHECK:      %[[INIT:.*]] = linalg.fill {{.*}} -> tensor<3xf32>
// CHECK-NEXT: linalg.generic {{.*}} outs(%[[INIT]] : tensor<3xf32>)
// CHECK:      tensor.expand_shape
func.func @kept_dimension_is_dropped(%x: tensor<3x5xf32>) -> tensor<3x1xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<3x1xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<3x1xf32>) -> tensor<3x1xf32>
  %0 = linalg.generic {indexing_maps = [#id, affine_map<(i, j) -> (i, 0)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<3x5xf32>) outs(%init : tensor<3x1xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %1 = arith.addf %a, %sum : f32
    linalg.yield %1 : f32
  } -> tensor<3x1xf32>
  return %0 : tensor<3x1xf32>
}

// CHECK-LABEL: @overlapping_stores_run_in_loops
// CHECK: scf.for
// CHECK: tensor.insert
func.func @overlapping_stores_run_in_loops(%x: tensor<3x4xi32>, %init: tensor<7xi32>) -> tensor<7xi32> {
  %0 = linalg.generic {indexing_maps = [#id, affine_map<(i, j) -> (i + j)>], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<3x4xi32>) outs(%init : tensor<7xi32>) {
  ^bb0(%a: i32, %old: i32):
    %1 = arith.subi %a, %old : i32
    linalg.yield %1 : i32
  } -> tensor<7xi32>
  return %0 : tensor<7xi32>
}

// CHECK-LABEL: @outputs_over_different_loops
// CHECK: scf.for
func.func @outputs_over_different_loops(%x: tensor<3x4xi32>, %init: tensor<3xi32>) -> (tensor<3x4xi32>, tensor<3xi32>) {
  %0:2 = linalg.generic {indexing_maps = [#id, #row], iterator_types = ["parallel", "reduction"]}
      outs(%x, %init : tensor<3x4xi32>, tensor<3xi32>) {
  ^bb0(%a: i32, %sum: i32):
    %1 = arith.addi %a, %sum : i32
    linalg.yield %1, %1 : i32, i32
  } -> (tensor<3x4xi32>, tensor<3xi32>)
  return %0#0, %0#1 : tensor<3x4xi32>, tensor<3xi32>
}

// CHECK-LABEL: @scalars_are_captured_and_tables_move_out
// CHECK:      arith.constant dense
// CHECK-NEXT: linalg.generic {{.*}}} outs(
func.func @scalars_are_captured_and_tables_move_out(%v: f32, %init: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> ()>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%v : f32) outs(%init : tensor<2x3xf32>) attrs = {note = "kept"} {
  ^bb0(%a: f32, %old: f32):
    %table = arith.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
    %j = linalg.index 1 : index
    %square = arith.muli %j, %j : index
    %1 = tensor.extract %table[%square] : tensor<3xf32>
    %2 = arith.mulf %a, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// The second read leaves the tensor, and so must go on clamping.
// CHECK-LABEL: @affine_reads_become_inputs
// CHECK: affine_map<(d0, d1) -> (d1 * -1 + 2, d0)>
// CHECK: tensor.extract %
// CHECK-NOT: tensor.extract
func.func @affine_reads_become_inputs(%x: tensor<3x5xf32>, %init: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %c2 = arith.constant 2 : index
  %0 = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel", "parallel"]} outs(%init : tensor<2x3xf32>) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %flipped = arith.subi %c2, %j : index
    %beyond = arith.addi %c2, %j : index
    %a = tensor.extract %x[%flipped, %i] : tensor<3x5xf32>
    %b = tensor.extract %x[%beyond, %i] : tensor<3x5xf32>
    %1 = arith.subf %a, %b : f32
    linalg.yield %1 : f32
  } -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @body_that_makes_tensors
// CHECK: scf.for
// CHECK: tensor.from_elements
func.func @body_that_makes_tensors(%x: tensor<2x3xf32>, %v: f32) -> tensor<2x3xf32> {
  %0 = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel", "parallel"]} outs(%x : tensor<2x3xf32>) {
  ^bb0(%a: f32):
    %i = linalg.index 0 : index
    %pair = tensor.from_elements %a, %v : tensor<2xf32>
    %1 = tensor.extract %pair[%i] : tensor<2xf32>
    linalg.yield %1 : f32
  } -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @narrow_floats_accumulate_in_f32
// CHECK: arith.mulf %{{.*}} : f32
// CHECK: arith.addf %{{.*}} : f32
// CHECK: arith.truncf
func.func @narrow_floats_accumulate_in_f32(%a: tensor<2x64xbf16>, %b: tensor<64x3xbf16>, %c: tensor<2x3xbf16>)
    -> tensor<2x3xbf16> {
  %0 = linalg.matmul ins(%a, %b : tensor<2x64xbf16>, tensor<64x3xbf16>) outs(%c : tensor<2x3xbf16>) -> tensor<2x3xbf16>
  return %0 : tensor<2x3xbf16>
}

// CHECK-LABEL: @shorthands
// CHECK-COUNT-6: linalg.generic
func.func @shorthands(%x: tensor<2x3x4xf32>, %y: tensor<4x2x3xf32>, %r: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = linalg.transpose ins(%x : tensor<2x3x4xf32>) outs(%y : tensor<4x2x3xf32>) permutation = [2, 0, 1]
  %1 = linalg.broadcast ins(%r : tensor<4xf32>) outs(%y : tensor<4x2x3xf32>) dimensions = [1, 2]
  %2 = linalg.map { arith.subf } ins(%0, %1 : tensor<4x2x3xf32>, tensor<4x2x3xf32>) outs(%y : tensor<4x2x3xf32>)
  %3 = linalg.map ins(%2 : tensor<4x2x3xf32>) outs(%y : tensor<4x2x3xf32>) (%a: f32, %unused: f32) {
    %n = arith.negf %a : f32
    linalg.yield %n : f32
  }
  %4 = linalg.reduce { arith.subf {fastmath = #arith.fastmath<nnan>} }
      ins(%3 : tensor<4x2x3xf32>) outs(%r : tensor<4xf32>) dimensions = [1, 2]
  %5 = linalg.reduce ins(%x : tensor<2x3x4xf32>) outs(%r : tensor<4xf32>) dimensions = [0, 1] (%a: f32, %most: f32) {
    %m = arith.maximumf %a, %most : f32
    linalg.yield %m : f32
  }
  return %4, %5 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @softmax
// CHECK: math.exp %{{.*}} : f32
func.func @softmax(%x: tensor<3x7x2xf16>) -> tensor<3x7x2xf16> {
  %0 = linalg.softmax dimension(1) ins(%x : tensor<3x7x2xf16>) outs(%x : tensor<3x7x2xf16>) -> tensor<3x7x2xf16>
  return %0 : tensor<3x7x2xf16>
}

// CHECK-LABEL: @pack_and_unpack
// CHECK: tensor.pad %{{.*}} low[0, 0, 0] high[1, 0, 2]
// CHECK: tensor.extract_slice
func.func @pack_and_unpack(%x: tensor<5x2x7xi32>, %v: i32) -> (tensor<2x3x3x?x2xi32>, tensor<5x2x7xi32>) {
  %c3 = arith.constant 3 : index
  %empty = tensor.empty(%c3) : tensor<2x3x3x?x2xi32>
  %0 = linalg.pack %x padding_value(%v : i32) outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [%c3, 2]
      into %empty : tensor<5x2x7xi32> -> tensor<2x3x3x?x2xi32>
  %1 = linalg.unpack %0 outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [%c3, 2]
      into %x : tensor<2x3x3x?x2xi32> -> tensor<5x2x7xi32>
  return %0, %1 : tensor<2x3x3x?x2xi32>, tensor<5x2x7xi32>
}
