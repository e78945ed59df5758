// RUN: pyre opt %s --dce --allow-unregistered-dialect | filecheck %s

// CHECK-LABEL: @main
// CHECK-NEXT: scf.if
// CHECK-NEXT: "other.effect"() {handlers = [{f = @named}]} : () -> ()
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @main(%c: i1, %a: i32) {
  %0 = arith.addi %a, %a : i32
  %1 = scf.if %c -> i32 {
    scf.yield %0 : i32
  } else {
    scf.yield %a : i32
  }
  scf.if %c {
    "other.effect"() {handlers = [{f = @named}]} : () -> ()
  }
  return
}

// CHECK:     @named
// CHECK-NOT: @only_calls_itself
func.func private @named()
func.func private @only_calls_itself() {
  call @only_calls_itself() : () -> ()
  return
}
