// RUN: pyre opt %s --target x86 --option cpu=haswell --pipeline stablehlo-to-linalg,linalg-to-kernels,kernel-pack,kernel-tile --check-each | pyre opt | filecheck %s
// RUN: pyre opt %s --target riscv32 --pipeline stablehlo-to-linalg,linalg-to-kernels,kernel-tile | filecheck %s --check-prefix SCALAR

// CHECK-LABEL: @a_packed_operand_settles_the_width
// CHECK:       kernel.map [48, 64] {{.*}}#kernel.tiling<along = 1, lanes = 8, width = 24, across = 0, height = 4, panel = 24>
// SCALAR:      kernel.map [48, 64] {{.*}}#kernel.tiling<along = 1, width = {{[2-9]}}, across = 0, height = {{[2-9]}}>
func.func @a_packed_operand_settles_the_width(%x: tensor<48x96xf32>, %w: tensor<64x96xf32>) -> tensor<48x64xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<48x96xf32>, tensor<64x96xf32>) -> tensor<48x64xf32>
  return %0 : tensor<48x64xf32>
}

// CHECK-LABEL: @lanes_may_follow_the_reduction
// CHECK:       kernel.map [70] {{.*}}#kernel.tiling<along = 1, lanes = 8, width = 8, across = 0, height = 4>
func.func @lanes_may_follow_the_reduction(%w: tensor<70x96xf32>, %x: tensor<96xf32>) -> tensor<70xf32> {
  %0 = stablehlo.dot %w, %x : (tensor<70x96xf32>, tensor<96xf32>) -> tensor<70xf32>
  return %0 : tensor<70xf32>
}
