// RUN: pyre opt %s --pipeline stablehlo-to-linalg,linalg-core,kernel-fuse --check-each | pyre opt | filecheck %s

// CHECK-LABEL: @a_chain_is_one_flat_loop
// CHECK:       kernel.map [48]
// CHECK-NOT:   kernel.map
// CHECK:       arith.mulf
// CHECK-NEXT:  math.tanh
// CHECK-NEXT:  kernel.store
// CHECK-NOT:   kernel.map
func.func @a_chain_is_one_flat_loop(%x: tensor<6x8xf32>, %y: tensor<6x8xf32>) -> tensor<6x8xf32> {
  %0 = stablehlo.multiply %x, %y : tensor<6x8xf32>
  %1 = stablehlo.tanh %0 : tensor<6x8xf32>
  return %1 : tensor<6x8xf32>
}

// The reshape merges what the transpose has swapped, so the loop is split again and needs no division.
// CHECK-LABEL: @movement_becomes_an_offset
// CHECK:       kernel.map [8, 3]
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:  kernel.load %arg0, affine_map<(d0, d1) -> (d0 + d1 * 16 + 8)>
// CHECK-NEXT:  kernel.store
// CHECK-NOT:   kernel.map
func.func @movement_becomes_an_offset(%x: tensor<6x8xf32>) -> tensor<24xf32> {
  %0 = stablehlo.slice %x [1:6:2, 0:8] : (tensor<6x8xf32>) -> tensor<3x8xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<3x8xf32>) -> tensor<8x3xf32>
  %2 = stablehlo.reshape %1 : (tensor<8x3xf32>) -> tensor<24xf32>
  return %2 : tensor<24xf32>
}

// CHECK-LABEL: @a_product_takes_its_epilogue
// CHECK:       kernel.map [4, 5]
// CHECK-NOT:   kernel.map
// CHECK:       kernel.reduce [7] {{.*}}combiners = ["arith.addf"]
// CHECK-NOT:   kernel.map
// CHECK:       math.tanh
// CHECK-NOT:   kernel.map
func.func @a_product_takes_its_epilogue(%x: tensor<4x7xf32>, %w: tensor<7x5xf32>, %b: tensor<5xf32>) -> tensor<4x5xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<4x7xf32>, tensor<7x5xf32>) -> tensor<4x5xf32>
  %1 = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<5xf32>) -> tensor<4x5xf32>
  %2 = stablehlo.add %0, %1 : tensor<4x5xf32>
  %3 = stablehlo.tanh %2 : tensor<4x5xf32>
  return %3 : tensor<4x5xf32>
}

// CHECK-LABEL: @slow_work_is_not_repeated
// CHECK:       kernel.map [5]
// CHECK:       math.exp
// CHECK:       kernel.map [40, 5]
// CHECK-NOT:   math.exp
func.func @slow_work_is_not_repeated(%x: tensor<5xf32>) -> tensor<40x5xf32> {
  %0 = stablehlo.exponential %x : tensor<5xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<5xf32>) -> tensor<40x5xf32>
  return %1 : tensor<40x5xf32>
}

// CHECK-LABEL: @a_difference_keeps_its_order
// CHECK-NOT:   combiners
// CHECK:       arith.subi
func.func @a_difference_keeps_its_order(%x: tensor<9xi32>, %init: tensor<i32>) -> tensor<i32> {
  %0 = linalg.reduce ins(%x : tensor<9xi32>) outs(%init : tensor<i32>) dimensions = [0] (%term: i32, %total: i32) {
    %1 = arith.subi %term, %total : i32
    linalg.yield %1 : i32
  }
  return %0 : tensor<i32>
}

// CHECK-LABEL: @a_computed_index_is_clamped
// CHECK-DAG:   arith.maxsi
// CHECK-DAG:   arith.minsi
// CHECK:       kernel.load %arg0, affine_map<()[s0] -> (s0)>
func.func @a_computed_index_is_clamped(%x: tensor<3xf32>, %i: index) -> f32 {
  %0 = tensor.extract %x[%i] : tensor<3xf32>
  return %0 : f32
}

// CHECK-LABEL: @nothing_needs_no_kernel
// CHECK-NOT:   kernel.
// CHECK:       return
func.func @nothing_needs_no_kernel(%x: tensor<0x3xf32>) -> tensor<0x3xf32> {
  %0 = stablehlo.tanh %x : tensor<0x3xf32>
  return %0 : tensor<0x3xf32>
}

// So its kernel is the same whether the program makes the mask before the product or after it.
// CHECK-LABEL: @a_load_stands_before_its_first_use
// CHECK:       kernel.store
// CHECK:       kernel.reduce
// CHECK:       kernel.yield
// CHECK-NEXT:  }
// CHECK-NEXT:  kernel.load
// CHECK-NEXT:  arith.addf
func.func @a_load_stands_before_its_first_use(%x: tensor<32x32xf32>, %y: tensor<32x32xf32>)
    -> (tensor<32x32xf32>, tensor<32x32xf32>) {
  %mask = stablehlo.dot %y, %y : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %flipped = stablehlo.transpose %mask, dims = [1, 0] : (tensor<32x32xf32>) -> tensor<32x32xf32>
  %product = stablehlo.dot %x, %x : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %sum = stablehlo.add %product, %flipped : tensor<32x32xf32>
  return %sum, %mask : tensor<32x32xf32>, tensor<32x32xf32>
}

// CHECK-LABEL: @only_the_row_that_is_read_is_computed
// CHECK:       kernel.map [24]
// CHECK:         kernel.reduce [32]
// CHECK:           kernel.load %arg0, affine_map<(d0, d1) -> (d1 + 192)>
// CHECK:         math.tanh
// CHECK:       kernel.map [8]
// CHECK-NOT:   kernel.map
func.func @only_the_row_that_is_read_is_computed(%x: tensor<40x32xf32>, %a: tensor<32x24xf32>, %b: tensor<24x8xf32>)
    -> tensor<1x8xf32> {
  %0 = stablehlo.dot %x, %a : (tensor<40x32xf32>, tensor<32x24xf32>) -> tensor<40x24xf32>
  %1 = stablehlo.tanh %0 : tensor<40x24xf32>
  %2 = stablehlo.dot %1, %b : (tensor<40x24xf32>, tensor<24x8xf32>) -> tensor<40x8xf32>
  %3 = stablehlo.slice %2 [6:7, 0:8] : (tensor<40x8xf32>) -> tensor<1x8xf32>
  return %3 : tensor<1x8xf32>
}

// CHECK-LABEL: @the_results_of_a_nest_go_into_their_slices_from_one_kernel
// CHECK:       kernel.map
// CHECK-NOT:   kernel.map
// CHECK:       kernel.store
// CHECK-NEXT:  kernel.store
// CHECK-NOT:   kernel.map
// CHECK:       return
func.func @the_results_of_a_nest_go_into_their_slices_from_one_kernel(%x: tensor<4xf32>) -> tensor<8xf32> {
  %half = tensor.empty() : tensor<4xf32>
  %0:2 = linalg.generic {
    indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]
  } ins(%x : tensor<4xf32>) outs(%half, %half : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %square = arith.mulf %a, %a : f32
    %cube = arith.mulf %square, %a : f32
    linalg.yield %square, %cube : f32, f32
  } -> (tensor<4xf32>, tensor<4xf32>)
  %whole = tensor.empty() : tensor<8xf32>
  %1 = tensor.insert_slice %0#0 into %whole[0] [4] [1] : tensor<4xf32> into tensor<8xf32>
  %2 = tensor.insert_slice %0#1 into %1[4] [4] [1] : tensor<4xf32> into tensor<8xf32>
  return %2 : tensor<8xf32>
}
