// RUN: pyre opt %s --pipeline stablehlo-decompose --check-each | filecheck %s

// CHECK-LABEL: @three_turns
// CHECK-NOT:     stablehlo.while
// CHECK-COUNT-3: stablehlo.tanh
// CHECK-NOT:     stablehlo.tanh
func.func @three_turns(%x: tensor<5000xf32>) -> (tensor<i32>, tensor<5000xf32>) {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<8> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %y = %x) : tensor<i32>, tensor<5000xf32>
  cond {
    %again = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %again : tensor<i1>
  } do {
    %next = stablehlo.add %i, %i : tensor<i32>
    %z = stablehlo.tanh %y : tensor<5000xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<5000xf32>
  }
  return %0#0, %0#1 : tensor<i32>, tensor<5000xf32>
}

// CHECK-LABEL: @turns_that_depend_on_an_argument
// CHECK:         stablehlo.while
func.func @turns_that_depend_on_an_argument(%end: tensor<i32>, %x: tensor<5000xf32>) -> tensor<5000xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %y = %x) : tensor<i32>, tensor<5000xf32>
  cond {
    %again = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %again : tensor<i1>
  } do {
    %next = stablehlo.add %i, %i : tensor<i32>
    %z = stablehlo.tanh %y : tensor<5000xf32>
    stablehlo.return %next, %z : tensor<i32>, tensor<5000xf32>
  }
  return %0#1 : tensor<5000xf32>
}
