// RUN: pyre opt %s --target x86 --option cpu=haswell --pipeline stablehlo-to-linalg,linalg-to-kernels,kernel-bufferize,kernel-plan --check-each | pyre opt | filecheck %s

// The third product goes where the first was, and the last into the caller's memory.
// CHECK-LABEL: @dead_buffers_are_used_again
// CHECK:       kernel.alloc {place = 0 : i64}
// CHECK:       kernel.alloc {place = 128 : i64}
// CHECK:       kernel.alloc {place = 0 : i64}
// CHECK:       %[[RESULT:.*]] = kernel.alloc : !kernel.buffer<25 x f32>
// CHECK:       kernel.output %[[RESULT]]
func.func @dead_buffers_are_used_again(%x: tensor<5x5xf32>) -> tensor<5x5xf32> {
  %0 = stablehlo.dot %x, %x : (tensor<5x5xf32>, tensor<5x5xf32>) -> tensor<5x5xf32>
  %1 = stablehlo.dot %0, %x : (tensor<5x5xf32>, tensor<5x5xf32>) -> tensor<5x5xf32>
  %2 = stablehlo.dot %1, %x : (tensor<5x5xf32>, tensor<5x5xf32>) -> tensor<5x5xf32>
  %3 = stablehlo.dot %2, %x : (tensor<5x5xf32>, tensor<5x5xf32>) -> tensor<5x5xf32>
  return %3 : tensor<5x5xf32>
}

// The square is last read early in the loop's body, but the next turn reads it again.
// CHECK-LABEL: @a_loop_keeps_what_it_reads
// CHECK:       kernel.alloc {place = [[SQUARE:[0-9]+]] : i64}
// CHECK:       scf.for
// CHECK-NOT:   place = [[SQUARE]] :
// CHECK:       kernel.output
func.func @a_loop_keeps_what_it_reads(%x: tensor<5x5xi32>, %n: index) -> tensor<5x5xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %square = stablehlo.dot %x, %x : (tensor<5x5xi32>, tensor<5x5xi32>) -> tensor<5x5xi32>
  %last = scf.for %i = %zero to %n step %one iter_args(%a = %x) -> tensor<5x5xi32> {
    %0 = stablehlo.dot %a, %square : (tensor<5x5xi32>, tensor<5x5xi32>) -> tensor<5x5xi32>
    %1 = stablehlo.dot %0, %x : (tensor<5x5xi32>, tensor<5x5xi32>) -> tensor<5x5xi32>
    scf.yield %1 : tensor<5x5xi32>
  }
  return %last : tensor<5x5xi32>
}
