// RUN: pyre opt %s --target x86 --option cpu=haswell --pipeline stablehlo-to-linalg,linalg-to-kernels,kernel-pack --check-each | pyre opt | filecheck %s

// CHECK-LABEL: @an_argument_is_packed_by_a_kernel
// CHECK:       kernel.map
// CHECK-NOT:   kernel.reduce
// CHECK:       kernel.store
// CHECK:       kernel.map [50, 70] {{.*}}#kernel.tiling<along = 1, lanes = 8, width = {{[0-9]+}}, panel =
// CHECK:       kernel.reduce [96]
// CHECK-NOT:   arith.mulf
// CHECK:       math.fma
func.func @an_argument_is_packed_by_a_kernel(%x: tensor<50x96xf32>, %w: tensor<70x96xf32>) -> tensor<50x70xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<50x96xf32>, tensor<70x96xf32>) -> tensor<50x70xf32>
  return %0 : tensor<50x70xf32>
}

// CHECK-LABEL: @a_constant_is_packed_while_compiling
// CHECK-NOT:   tensor<8x2xf32>
// CHECK:       arith.constant dense<{{.*}}[1.000000e+00, 3.000000e+00, 5.000000e+00,
// CHECK-NOT:   kernel.store
// CHECK:       kernel.map [5, 8] {{.*}}#kernel.tiling<along = 1, lanes = 8, width = {{[0-9]+}}, panel =
// CHECK-NOT:   kernel.map
func.func @a_constant_is_packed_while_compiling(%x: tensor<5x2xf32>) -> tensor<5x8xf32> {
  %w = stablehlo.constant dense<[[1., 2.], [3., 4.], [5., 6.], [7., 8.], [9., 0.], [1., 3.], [5., 7.], [2., 4.]]> : tensor<8x2xf32>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<5x2xf32>, tensor<8x2xf32>) -> tensor<5x8xf32>
  return %0 : tensor<5x8xf32>
}

// CHECK-LABEL: @what_is_read_once_stays
// CHECK-NOT:   panel
// CHECK:       kernel.load %arg0
// CHECK-NOT:   kernel.map
func.func @what_is_read_once_stays(%w: tensor<70x96xf32>, %x: tensor<96xf32>) -> tensor<70xf32> {
  %0 = stablehlo.dot %w, %x : (tensor<70x96xf32>, tensor<96xf32>) -> tensor<70xf32>
  return %0 : tensor<70xf32>
}

// CHECK-LABEL: @bytes_are_multiplied_in_pairs
// CHECK:       kernel.reduce [20]
// CHECK-NOT:   arith.muli
// CHECK:       kernel.dot
func.func @bytes_are_multiplied_in_pairs(%x: tensor<24x40xi8>, %w: tensor<40x32xi8>) -> tensor<24x32xi32> {
  %0 = stablehlo.dot %x, %w : (tensor<24x40xi8>, tensor<40x32xi8>) -> tensor<24x32xi32>
  return %0 : tensor<24x32xi32>
}

// CHECK-LABEL: @words_do_not_fit_a_pair
// CHECK-NOT:   kernel.dot
// CHECK:       arith.muli
func.func @words_do_not_fit_a_pair(%x: tensor<24x40xi32>, %w: tensor<40x32xi32>) -> tensor<24x32xi32> {
  %0 = stablehlo.dot %x, %w : (tensor<24x40xi32>, tensor<40x32xi32>) -> tensor<24x32xi32>
  return %0 : tensor<24x32xi32>
}
