// RUN: pyre opt %s --tosa-make-broadcastable --check-each | filecheck %s
// RUN: pyre opt %s --tosa-infer-shapes --tosa-make-broadcastable | filecheck %s
// RUN: not pyre opt %s 2>&1 | filecheck %s --check-prefix=REFUSED

// REFUSED: needs operands of one rank, not 3 and 1; the pass tosa-make-broadcastable reshapes them

// CHECK-LABEL: @vector
// CHECK: %[[B:.*]] = tosa.reshape %arg1, %{{.*}} -> tensor<1x1x4xf32>
// CHECK: tosa.add %arg0, %[[B]]
func.func @vector(%a: tensor<2x3x4xf32>, %b: tensor<4xf32>) -> tensor<2x3x4xf32> {
  %0 = tosa.add %a, %b : (tensor<2x3x4xf32>, tensor<4xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @dynamic
// CHECK: tosa.reshape %arg0, %{{.*}} -> tensor<1x1x1xi1>
// CHECK: tosa.concat_shape
// CHECK: tosa.reshape %arg2, %{{.*}} -> tensor<1x?x?xf32>
func.func @dynamic(%c: tensor<i1>, %a: tensor<2x?x?xf32>, %b: tensor<?x?xf32>) -> tensor<2x?x?xf32> {
  %0 = tosa.select %c, %a, %b : (tensor<i1>, tensor<2x?x?xf32>, tensor<?x?xf32>) -> tensor<2x?x?xf32>
  return %0 : tensor<2x?x?xf32>
}
