// RUN: pyre opt %s --target x86 --option cpu=haswell --pipeline stablehlo-to-linalg,linalg-to-kernels,kernel-peel --check-each | pyre opt | filecheck %s

// Only the first row and column of windows touch the padding. The others load from the argument.
// CHECK-LABEL: @a_large_image_is_not_copied
// CHECK-NOT:   kernel.map [64, 1024]
// CHECK:       kernel.map [31, 31, 16]
// CHECK:       kernel.reduce [3, 3]
// CHECK:       kernel.load %arg0
func.func @a_large_image_is_not_copied(%x: tensor<64x64x16xf32>) -> tensor<32x32x16xf32> {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%x, %least) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %larger = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %larger : tensor<f32>
  }) {window_dimensions = array<i64: 3, 3, 1>, window_strides = array<i64: 2, 2, 1>,
      padding = dense<[[1, 1], [1, 1], [0, 0]]> : tensor<3x2xi64>}
    : (tensor<64x64x16xf32>, tensor<f32>) -> tensor<32x32x16xf32>
  return %0 : tensor<32x32x16xf32>
}

// CHECK-LABEL: @a_small_one_is
// CHECK:       kernel.reduce
// CHECK-NOT:   kernel.reduce
func.func @a_small_one_is(%x: tensor<8x8x16xf32>) -> tensor<4x4x16xf32> {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%x, %least) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %larger = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %larger : tensor<f32>
  }) {window_dimensions = array<i64: 3, 3, 1>, window_strides = array<i64: 2, 2, 1>,
      padding = dense<[[1, 1], [1, 1], [0, 0]]> : tensor<3x2xi64>}
    : (tensor<8x8x16xf32>, tensor<f32>) -> tensor<4x4x16xf32>
  return %0 : tensor<4x4x16xf32>
}
