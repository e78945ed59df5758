// RUN: pyre opt %s --pipeline refine-shapes --check-each | pyre opt | filecheck %s

// CHECK-LABEL: @sizes_add_up
// CHECK-SAME: -> tensor<{m + n + 2}x4xf32>
func.func @sizes_add_up(%x: tensor<{n}x4xf32>, %y: tensor<{m}x4xf32>) -> tensor<?x4xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = tensor.concat dim(0) %x, %y : (tensor<{n}x4xf32>, tensor<{m}x4xf32>) -> tensor<?x4xf32>
  %1 = tensor.pad %0 low[1, 0] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<?x4xf32> to tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}

// CHECK-LABEL: @arithmetic_on_sizes_leaves_no_op
// CHECK-NOT: {{tensor.dim|arith.muli}}
// CHECK: tensor.empty() : tensor<{3 * n}xf32>
func.func @arithmetic_on_sizes_leaves_no_op(%x: tensor<{n}xf32>, %value: f32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %n = tensor.dim %x, %c0 : tensor<{n}xf32>
  %size = arith.muli %n, %c3 : index
  %empty = tensor.empty(%size) : tensor<?xf32>
  %0 = linalg.fill ins(%value : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @sizes_that_must_agree_become_one
// CHECK-SAME: %{{.*}}: tensor<{m}xf32>, %{{.*}}: tensor<{m}xf32>
// CHECK-NEXT: size.require {zero(
// CHECK-NOT: size.require
func.func @sizes_that_must_agree_become_one(%x: tensor<{m}xf32>, %y: tensor<{n}xf32>) -> tensor<?xf32> {
  %a = tensor.cast %x : tensor<{m}xf32> to tensor<?xf32>
  %b = tensor.cast %y : tensor<{n}xf32> to tensor<?xf32>
  %0 = arith.addf %a, %b : tensor<?xf32>
  %1 = arith.mulf %0, %b : tensor<?xf32>
  return %1 : tensor<?xf32>
}

// The first slice needs 8 elements, so the second needs nothing more.
// CHECK-LABEL: @a_condition_narrows_a_range
// CHECK-NEXT: size.require {natural(n - 8)}
// CHECK-NOT: size.require
func.func @a_condition_narrows_a_range(%x: tensor<{n}xf32>) -> (tensor<8xf32>, tensor<4xf32>) {
  %a = tensor.cast %x : tensor<{n}xf32> to tensor<?xf32>
  %0 = tensor.extract_slice %a[0] [8] [1] : tensor<?xf32> to tensor<8xf32>
  %1 = tensor.extract_slice %a[0] [4] [1] : tensor<?xf32> to tensor<4xf32>
  return %0, %1 : tensor<8xf32>, tensor<4xf32>
}
