// RUN: pyre opt %s --pipeline stablehlo-to-linalg,linalg-to-kernels,kernel-bufferize --check-each | pyre opt | filecheck %s

// CHECK-LABEL: @an_argument_is_copied_once_and_then_updated
// CHECK:       %[[COPY:.*]] = kernel.alloc
// CHECK-NEXT:  kernel.map [9]
// CHECK-NOT:   kernel.alloc
// CHECK:       kernel.store %arg1, %[[COPY]]
// CHECK-NOT:   kernel.alloc
// CHECK:       kernel.store %arg1, %[[COPY]]
// CHECK:       kernel.output %[[COPY]]
func.func @an_argument_is_copied_once_and_then_updated(%x: tensor<9xf32>, %v: f32, %i: index, %j: index) -> tensor<9xf32> {
  %0 = tensor.insert %v into %x[%i] : tensor<9xf32>
  %1 = tensor.insert %v into %0[%j] : tensor<9xf32>
  return %1 : tensor<9xf32>
}

// CHECK-LABEL: @a_value_that_is_needed_later_is_kept
// CHECK:       %[[OLD:.*]] = kernel.alloc
// CHECK:       %[[NEW:.*]] = kernel.alloc
// CHECK:       kernel.store %arg1, %[[NEW]]
// CHECK:       kernel.output %[[OLD]]
// CHECK-NEXT:  kernel.output %[[NEW]]
func.func @a_value_that_is_needed_later_is_kept(%x: tensor<9xf32>, %v: f32, %i: index) -> (tensor<9xf32>, tensor<9xf32>) {
  %0 = stablehlo.negate %x : tensor<9xf32>
  %1 = tensor.insert %v into %0[%i] : tensor<9xf32>
  return %0, %1 : tensor<9xf32>, tensor<9xf32>
}

// CHECK-LABEL: @each_result_has_memory_of_its_own
// CHECK-COUNT-2: kernel.alloc
// CHECK-NOT:   kernel.alloc
func.func @each_result_has_memory_of_its_own(%x: tensor<9xf32>) -> (tensor<9xf32>, tensor<9xf32>) {
  return %x, %x : tensor<9xf32>, tensor<9xf32>
}

// CHECK-LABEL: @a_loop_updates_in_place
// CHECK:       %[[CARRIED:.*]] = kernel.alloc
// CHECK:       scf.for
// CHECK-NOT:   {{kernel.alloc|kernel.map \[9\]|iter_args}}
// CHECK:       kernel.output %[[CARRIED]]
func.func @a_loop_updates_in_place(%x: tensor<9xf32>, %v: f32, %n: index) -> tensor<9xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %0 = scf.for %i = %zero to %n step %one iter_args(%a = %x) -> tensor<9xf32> {
    %b = tensor.insert %v into %a[%i] : tensor<9xf32>
    scf.yield %b : tensor<9xf32>
  }
  return %0 : tensor<9xf32>
}

// CHECK-LABEL: @a_swap_sets_a_tensor_aside
// CHECK:       scf.for
// CHECK:       kernel.alloc
func.func @a_swap_sets_a_tensor_aside(%x: tensor<9xf32>, %y: tensor<9xf32>) -> (tensor<9xf32>, tensor<9xf32>) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %0:2 = scf.for %i = %zero to %three step %one iter_args(%a = %x, %b = %y) -> (tensor<9xf32>, tensor<9xf32>) {
    scf.yield %b, %a : tensor<9xf32>, tensor<9xf32>
  }
  return %0#0, %0#1 : tensor<9xf32>, tensor<9xf32>
}

// CHECK-LABEL: @both_branches_use_one_buffer
// CHECK:       kernel.alloc
// CHECK-NOT:   kernel.alloc
func.func @both_branches_use_one_buffer(%x: tensor<9xf32>, %v: f32, %i: index, %c: i1) -> tensor<9xf32> {
  %0 = stablehlo.negate %x : tensor<9xf32>
  %1 = scf.if %c -> tensor<9xf32> {
    %2 = tensor.insert %v into %0[%i] : tensor<9xf32>
    scf.yield %2 : tensor<9xf32>
  } else {
    scf.yield %0 : tensor<9xf32>
  }
  return %1 : tensor<9xf32>
}
