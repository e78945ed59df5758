// RUN: pyre opt %s --pipeline math-fixed-point,arith-soft-float{native=f32},arith-soft-division --check-each | filecheck %s

// CHECK-LABEL: @only_what_the_core_lacks_becomes_a_call
// CHECK: arith.mulf %{{.*}} : f32
// CHECK: call @soft.arithmetic.resize.ui32.ui64
// CHECK: call @soft.arithmetic.multiply.ui64.ui64
// CHECK: call @soft.fixed_point.exp.ui32
func.func @only_what_the_core_lacks_becomes_a_call(%x: f32, %y: f64) -> (f64, f32) {
  %0 = arith.mulf %x, %x : f32
  %1 = arith.extf %0 : f32 to f64
  %2 = arith.mulf %1, %y : f64
  %3 = math.exp %x : f32
  return %2, %3 : f64, f32
}

// CHECK-LABEL: @a_power_of_two_needs_no_routine
// CHECK: arith.divsi
// CHECK: call @soft.integers.divide.i64.i64
func.func @a_power_of_two_needs_no_routine(%n: i64) -> (i64, i64) {
  %eight = arith.constant 8 : i64
  %seven = arith.constant 7 : i64
  %0 = arith.divsi %n, %eight : i64
  %1 = arith.remsi %n, %seven : i64
  return %0, %1 : i64, i64
}
