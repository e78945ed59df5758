// RUN: pyre opt %s --pipeline canonicalize --check-each | filecheck %s

// CHECK-LABEL: @identities_vanish
// CHECK-NEXT: return %arg0, %arg1, %arg2
func.func @identities_vanish(%i: i8, %x: tensor<3xf32>, %z: complex<f32>) -> (i8, tensor<3xf32>, complex<f32>) {
  %one = arith.constant 1 : i8
  %0 = arith.muli %one, %i : i8
  %1 = arith.extsi %0 : i8 to i32
  %2 = arith.trunci %1 : i32 to i8
  %zero = arith.constant dense<-0.0> : tensor<3xf32>
  %3 = arith.addf %x, %zero : tensor<3xf32>
  %4 = arith.negf %3 : tensor<3xf32>
  %5 = arith.negf %4 : tensor<3xf32>
  %re = complex.re %z : complex<f32>
  %im = complex.im %z : complex<f32>
  %6 = complex.create %re, %im : complex<f32>
  return %2, %5, %6 : i8, tensor<3xf32>, complex<f32>
}

// CHECK-LABEL: @what_would_change_a_bit_stays
// CHECK: arith.addf
// CHECK: arith.mulf
// CHECK: arith.truncf
// CHECK: arith.extf
func.func @what_would_change_a_bit_stays(%x: f32) -> (f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %0 = arith.addf %x, %zero : f32
  %1 = arith.mulf %x, %zero fastmath<fast> : f32
  %2 = arith.truncf %x : f32 to f16
  %3 = arith.extf %2 : f16 to f32
  return %0, %1, %3 : f32, f32, f32
}

// CHECK-LABEL: @constants
// CHECK-DAG: arith.constant -1 : i32
// CHECK-DAG: complex.constant [-3.{{0*(e.00)?}} : f32, 4.{{0*(e.00)?}} : f32]
func.func @constants() -> (i32, complex<f32>) {
  %seven = arith.constant 7 : i32
  %zero = arith.constant 0 : i32
  %0 = arith.divsi %seven, %zero : i32
  %z = complex.constant [1.0 : f32, 2.0 : f32] : complex<f32>
  %1 = complex.mul %z, %z : complex<f32>
  return %0, %1 : i32, complex<f32>
}

// CHECK-LABEL: @older_spellings
// CHECK: arith.maximumf
// CHECK: arith.cmpi slt
func.func @older_spellings(%x: f32, %y: f32, %i: i32, %j: i32) -> (f32, i1) {
  %0 = arith.maxf %x, %y : f32
  %1 = arith.cmpi "slt", %i, %j : i32
  return %0, %1 : f32, i1
}
