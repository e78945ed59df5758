// RUN: pyre opt %s --cse --check-each --allow-unregistered-dialect | filecheck %s

// CHECK-LABEL: @order_matters_only_where_it_does
// CHECK-NEXT: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: %[[AB:.*]] = arith.subi
// CHECK-NEXT: %[[BA:.*]] = arith.subi
// CHECK-NEXT: return %[[SUM]], %[[SUM]], %[[AB]], %[[BA]]
func.func @order_matters_only_where_it_does(%a: i32, %b: i32) -> (i32, i32, i32, i32) {
  %0 = arith.addi %a, %b : i32
  %1 = arith.addi %b, %a : i32
  %2 = arith.subi %a, %b : i32
  %3 = arith.subi %b, %a : i32
  return %0, %1, %2, %3 : i32, i32, i32, i32
}

// CHECK-LABEL: @zeros_of_two_signs_differ
// CHECK: return %0, %1
func.func @zeros_of_two_signs_differ() -> (f32, f32) {
  %0 = arith.constant 0.0 : f32
  %1 = arith.constant -0.0 : f32
  return %0, %1 : f32, f32
}

// CHECK-LABEL: @equal_regions_merge_and_their_values_stay_inside
// CHECK-NEXT: %[[IF:.*]] = scf.if
// CHECK-NOT:  scf.if
// CHECK:      } else {
// CHECK:      %[[SQUARE:.*]] = arith.muli
// CHECK-NEXT: return %[[IF]], %[[IF]], %[[SQUARE]]
func.func @equal_regions_merge_and_their_values_stay_inside(%c: i1, %a: i32) -> (i32, i32, i32) {
  %0 = scf.if %c -> i32 {
    %square = arith.muli %a, %a : i32
    scf.yield %square : i32
  } else {
    scf.yield %a : i32
  }
  %1 = scf.if %c -> i32 {
    %square = arith.muli %a, %a : i32
    scf.yield %square : i32
  } else {
    scf.yield %a : i32
  }
  %2 = arith.muli %a, %a : i32
  return %0, %1, %2 : i32, i32, i32
}

// CHECK-LABEL: @a_constant_goes_by_its_value_and_not_its_place
// CHECK: return %0, %0, %5
func.func @a_constant_goes_by_its_value_and_not_its_place(%c: i1, %a: i32) -> (i32, i32, i32) {
  %0 = scf.if %c -> i32 {
    %p = arith.constant 2 : i32
    %q = arith.constant 3 : i32
    %x = arith.subi %a, %p : i32
    %y = arith.muli %x, %q : i32
    scf.yield %y : i32
  } else {
    scf.yield %a : i32
  }
  %1 = scf.if %c -> i32 {
    %q = arith.constant 3 : i32
    %p = arith.constant 2 : i32
    %x = arith.subi %a, %p : i32
    %y = arith.muli %x, %q : i32
    scf.yield %y : i32
  } else {
    scf.yield %a : i32
  }
  %2 = scf.if %c -> i32 {
    %q = arith.constant 2 : i32
    %p = arith.constant 3 : i32
    %x = arith.subi %a, %p : i32
    %y = arith.muli %x, %q : i32
    scf.yield %y : i32
  } else {
    scf.yield %a : i32
  }
  return %0, %1, %2 : i32, i32, i32
}

// CHECK-LABEL: @unknown_ops_may_have_effects
// CHECK: return %0, %1
func.func private @unknown_ops_may_have_effects() -> (i32, i32) {
  %0 = "other.next"() : () -> i32
  %1 = "other.next"() : () -> i32
  return %0, %1 : i32, i32
}
