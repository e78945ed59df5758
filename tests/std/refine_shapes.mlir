// RUN: pyre opt %s --pipeline refine-shapes --check-each | filecheck %s

// CHECK-LABEL: @loop_keeps_its_shape
// CHECK-SAME: -> tensor<4xf32>
// CHECK-NOT: ?
func.func @loop_keeps_its_shape(%x: tensor<4xf32>, %c: i1) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  %n = tensor.dim %start, %c0 : tensor<?xf32>
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %start) -> (tensor<?xf32>) {
    %1 = scf.if %c -> (tensor<?xf32>) {
      %m = tensor.dim %a, %c0 : tensor<?xf32>
      %empty = tensor.empty(%m) : tensor<?xf32>
      %2 = linalg.exp ins(%a : tensor<?xf32>) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
      scf.yield %2 : tensor<?xf32>
    } else {
      scf.yield %a : tensor<?xf32>
    }
    scf.yield %1 : tensor<?xf32>
  }
  return %0 : tensor<?xf32>
}

// The first step's size must not be folded into the body.
// CHECK-LABEL: @loop_grows_one_dimension
// CHECK-SAME: -> tensor<?x3xf32>
// CHECK: tensor.cast %{{.*}} : tensor<2x3xf32> to tensor<?x3xf32>
// CHECK: tensor.dim
func.func @loop_grows_one_dimension(%x: tensor<2x3xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c9 = arith.constant 9 : index
  %start = tensor.cast %x : tensor<2x3xf32> to tensor<?x?xf32>
  %0 = scf.while (%a = %start) : (tensor<?x?xf32>) -> tensor<?x?xf32> {
    %n = tensor.dim %a, %c0 : tensor<?x?xf32>
    %short = arith.cmpi slt, %n, %c9 : index
    scf.condition(%short) %a : tensor<?x?xf32>
  } do {
  ^bb0(%a: tensor<?x?xf32>):
    %1 = tensor.concat dim(0) %a, %a : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
    scf.yield %1 : tensor<?x?xf32>
  }
  return %0 : tensor<?x?xf32>
}

// CHECK-LABEL: @branches_agree_on_part
// CHECK-SAME: -> tensor<?x3xf32>
func.func @branches_agree_on_part(%x: tensor<2x3xf32>, %y: tensor<5x3xf32>, %c: i1) -> tensor<*xf32> {
  %a = tensor.cast %x : tensor<2x3xf32> to tensor<*xf32>
  %b = tensor.cast %y : tensor<5x3xf32> to tensor<*xf32>
  %0 = scf.if %c -> (tensor<*xf32>) {
    scf.yield %a : tensor<*xf32>
  } else {
    scf.yield %b : tensor<*xf32>
  }
  return %0 : tensor<*xf32>
}

// CHECK-LABEL: @untaken_branch_may_not_fit
// CHECK-NEXT: return
func.func @untaken_branch_may_not_fit(%x: tensor<2xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c7 = arith.constant 7 : index
  %a = tensor.cast %x : tensor<2xf32> to tensor<?xf32>
  %n = tensor.dim %a, %c0 : tensor<?xf32>
  %long = arith.cmpi sge, %n, %c7 : index
  %0 = scf.if %long -> (tensor<?xf32>) {
    %1 = tensor.extract_slice %a[0] [7] [1] : tensor<?xf32> to tensor<7xf32>
    %2 = tensor.cast %1 : tensor<7xf32> to tensor<?xf32>
    scf.yield %2 : tensor<?xf32>
  } else {
    scf.yield %a : tensor<?xf32>
  }
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @through_blocks
// CHECK: ^bb1(%{{.*}}: tensor<2xf32>):
func.func @through_blocks(%x: tensor<2xf32>) -> tensor<?xf32> {
  %a = tensor.cast %x : tensor<2xf32> to tensor<?xf32>
  cf.br ^next(%a : tensor<?xf32>)
^next(%b: tensor<?xf32>):
  return %b : tensor<?xf32>
}

// CHECK-LABEL: @call_keeps_its_types
// CHECK:      tensor.cast %{{.*}} : tensor<2xf32> to tensor<?xf32>
// CHECK-NEXT: call @identity
func.func @call_keeps_its_types(%x: tensor<2xf32>) -> tensor<?xf32> {
  %a = tensor.cast %x : tensor<2xf32> to tensor<?xf32>
  %b = arith.negf %a : tensor<?xf32>
  %0 = call @identity(%b) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

func.func private @identity(%x: tensor<?xf32>) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}
