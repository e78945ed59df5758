// RUN: not pyre opt %s --inline 2>&1 | filecheck %s
// A rule on an operand's value can be checked only once that is a constant. The program is at fault, not the pass.

func.func private @negate(%x: tensor<2xi32>, %zp: tensor<1xi32>) -> tensor<2xi32> {
  // CHECK: :6:8: error: tosa.negate has input_zp 5
  %0 = tosa.negate %x, %zp, %zp : (tensor<2xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}

func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %zp = "tosa.const"() <{values = dense<5> : tensor<1xi32>}> : () -> tensor<1xi32>
  %0 = call @negate(%x, %zp) : (tensor<2xi32>, tensor<1xi32>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}
