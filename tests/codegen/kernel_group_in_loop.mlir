// RUN: pyre opt %s --target x86 --option cpu=haswell --kernel-group --check-each | filecheck %s

// Only the group's kernels use %before, but each turn reads what the last one left there.
// CHECK-COUNT-2: kernel.alloc : !kernel.buffer<16384 x i32>
// CHECK-NEXT:    scf.for
// CHECK-NEXT:    kernel.group
!all = !kernel.buffer<16384 x i32>
func.func @main(%x: tensor<16384xi32>) -> tensor<16384xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %before = kernel.alloc : !all
  %out = kernel.alloc : !all
  scf.for %i = %zero to %two step %one {
    kernel.map [16384] () : () -> () {
      %old = kernel.load %before, affine_map<(d0) -> (d0)> [] : (!all) -> i32
      kernel.store %old, %out, affine_map<(d0) -> (d0)> [] : (i32, !all) -> ()
      kernel.yield
    }
    kernel.map [16384] () : () -> () {
      %new = kernel.load %x, affine_map<(d0) -> (d0)> [] : (tensor<16384xi32>) -> i32
      kernel.store %new, %before, affine_map<(d0) -> (d0)> [] : (i32, !all) -> ()
      kernel.yield
    }
  }
  %result = kernel.output %out : (!all) -> tensor<16384xi32>
  return %result : tensor<16384xi32>
}
