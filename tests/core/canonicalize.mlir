// RUN: pyre opt %s --canonicalize --check-each | filecheck %s

// CHECK-LABEL: @constants_fold_and_dead_ops_go
// CHECK-NEXT: %[[C:.*]] = arith.constant dense<[1.000000e+01, 1.800000e+01]> : tensor<2xf32>
// CHECK-NEXT: return %[[C]]
func.func @constants_fold_and_dead_ops_go(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = arith.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %b = arith.constant dense<3.0> : tensor<2xf32>
  %sum = arith.addf %a, %b : tensor<2xf32>
  %dead = arith.mulf %sum, %x : tensor<2xf32>
  %product = arith.mulf %sum, %a : tensor<2xf32>
  return %product : tensor<2xf32>
}

// CHECK-LABEL: @a_splat_stays_a_splat
// CHECK-NEXT: arith.constant dense<9> : tensor<100000x100000xi32>
func.func private @a_splat_stays_a_splat() -> tensor<100000x100000xi32> {
  %a = arith.constant dense<3> : tensor<100000x100000xi32>
  %square = arith.muli %a, %a : tensor<100000x100000xi32>
  return %square : tensor<100000x100000xi32>
}

// CHECK-LABEL: @casts_there_and_back_cancel
// CHECK-NEXT: return %arg0
func.func @casts_there_and_back_cancel(%x: ui8) -> ui8 {
  %signless = builtin.unrealized_conversion_cast %x : ui8 to i8
  %back = builtin.unrealized_conversion_cast %signless : i8 to ui8
  return %back : ui8
}
