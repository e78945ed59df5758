// RUN: pyre opt %s --linalg-to-kernels --kernel-bufferize --check-each | filecheck %s

// CHECK-LABEL: @elementwise
// CHECK: %[[X:.*]] = kernel.reuse %arg0
// CHECK-NOT: kernel.alloc
// CHECK: kernel.output %[[X]]
func.func @elementwise(%x: tensor<8x8xf32>) -> tensor<8x8xf32> attributes {pyre.donated = array<i64: 0>} {
  %y = arith.mulf %x, %x : tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: @one_row
// CHECK: %[[X:.*]] = kernel.reuse %arg0
// CHECK-NEXT: kernel.map [8]
// CHECK-NOT: kernel.map
// CHECK: kernel.output %[[X]]
func.func @one_row(%x: tensor<8x8xf32>, %row: tensor<8xf32>) -> tensor<8x8xf32> attributes {pyre.donated = array<i64: 0>} {
  %y = tensor.insert_slice %row into %x[3, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// Its points read each other's elements, and copying the result back would gain nothing.
// CHECK-LABEL: @transposed
// CHECK-NOT: kernel.reuse
// CHECK: return
func.func @transposed(%x: tensor<8x8xf32>) -> tensor<8x8xf32> attributes {pyre.donated = array<i64: 0>} {
  %empty = tensor.empty() : tensor<8x8xf32>
  %y = linalg.transpose ins(%x : tensor<8x8xf32>) outs(%empty : tensor<8x8xf32>) permutation = [1, 0]
  return %y : tensor<8x8xf32>
}

// The sum needs the old value, so it runs first.
// CHECK-LABEL: @read_later
// CHECK: %[[X:.*]] = kernel.reuse %arg0
// CHECK: arith.addf
// CHECK-NOT: kernel.alloc
// CHECK: kernel.map [8]
// CHECK: kernel.output %[[X]]
func.func @read_later(%x: tensor<8x8xf32>, %row: tensor<8xf32>) -> (tensor<8x8xf32>, tensor<8x8xf32>)
    attributes {pyre.donated = array<i64: 0>} {
  %y = tensor.insert_slice %row into %x[3, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<8x8xf32>
  %twice = arith.addf %x, %x : tensor<8x8xf32>
  return %y, %twice : tensor<8x8xf32>, tensor<8x8xf32>
}
