// RUN: pyre opt %s --target x86 --option cpu=haswell --pipeline stablehlo-to-linalg,linalg-to-kernels,kernel-bufferize,kernel-group --check-each | pyre opt | filecheck %s

// Only the result is as large as the argument.
// CHECK-LABEL: @rows_go_through_a_few_at_a_time
// CHECK:       kernel.alloc : !kernel.buffer<65536 x f32>
// CHECK-NOT:   {{kernel.map|kernel.alloc : !kernel.buffer<65536}}
// CHECK:       kernel.group
// CHECK-NOT:   {{kernel.group|kernel.alloc : !kernel.buffer<65536}}
// CHECK:       math.exp
// CHECK:       kernel.reduce [128]
// CHECK:       arith.divf
func.func @rows_go_through_a_few_at_a_time(%x: tensor<512x128xf32>) -> tensor<512x128xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.exponential %x : tensor<512x128xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<512x128xf32>, tensor<f32>) -> tensor<512xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<512xf32>) -> tensor<512x128xf32>
  %3 = stablehlo.divide %0, %2 : tensor<512x128xf32>
  return %3 : tensor<512x128xf32>
}

// CHECK-LABEL: @a_sum_of_columns_needs_all_rows
// CHECK-NOT:   kernel.group
func.func @a_sum_of_columns_needs_all_rows(%x: tensor<512x128xf32>) -> tensor<512x128xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.exponential %x : tensor<512x128xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<512x128xf32>, tensor<f32>) -> tensor<128xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [1] : (tensor<128xf32>) -> tensor<512x128xf32>
  %3 = stablehlo.divide %0, %2 : tensor<512x128xf32>
  return %3 : tensor<512x128xf32>
}

// CHECK-LABEL: @what_fits_the_cache_stays_whole
// CHECK-NOT:   kernel.group
func.func @what_fits_the_cache_stays_whole(%x: tensor<16x8xf32>) -> tensor<16x8xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.exponential %x : tensor<16x8xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<16x8xf32>, tensor<f32>) -> tensor<16xf32>
  %2 = stablehlo.broadcast_in_dim %1, dims = [0] : (tensor<16xf32>) -> tensor<16x8xf32>
  %3 = stablehlo.divide %0, %2 : tensor<16x8xf32>
  return %3 : tensor<16x8xf32>
}
