// RUN: pyre opt %s --tosa-layerwise-constant-fold --check-each | filecheck %s
// RUN: pyre opt %s --tosa-layerwise-constant-fold=aggressive-reduce-constant --check-each | filecheck %s --check-prefix=AGGRESSIVE

// CHECK-LABEL: @chain
// CHECK-NEXT: dense<{{\[\[}}1.000000e+00, 2.500000e-01], [5.000000e-01, 1.250000e-01]]>
// CHECK-NEXT: return
func.func @chain() -> tensor<2x2xf32> {
  %0 = tosa.const values(dense<[[1.0, 2.0], [4.0, 8.0]]> : tensor<2x2xf32>) : () -> tensor<2x2xf32>
  %1 = tosa.transpose %0 perms([1, 0]) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %2 = tosa.reciprocal %1 : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}

// CHECK-LABEL: @shared
// CHECK: tosa.reduce_sum
// CHECK: tosa.reverse
// AGGRESSIVE-LABEL: @shared
// AGGRESSIVE: dense<6> : tensor<1xi32>
// AGGRESSIVE: tosa.reverse
func.func @shared() -> (tensor<3xi32>, tensor<1xi32>, tensor<3xi32>) {
  %0 = tosa.const values(dense<[1, 2, 3]> : tensor<3xi32>) : () -> tensor<3xi32>
  %1 = tosa.reduce_sum %0 axis(0) : (tensor<3xi32>) -> tensor<1xi32>
  %2 = tosa.reverse %0 axis(0) : (tensor<3xi32>) -> tensor<3xi32>
  return %0, %1, %2 : tensor<3xi32>, tensor<1xi32>, tensor<3xi32>
}
