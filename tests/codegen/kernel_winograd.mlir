// RUN: pyre opt %s --target x86 --option cpu=haswell --pipeline stablehlo-to-linalg,linalg-to-kernels,kernel-winograd --check-each --atol 2e-3 | pyre opt | filecheck %s

// The filters and the patches are transformed, the only sum left is over the channels, and that is transformed back.
// CHECK-LABEL: @three_by_three
// CHECK:       kernel.load %arg1
// CHECK-NOT:   kernel.reduce
// CHECK:       kernel.load %arg0
// CHECK:       kernel.reduce [64]
// CHECK:       kernel.map
// CHECK-NOT:   kernel.reduce
func.func @three_by_three(%x: tensor<1x26x26x64xf32>, %w: tensor<3x3x64x64xf32>) -> tensor<1x24x24x64xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [1, 1]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x26x26x64xf32>, tensor<3x3x64x64xf32>) -> tensor<1x24x24x64xf32>
  return %0 : tensor<1x24x24x64xf32>
}

// CHECK-LABEL: @a_stride_stays_direct
// CHECK:       kernel.reduce [3,
// CHECK-NOT:   kernel.map
func.func @a_stride_stays_direct(%x: tensor<1x17x17x64xf32>, %w: tensor<3x3x64x64xf32>) -> tensor<1x8x8x64xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x17x17x64xf32>, tensor<3x3x64x64xf32>) -> tensor<1x8x8x64xf32>
  return %0 : tensor<1x8x8x64xf32>
}

// CHECK-LABEL: @integers_stay_direct
// CHECK:       kernel.reduce [3,
// CHECK-NOT:   kernel.map
func.func @integers_stay_direct(%x: tensor<1x26x26x64xi32>, %w: tensor<3x3x64x64xi32>) -> tensor<1x24x24x64xi32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [1, 1]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x26x26x64xi32>, tensor<3x3x64x64xi32>) -> tensor<1x24x24x64xi32>
  return %0 : tensor<1x24x24x64xi32>
}
