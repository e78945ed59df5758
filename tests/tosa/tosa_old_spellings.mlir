// RUN: pyre opt %s --dce | filecheck %s
// RUN: pyre opt %s --tosa-to-linalg --check-each
// MLIR 19 and 20 had attributes where there now are operands, and other names.

// CHECK: tosa.variable @state = dense<1.000000e+00> : tensor<2xf32>
"tosa.variable"() <{name = "state", type = tensor<2xf32>, initial_value = dense<1.0> : tensor<2xf32>}> : () -> ()

// CHECK-LABEL: @renamed
// CHECK: values = dense<3>
// CHECK: tosa.intdiv
// CHECK: tosa.variable_read @state
// CHECK: tosa.reduce_product %{{.*}} {axis = 0 : i32}
func.func @renamed(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<1xf32>) {
  %0 = "tosa.const"() <{value = dense<3> : tensor<2xi32>}> : () -> tensor<2xi32>
  %1 = tosa.int_div %x, %0 : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  %2 = tosa.variable.read @state : tensor<2xf32>
  %3 = "tosa.reduce_prod"(%2) {axis = 0 : i64} : (tensor<2xf32>) -> tensor<1xf32>
  return %1, %3 : tensor<2xi32>, tensor<1xf32>
}

// CHECK-LABEL: @shapes
// CHECK: tosa.const_shape {values = dense<[3, -1]>
// CHECK: tosa.transpose %{{.*}} {perms = array<i32: 1, 0>}
// CHECK: tosa.const_shape {values = dense<[1, 0, 0, 2]>
// CHECK: dense<-7> : tensor<1xi8>
// CHECK: tosa.pad
// CHECK: tosa.slice
// CHECK: tosa.tile
// CHECK: tosa.resize %{{.*}} {mode = BILINEAR}
func.func @shapes(%x: tensor<6xi8>) -> tensor<1x3x3x1xi32> {
  %0 = tosa.reshape %x {new_shape = array<i64: 3, -1>} : (tensor<6xi8>) -> tensor<3x2xi8>
  %perms = "tosa.const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %1 = tosa.transpose %0, %perms : (tensor<3x2xi8>, tensor<2xi32>) -> tensor<2x3xi8>
  %amounts = "tosa.const"() <{value = dense<[[1, 0], [0, 2]]> : tensor<2x2xi64>}> : () -> tensor<2x2xi64>
  %2 = tosa.pad %1, %amounts {quantization_info = #tosa.pad_quant<input_zp = -7>} : (tensor<2x3xi8>, tensor<2x2xi64>) -> tensor<3x5xi8>
  %3 = tosa.slice %2 {start = array<i64: 0, 2>, size = array<i64: 2, 1>} : (tensor<3x5xi8>) -> tensor<2x1xi8>
  %4 = tosa.tile %3 {multiples = array<i64: 1, 2>} : (tensor<2x1xi8>) -> tensor<2x2xi8>
  %5 = "tosa.reshape"(%4) {new_shape = [1, 2, 2, 1]} : (tensor<2x2xi8>) -> tensor<1x2x2x1xi8>
  %6 = tosa.resize %5 {scale = array<i64: 2, 1, 2, 1>, offset = array<i64: 0, 0>, border = array<i64: 0, 0>, mode = "BILINEAR"} : (tensor<1x2x2x1xi8>) -> tensor<1x3x3x1xi32>
  return %6 : tensor<1x3x3x1xi32>
}

// CHECK-LABEL: @elementwise
// CHECK: dense<2.500000e+00> : tensor<1xf16>
// CHECK: tosa.clamp %{{.*}} {max_val = 0x7C00 : f16, min_val = 0.000000e+00 : f16}
// CHECK: dense<3> : tensor<1xi8>
// CHECK: tosa.mul
// CHECK: tosa.rescale %{{.*}} {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = DOUBLE_ROUND, scale32 = true}
// CHECK: tosa.clamp %{{.*}} {max_val = 127 : i8, min_val = 0 : i8}
// CHECK: dense<4> : tensor<1xi8>
// CHECK: tosa.negate
// CHECK: dense<200> : tensor<1xui8>
// CHECK: output_unsigned = true
func.func @elementwise(%f: tensor<2xf16>, %i: tensor<2xi32>) -> (tensor<3xf16>, tensor<2xui8>) {
  %amounts = "tosa.const"() <{value = dense<[[1, 0]]> : tensor<1x2xi32>}> : () -> tensor<1x2xi32>
  %value = "tosa.const"() <{value = dense<2.5> : tensor<f16>}> : () -> tensor<f16>
  %p = tosa.pad %f, %amounts, %value : (tensor<2xf16>, tensor<1x2xi32>, tensor<f16>) -> tensor<3xf16>
  %0 = tosa.clamp %p {min_fp = 0.0 : f32, max_fp = 3.40282347E+38 : f32, min_int = 0 : i64, max_int = 2147483647 : i64} : (tensor<3xf16>) -> tensor<3xf16>
  %1 = tosa.mul %i, %i {shift = 3 : i8} : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  %2 = tosa.rescale %1 {input_zp = 0 : i32, output_zp = -3 : i32, multiplier = array<i32: 1073741824, 2000000000>, shift = array<i8: 28, 33>, scale32 = true, double_round = true, per_channel = true} : (tensor<2xi32>) -> tensor<2xi8>
  %3 = tosa.clamp %2 {min_fp = 0.0 : f32, max_fp = 0.0 : f32, min_int = 0 : i64, max_int = 2147483647 : i64} : (tensor<2xi8>) -> tensor<2xi8>
  %4 = tosa.negate %3 {input1_zp = 4 : i32, output_zp = 0 : i32} : (tensor<2xi8>) -> tensor<2xi8>
  %5 = tosa.rescale %4 {input_zp = 0 : i32, output_zp = 200 : i32, multiplier = array<i32: 1073741824>, shift = array<i8: 30>, scale32 = true, double_round = false, per_channel = false} : (tensor<2xi8>) -> tensor<2xui8>
  return %0, %5 : tensor<3xf16>, tensor<2xui8>
}

// The stride leaves a padded row and an unpadded column over, which TOSA 1.0 forbids.
// CHECK-LABEL: @windows
// CHECK: dense<-128> : tensor<1xi8>
// CHECK: tosa.slice %{{.*}} -> tensor<1x4x3x2xi8>
// CHECK: tosa.conv2d %{{.*}} {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 0, 0, 0>
// CHECK: tosa.avg_pool2d %{{.*}} {acc_type = i32
func.func @windows(%x: tensor<1x4x4x2xi8>, %w: tensor<3x3x3x2xi8>, %b: tensor<3xi32>) -> (tensor<1x2x1x3xi32>, tensor<1x2x2x2xi8>) {
  %0 = tosa.conv2d %x, %w, %b {pad = array<i64: 1, 1, 0, 0>, stride = array<i64: 2, 2>, dilation = array<i64: 1, 1>, quantization_info = #tosa.conv_quant<input_zp = -128, weight_zp = 0>} : (tensor<1x4x4x2xi8>, tensor<3x3x3x2xi8>, tensor<3xi32>) -> tensor<1x2x1x3xi32>
  %1 = tosa.avg_pool2d %x {kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, quantization_info = #tosa.unary_quant<input_zp = 1, output_zp = 2>} : (tensor<1x4x4x2xi8>) -> tensor<1x2x2x2xi8>
  return %0, %1 : tensor<1x2x1x3xi32>, tensor<1x2x2x2xi8>
}

// CHECK-LABEL: @products
// CHECK: tosa.conv2d %{{.*}} -> tensor<2x1x1x4xf32>
// CHECK: tosa.reshape %{{.*}} -> tensor<2x4xf32>
// CHECK: dense<1> : tensor<1xi8>
// CHECK: dense<2> : tensor<1xi8>
// CHECK: tosa.matmul
func.func @products(%x: tensor<2x3xf32>, %w: tensor<4x3xf32>, %b: tensor<4xf32>, %m: tensor<1x2x2xi8>) -> (tensor<2x4xf32>, tensor<1x2x2xi32>) {
  %0 = tosa.fully_connected %x, %w, %b : (tensor<2x3xf32>, tensor<4x3xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %1 = tosa.matmul %m, %m {quantization_info = #tosa.matmul_quant<a_zp = 1, b_zp = 2>} : (tensor<1x2x2xi8>, tensor<1x2x2xi8>) -> tensor<1x2x2xi32>
  return %0, %1 : tensor<2x4xf32>, tensor<1x2x2xi32>
}

// CHECK-LABEL: @branch
// CHECK: tosa.cond_if %arg0 : tensor<i1> -> tensor<f32> {
func.func @branch(%c: tensor<i1>, %x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %0 = tosa.cond_if %c -> (tensor<f32>) {
    tosa.yield %x : tensor<f32>
  } else {
    tosa.yield %y : tensor<f32>
  }
  return %0 : tensor<f32>
}
