// RUN: pyre opt %s --canonicalize --check-each | filecheck %s

// CHECK-LABEL: @idle_ops
// CHECK-NEXT: return %arg0
func.func @idle_ops(%x: tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32> {
  %zero = tosa.const values(dense<0> : tensor<1x1x1x1xi32>) : () -> tensor<1x1x1x1xi32>
  %one = tosa.const values(dense<1> : tensor<1x1x3x1xi32>) : () -> tensor<1x1x3x1xi32>
  %0 = tosa.add %zero, %x : (tensor<1x1x1x1xi32>, tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  %1 = tosa.mul %0, %one : (tensor<1x2x3x1xi32>, tensor<1x1x3x1xi32>) -> tensor<1x2x3x1xi32>
  %2 = tosa.reduce_sum %1 axis(3) : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  %3 = tosa.tile %2 {multiples = array<i64: 1, 1, 1, 1>} : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  %4 = tosa.concat %3 axis(1) : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  %5 = tosa.cast %4 : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi64>
  %6 = tosa.cast %5 : (tensor<1x2x3x1xi64>) -> tensor<1x2x3x1xi32>
  %7 = tosa.clamp %6 min_val(-2147483648 : i32) max_val(2147483647 : i32) : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  %8 = tosa.transpose %7 perms([0, 2, 1, 3]) : (tensor<1x2x3x1xi32>) -> tensor<1x3x2x1xi32>
  %9 = tosa.transpose %8 perms([0, 2, 1, 3]) : (tensor<1x3x2x1xi32>) -> tensor<1x2x3x1xi32>
  %a = tosa.bitwise_not %9 : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  %b = tosa.bitwise_not %a : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  %c = tosa.max_pool2d %b kernel([1, 1]) stride([1, 1]) pad([0, 0, 0, 0]) : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  %d = tosa.resize %c {scale = array<i64: 2, 2, 1, 1>, offset = array<i64: 0, 0>, border = array<i64: 0, 0>, mode = NEAREST_NEIGHBOR} : (tensor<1x2x3x1xi32>) -> tensor<1x2x3x1xi32>
  return %d : tensor<1x2x3x1xi32>
}

// -0 + 0 is +0, NaN differs from itself, an integer negate saturates, and a dynamic size may be broadcast.
// CHECK-LABEL: @not_idle
// CHECK: tosa.add
// CHECK: tosa.equal
// CHECK-COUNT-2: tosa.negate
// CHECK: tosa.sub
func.func @not_idle(%x: tensor<2xf32>, %i: tensor<2xi8>, %d: tensor<?xi32>) -> (tensor<2xf32>, tensor<2xi1>, tensor<2xi8>, tensor<?xi32>) {
  %zero = tosa.const values(dense<0.0> : tensor<2xf32>) : () -> tensor<2xf32>
  %zeros = tosa.const values(dense<0> : tensor<3xi32>) : () -> tensor<3xi32>
  %0 = tosa.add %x, %zero : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = tosa.equal %x, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  %2 = tosa.negate %i : (tensor<2xi8>) -> tensor<2xi8>
  %3 = tosa.negate %2 : (tensor<2xi8>) -> tensor<2xi8>
  %4 = tosa.sub %d, %zeros : (tensor<?xi32>, tensor<3xi32>) -> tensor<?xi32>
  return %0, %1, %3, %4 : tensor<2xf32>, tensor<2xi1>, tensor<2xi8>, tensor<?xi32>
}

// CHECK-LABEL: @clamps
// CHECK-NEXT: tosa.clamp %arg0 {max_val = 5 : i8, min_val = 2 : i8}
// CHECK-NEXT: tosa.clamp %arg0 {max_val = 6 : i8, min_val = 6 : i8}
func.func @clamps(%x: tensor<8xi8>) -> (tensor<8xi8>, tensor<8xi8>) {
  %0 = tosa.clamp %x min_val(0 : i8) max_val(5 : i8) : (tensor<8xi8>) -> tensor<8xi8>
  %1 = tosa.clamp %0 min_val(2 : i8) max_val(9 : i8) : (tensor<8xi8>) -> tensor<8xi8>
  %2 = tosa.clamp %0 min_val(6 : i8) max_val(9 : i8) : (tensor<8xi8>) -> tensor<8xi8>
  return %1, %2 : tensor<8xi8>, tensor<8xi8>
}

// CHECK-LABEL: @choices
// CHECK-NEXT: %[[R:.*]] = tosa.select %arg0, %arg2, %arg1
// CHECK-NEXT: return %[[R]]
func.func @choices(%c: tensor<4xi1>, %a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %not = tosa.logical_not %c : (tensor<4xi1>) -> tensor<4xi1>
  %0 = tosa.select %not, %a, %b : (tensor<4xi1>, tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %never = tosa.greater %a, %a : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi1>
  %1 = tosa.select %never, %a, %0 : (tensor<4xi1>, tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %any = tosa.reduce_any %never axis(0) : (tensor<4xi1>) -> tensor<1xi1>
  %2 = tosa.cond_if %any : tensor<1xi1> -> tensor<4xi32> { tosa.yield %b : tensor<4xi32> } else { tosa.yield %1 : tensor<4xi32> }
  return %2 : tensor<4xi32>
}

// CHECK-LABEL: @layout
// CHECK: tosa.concat %arg0, %arg1, %arg0
// CHECK: %[[PART:.*]] = tosa.slice %arg1
// CHECK-NOT: tosa.transpose
// CHECK: tosa.reshape %[[PART]], %{{.*}} -> tensor<2xf32>
func.func @layout(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> (tensor<6x3xf32>, tensor<2xf32>) {
  %0 = tosa.concat %a, %b axis(0) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  %1 = tosa.concat %0, %a axis(0) : (tensor<4x3xf32>, tensor<2x3xf32>) -> tensor<6x3xf32>
  %2 = tosa.slice %1 {start = array<i64: 3, 1>, size = array<i64: 1, 2>} : (tensor<6x3xf32>) -> tensor<1x2xf32>
  %3 = tosa.transpose %2 perms([1, 0]) : (tensor<1x2xf32>) -> tensor<2x1xf32>
  %4 = tosa.reshape %3 {new_shape = array<i64: 2>} : (tensor<2x1xf32>) -> tensor<2xf32>
  return %1, %4 : tensor<6x3xf32>, tensor<2xf32>
}

// Only a convolution whose zero point is the pad's value takes the pad in.
// CHECK-LABEL: @pads
// CHECK: %[[PADDED:.*]] = tosa.pad
// CHECK: tosa.conv2d %arg0, {{.*}} pad = array<i64: 2, 0, 0, 1>
// CHECK: tosa.conv2d %[[PADDED]]
func.func @pads(%x: tensor<1x2x2x1xi8>, %w: tensor<1x2x2x1xi8>, %b: tensor<1xi32>) -> (tensor<1x3x2x1xi32>, tensor<1x3x2x1xi32>) {
  %amounts = tosa.const_shape values(dense<[0, 0, 1, 0, 0, 1, 0, 0]> : tensor<8xindex>) : () -> !tosa.shape<8>
  %five = tosa.const values(dense<5> : tensor<1xi8>) : () -> tensor<1xi8>
  %zero = tosa.const values(dense<0> : tensor<1xi8>) : () -> tensor<1xi8>
  %p = tosa.pad %x, %amounts, %five : (tensor<1x2x2x1xi8>, !tosa.shape<8>, tensor<1xi8>) -> tensor<1x3x3x1xi8>
  %0 = tosa.conv2d %p, %w, %b, %five, %zero pad([1, 0, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(i32) : (tensor<1x3x3x1xi8>, tensor<1x2x2x1xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x2x1xi32>
  %1 = tosa.conv2d %p, %w, %b, %zero, %zero pad([1, 0, 0, 0]) stride([1, 1]) dilation([1, 1]) acc_type(i32) : (tensor<1x3x3x1xi8>, tensor<1x2x2x1xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x2x1xi32>
  return %0, %1 : tensor<1x3x2x1xi32>, tensor<1x3x2x1xi32>
}
