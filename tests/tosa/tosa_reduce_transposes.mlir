// RUN: pyre opt %s --tosa-reduce-transposes --check-each | filecheck %s

// A batch norm and a residual, in NCHW between two NHWC ops.
// CHECK-LABEL: @cancel
// CHECK-NOT: tosa.transpose
// CHECK: tosa.reshape %arg2, %{{.*}} -> tensor<1x1x1x4xf32>
// CHECK-NOT: tosa.transpose
// CHECK: return
func.func @cancel(%x: tensor<?x2x3x4xf32>, %y: tensor<?x2x3x4xf32>, %mean: tensor<4xf32>) -> (tensor<?x2x3x4xf32>, tensor<?x2x3x4xf32>) {
  %a = tosa.transpose %x perms([0, 3, 1, 2]) : (tensor<?x2x3x4xf32>) -> tensor<?x4x2x3xf32>
  %b = tosa.transpose %y perms([0, 3, 1, 2]) : (tensor<?x2x3x4xf32>) -> tensor<?x4x2x3xf32>
  %m = tosa.reshape %mean {new_shape = array<i64: 1, 4, 1, 1>} : (tensor<4xf32>) -> tensor<1x4x1x1xf32>
  %k = tosa.const values(dense<[[[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]]> : tensor<1x1x2x3xf32>) : () -> tensor<1x1x2x3xf32>
  %0 = tosa.sub %a, %m : (tensor<?x4x2x3xf32>, tensor<1x4x1x1xf32>) -> tensor<?x4x2x3xf32>
  %1 = tosa.mul %0, %k : (tensor<?x4x2x3xf32>, tensor<1x1x2x3xf32>) -> tensor<?x4x2x3xf32>
  %2 = tosa.add %1, %b : (tensor<?x4x2x3xf32>, tensor<?x4x2x3xf32>) -> tensor<?x4x2x3xf32>
  %3 = tosa.transpose %2 perms([0, 2, 3, 1]) : (tensor<?x4x2x3xf32>) -> tensor<?x2x3x4xf32>
  %4 = tosa.transpose %0 perms([0, 2, 3, 1]) : (tensor<?x4x2x3xf32>) -> tensor<?x2x3x4xf32>
  return %3, %4 : tensor<?x2x3x4xf32>, tensor<?x2x3x4xf32>
}

// CHECK-LABEL: @two_become_one
// CHECK-NEXT: tosa.add %arg0, %arg1
// CHECK-NEXT: tosa.transpose
// CHECK-NEXT: return
func.func @two_become_one(%x: tensor<2x3xf32>, %y: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %a = tosa.transpose %x perms([1, 0]) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %b = tosa.transpose %y perms([1, 0]) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %0 = tosa.add %a, %b : (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// CHECK-LABEL: @nothing_to_gain
// CHECK-NEXT: tosa.add %arg0, %arg1
// CHECK-NEXT: tosa.transpose
func.func @nothing_to_gain(%x: tensor<2x3xf32>, %y: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = tosa.add %x, %y : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = tosa.transpose %0 perms([1, 0]) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// CHECK-LABEL: @channels_stay_last
// CHECK: tosa.transpose
// CHECK: tosa.rescale
// CHECK: tosa.transpose
func.func @channels_stay_last(%x: tensor<2x2xi8>) -> tensor<2x2xi8> {
  %0 = tosa.transpose %x perms([1, 0]) : (tensor<2x2xi8>) -> tensor<2x2xi8>
  %1 = tosa.rescale %0 {multiplier = array<i32: 1073741824, 1073741824>, shift = array<i8: 28, 30>, scale32 = true, double_round = false, per_channel = true} : (tensor<2x2xi8>) -> tensor<2x2xi8>
  %2 = tosa.transpose %1 perms([1, 0]) : (tensor<2x2xi8>) -> tensor<2x2xi8>
  return %2 : tensor<2x2xi8>
}
