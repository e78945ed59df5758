// RUN: pyre opt %s --pipeline linalg-core --check-each | filecheck %s

// CHECK-LABEL: @sizes_become_static
// CHECK-SAME:  -> (tensor<3x5xf32>, tensor<5x2xindex>, index)
// CHECK-NOT:   tensor.dim
// CHECK:       linalg.fill
// CHECK:       linalg.index 1
func.func @sizes_become_static(%x: tensor<3x5xf32>, %v: f32) -> (tensor<3x?xf32>, tensor<?x2xindex>, index) {
  %c1 = arith.constant 1 : index
  %hidden = tensor.cast %x : tensor<3x5xf32> to tensor<*xf32>
  %n = tensor.dim %hidden, %c1 : tensor<*xf32>
  %rank = tensor.rank %hidden : tensor<*xf32>
  %0 = tensor.splat %v[%n] : tensor<3x?xf32>
  %1 = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    %d = arith.subi %i, %j : index
    tensor.yield %d : index
  } : tensor<?x2xindex>
  return %0, %1, %rank : tensor<3x?xf32>, tensor<?x2xindex>, index
}

// CHECK-LABEL: @elements
// CHECK: tensor.from_elements
func.func @elements(%x: tensor<2x3xi32>, %i: index) -> (tensor<2x3xi32>, tensor<2xf32>) {
  %c1 = arith.constant 1 : index
  %a = tensor.extract %x[%c1, %i] : tensor<2x3xi32>
  %0 = tensor.insert %a into %x[%i, %c1] : tensor<2x3xi32>
  %1 = tensor.from_elements %a, %a : tensor<2xi32>
  %2 = tensor.bitcast %1 : tensor<2xi32> to tensor<2xf32>
  return %0, %2 : tensor<2x3xi32>, tensor<2xf32>
}

// CHECK-LABEL: @constant_offsets_clamp
// CHECK: tensor.extract_slice %{{.*}}[1, 3] [1, 3] [1, 2] : tensor<4x8xf32> to tensor<3xf32>
// CHECK: tensor.insert_slice %{{.*}}[%{{.*}}, 0] [3, 1] [1, 1]
func.func @constant_offsets_clamp(%x: tensor<4x8xf32>, %i: index) -> tensor<4x8xf32> {
  %c3 = arith.constant 3 : index
  %c9 = arith.constant 9 : index
  %0 = tensor.extract_slice %x[1, %c9] [1, %c3] [1, 2] : tensor<4x8xf32> to tensor<?xf32>
  %1 = tensor.insert_slice %0 into %x[%i, 0] [%c3, 1] [1, 1] : tensor<?xf32> into tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// CHECK-LABEL: @reshapes
// CHECK: output_shape [6, 2, 2] : tensor<6x4xf32> into tensor<6x2x2xf32>
// CHECK: tensor.reshape {{.*}} -> tensor<8x3xf32>
// CHECK: tensor.concat {{.*}} -> tensor<8x6xf32>
func.func @reshapes(%x: tensor<2x3x4xf32>) -> tensor<?x?xf32> {
  %c6 = arith.constant 6 : index
  %shape = arith.constant dense<[8, 3]> : tensor<2xi32>
  %0 = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x3x4xf32> into tensor<6x4xf32>
  %1 = tensor.cast %0 : tensor<6x4xf32> to tensor<?x4xf32>
  %2 = tensor.expand_shape %1 [[0], [1, 2]] output_shape [%c6, 2, 2] : tensor<?x4xf32> into tensor<?x2x2xf32>
  %3 = tensor.reshape %2(%shape) : (tensor<?x2x2xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  %4 = tensor.concat dim(1) %3, %3 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %4 : tensor<?x?xf32>
}

// CHECK-LABEL: @padding_moves_out_of_the_body
// CHECK:      %[[ONE:.*]] = arith.constant 1.0
// CHECK:      tensor.extract_slice
// CHECK:      tensor.pad %{{.*}} low[2, 0] high[0, 1]
// CHECK-NEXT: ^bb0
// CHECK-NEXT: tensor.yield %[[ONE]]
func.func @padding_moves_out_of_the_body(%x: tensor<2x3xf32>) -> tensor<?x3xf32> {
  %c2 = arith.constant 2 : index
  %0 = tensor.pad %x low[%c2, -1] high[0, 1] {
  ^bb0(%i: index, %j: index):
    %one = arith.constant 1.0 : f32
    tensor.yield %one : f32
  } : tensor<2x3xf32> to tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}

// CHECK-LABEL: @padding_that_varies
// CHECK-NOT: tensor.pad
// CHECK: arith.select
func.func @padding_that_varies(%x: tensor<2x3xindex>) -> tensor<5x4xindex> {
  %0 = tensor.pad %x nofold low[1, 0] high[2, 1] {
  ^bb0(%i: index, %j: index):
    %sum = arith.addi %i, %j : index
    tensor.yield %sum : index
  } : tensor<2x3xindex> to tensor<5x4xindex>
  return %0 : tensor<5x4xindex>
}

// CHECK-LABEL: @gather_and_scatter
// CHECK-NOT: tensor.gather
// CHECK-NOT: tensor.scatter
// CHECK: return
func.func @gather_and_scatter(%x: tensor<4x3x5xf32>, %y: tensor<4x3x5xf32>, %at: tensor<6x2xi32>)
    -> (tensor<6x1x3x1xf32>, tensor<4x3x5xf32>) {
  %0 = tensor.gather %x[%at] gather_dims([0, 2]) : (tensor<4x3x5xf32>, tensor<6x2xi32>) -> tensor<6x1x3x1xf32>
  %1 = tensor.gather %x[%at] gather_dims([0, 1]) unique : (tensor<4x3x5xf32>, tensor<6x2xi32>) -> tensor<6x5xf32>
  %2 = tensor.scatter %1 into %y[%at] scatter_dims([0, 1]) unique
      : (tensor<6x5xf32>, tensor<4x3x5xf32>, tensor<6x2xi32>) -> tensor<4x3x5xf32>
  return %0, %2 : tensor<6x1x3x1xf32>, tensor<4x3x5xf32>
}

// CHECK-LABEL: @scalar_ops_on_tensors
// CHECK: math.exp %{{.*}} : f32
// CHECK: arith.select %{{.*}} : f32
func.func @scalar_ops_on_tensors(%x: tensor<4xf32>, %c: i1, %n: tensor<4xi32>)
    -> (tensor<4xf32>, tensor<4xi32>, tensor<4xui32>) {
  %0 = math.exp %x : tensor<4xf32>
  %1 = arith.select %c, %0, %x : tensor<4xf32>
  %low, %high = arith.mulsi_extended %n, %n : tensor<4xi32>
  %2 = builtin.unrealized_conversion_cast %low : tensor<4xi32> to tensor<4xui32>
  return %1, %high, %2 : tensor<4xf32>, tensor<4xi32>, tensor<4xui32>
}
