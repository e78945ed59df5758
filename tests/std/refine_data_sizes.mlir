// RUN: pyre opt %s --target x86 --pipeline refine-shapes,refine-shapes --check-each | filecheck %s
// RUN: pyre opt %s --pipeline refine-shapes | filecheck %s --check-prefix PLAIN

// PLAIN-NOT: size.

// CHECK-LABEL: @one_number_is_one_symbol
// CHECK-SAME: -> tensor<{2 * data0 + 1}xf32>
// CHECK: size.bind "data0"
// CHECK-NEXT: size.require {natural(-data0 + 8)}
// CHECK-NOT: size.bind
func.func @one_number_is_one_symbol(%x: tensor<8xf32>, %k: i32, %fill: f32) -> tensor<?xf32> {
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7 : i32
  %few = arith.andi %k, %seven : i32
  %n = arith.index_cast %few : i32 to index
  %more = arith.addi %n, %c1 : index
  %first = tensor.extract_slice %x[0] [%n] [1] : tensor<8xf32> to tensor<?xf32>
  %rest = tensor.splat %fill[%more] : tensor<?xf32>
  %r = tensor.concat dim(0) %first, %rest : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: @named_where_it_arrives
// CHECK-SAME: -> tensor<{data1}x2xf32>
// CHECK: scf.for {{.*}} -> (tensor<?x2xf32>)
// CHECK: size.bind "data0"
// CHECK-NOT: size.bind
// CHECK: tensor.concat {{.*}} -> tensor<{data0 + 1}x2xf32>
// CHECK: scf.yield {{.*}} : tensor<?x2xf32>
// CHECK: size.bind "data1"
// CHECK-NOT: size.bind
func.func @named_where_it_arrives(%x: tensor<1x2xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %start = tensor.cast %x : tensor<1x2xf32> to tensor<?x?xf32>
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%all = %start) -> tensor<?x?xf32> {
    %longer = tensor.concat dim(0) %all, %x : (tensor<?x?xf32>, tensor<1x2xf32>) -> tensor<?x?xf32>
    scf.yield %longer : tensor<?x?xf32>
  }
  return %r : tensor<?x?xf32>
}
