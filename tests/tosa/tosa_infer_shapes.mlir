// RUN: pyre opt %s --tosa-infer-shapes --allow-unregistered-dialect | filecheck %s

// CHECK-LABEL: @forward
// CHECK: tosa.transpose %{{.*}} -> tensor<3x?xf32>
// CHECK: tosa.concat %{{.*}} -> tensor<6x?xf32>
// CHECK: %[[SUM:.*]] = tosa.reduce_sum %{{.*}} -> tensor<6x1xf32>
// CHECK: tensor.cast %[[SUM]] : tensor<6x1xf32> to tensor<*xf32>
func.func @forward(%x: tensor<?x3xf32>) -> tensor<*xf32> {
  %0 = tosa.transpose %x perms([1, 0]) : (tensor<?x3xf32>) -> tensor<*xf32>
  %1 = tosa.concat %0, %0 axis(0) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  %2 = tosa.reduce_sum %1 axis(1) : (tensor<*xf32>) -> tensor<*xf32>
  return %2 : tensor<*xf32>
}

// The rows double in a branch inside the loop, so only the columns settle.
// CHECK-LABEL: @growing
// CHECK: tosa.while_loop {{.*}} -> tensor<?x3xf32>
// CHECK: tosa.cond_if {{.*}} -> tensor<?x3xf32>
// CHECK: %[[CAST:.*]] = tensor.cast %{{.*}} : tensor<?x3xf32> to tensor<*xf32>
// CHECK-NEXT: "acme.log"(%[[CAST]])
func.func @growing(%x: tensor<2x3xf32>, %c: tensor<i1>) -> tensor<*xf32> {
  %start = tosa.abs %x : (tensor<2x3xf32>) -> tensor<*xf32>
  %0 = tosa.while_loop (%a = %start) : (tensor<*xf32>) -> tensor<*xf32> {
    tosa.yield %c : tensor<i1>
  } do {
  ^bb0(%a: tensor<*xf32>):
    %1 = tosa.cond_if %c : tensor<i1> -> tensor<*xf32> {
      %2 = tosa.concat %a, %a axis(0) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
      tosa.yield %2 : tensor<*xf32>
    } else {
      tosa.yield %a : tensor<*xf32>
    }
    "acme.log"(%1) : (tensor<*xf32>) -> ()
    tosa.yield %1 : tensor<*xf32>
  }
  return %0 : tensor<*xf32>
}

// CHECK-LABEL: @branch_inputs
// CHECK: tosa.cond_if {{.*}} (tensor<4xi8>) -> tensor<4xi8>
func.func @branch_inputs(%x: tensor<4xi8>, %c: tensor<i1>) -> tensor<?xi8> {
  %0 = tosa.cond_if %c (%a = %x) : tensor<i1> (tensor<4xi8>) -> tensor<?xi8> {
  ^bb0(%a: tensor<?xi8>):
    tosa.yield %a : tensor<?xi8>
  } else {
  ^bb0(%a: tensor<*xi8>):
    %1 = tosa.bitwise_not %a : (tensor<*xi8>) -> tensor<?xi8>
    tosa.yield %1 : tensor<?xi8>
  }
  return %0 : tensor<?xi8>
}
