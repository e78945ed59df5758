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

// CHECK-LABEL: @a_row_that_follows_from_itself_changes_in_place
// CHECK:       %[[ALL:.*]] = kernel.alloc : !kernel.buffer<64 x f32>
// CHECK-NOT:   kernel.alloc
// CHECK:       kernel.load %[[ALL]]
// CHECK-NEXT:  math.absf
// CHECK-NEXT:  kernel.store {{.*}}, %[[ALL]]
func.func @a_row_that_follows_from_itself_changes_in_place(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.negate %x : tensor<8x8xf32>
  %1 = tensor.extract_slice %0[2, 0] [1, 8] [1, 1] : tensor<8x8xf32> to tensor<1x8xf32>
  %2 = stablehlo.abs %1 : tensor<1x8xf32>
  %3 = tensor.insert_slice %2 into %0[2, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<8x8xf32>
  return %3 : tensor<8x8xf32>
}

// CHECK-LABEL: @a_row_that_follows_from_all_is_set_aside
// CHECK:       %[[ALL:.*]] = kernel.alloc : !kernel.buffer<64 x f32>
// CHECK:       %[[ROW:.*]] = kernel.alloc : !kernel.buffer<8 x f32>
// CHECK:       kernel.store {{.*}}, %[[ROW]]
// CHECK:       kernel.store {{.*}}, %[[ALL]]
// CHECK:       kernel.output %[[ALL]]
func.func @a_row_that_follows_from_all_is_set_aside(%x: tensor<8x8xf32>, %v: tensor<1x8xf32>) -> tensor<8x8xf32> {
  %0 = stablehlo.negate %x : tensor<8x8xf32>
  %1 = stablehlo.dot_general %v, %0, contracting_dims = [1] x [1] : (tensor<1x8xf32>, tensor<8x8xf32>) -> tensor<1x8xf32>
  %2 = tensor.insert_slice %1 into %0[2, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}
