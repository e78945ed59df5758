// RUN: pyre opt %s --inline --check-each | filecheck %s

// CHECK-LABEL: @main
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %arg0, %arg0
// CHECK-NEXT: %[[FOURTH:.*]] = arith.muli %[[SQUARE]], %[[SQUARE]]
// CHECK-NEXT: call @count_down(%[[FOURTH]])
// CHECK-NOT:  @square
// CHECK-NOT:  @fourth_power
func.func @main(%x: i32) -> i32 {
  %0 = call @fourth_power(%x) : (i32) -> i32
  %1 = call @count_down(%0) : (i32) -> i32
  return %1 : i32
}

func.func private @square(%x: i32) -> i32 {
  %0 = arith.muli %x, %x : i32
  return %0 : i32
}

func.func private @fourth_power(%x: i32) -> i32 {
  %0 = call @square(%x) : (i32) -> i32
  %1 = call @square(%0) : (i32) -> i32
  return %1 : i32
}

// CHECK-LABEL: func.func private @count_down
// CHECK:       func.call @count_down
// CHECK-NOT:   @square
func.func private @count_down(%x: i32) -> i32 {
  %two = arith.constant 2 : i32
  %large = arith.cmpi sgt, %x, %two : i32
  %0 = scf.if %large -> i32 {
    %half = arith.divsi %x, %two : i32
    %rest = func.call @count_down(%half) : (i32) -> i32
    scf.yield %rest : i32
  } else {
    %square = func.call @square(%x) : (i32) -> i32
    scf.yield %square : i32
  }
  return %0 : i32
}

// CHECK-LABEL: module @nested
// CHECK-NEXT: func.func @f
// CHECK-NEXT: return
// CHECK-NOT:  @g
module @nested {
  func.func @f() {
    call @g() : () -> ()
    return
  }
  func.func private @g() {
    return
  }
}
