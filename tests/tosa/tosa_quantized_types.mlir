// RUN: pyre opt %s --canonicalize --tosa-to-linalg --check-each | filecheck %s
// RUN: pyre opt %s --tosa-to-linalg-named --tosa-to-linalg --tosa-to-arith --tosa-to-tensor | filecheck %s
// The TFLite converter's quantized types count as their stored integers.

!input = !quant.uniform<i8:f32, 0.5:-128>
!weight = !quant.uniform<i8<-127:127>:f32:0, {0.25, 0.125}>
!sum = !quant.uniform<i32:f32, 0.125>

// CHECK: func.func @main(%arg0: tensor<1x3xi8>) -> tensor<1x2xi8>
// CHECK-NOT: quant
func.func @main(%x: tensor<1x3x!input>) -> tensor<1x2x!input> {
  %w = "tosa.const"() <{value = dense<[[1, 2, 3], [-4, 5, 6]]> : tensor<2x3xi8>}> : () -> tensor<2x3x!weight>
  %b = "tosa.const"() <{value = dense<[7, 8]> : tensor<2xi32>}> : () -> tensor<2x!sum>
  %0 = tosa.fully_connected %x, %w, %b {quantization_info = #tosa.conv_quant<input_zp = -128, weight_zp = 0>} : (tensor<1x3x!input>, tensor<2x3x!weight>, tensor<2x!sum>) -> tensor<1x2xi32>
  %1 = tosa.rescale %0 {input_zp = 0 : i32, output_zp = -128 : i32, multiplier = array<i32: 1073741824>, shift = array<i8: 33>, scale32 = true, double_round = true, per_channel = false} : (tensor<1x2xi32>) -> tensor<1x2x!input>
  %2 = tosa.clamp %1 {min_fp = 0.0 : f32, max_fp = 0.0 : f32, min_int = -100 : i64, max_int = 127 : i64} : (tensor<1x2x!input>) -> tensor<1x2x!input>
  return %2 : tensor<1x2x!input>
}

// CHECK: func.func private @declared(tensor<2xi8>) -> tensor<2xi32>
func.func private @declared(tensor<2x!input>) -> tensor<2x!sum>
