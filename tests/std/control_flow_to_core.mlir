// RUN: pyre opt %s --pipeline linalg-core --check-each | filecheck %s

// CHECK-LABEL: @unchanging_state_is_not_carried
// CHECK: scf.for {{.*}} -> (tensor<4xf32>) {
// CHECK: scf.while {{.*}} : (f32) -> f32 {
func.func @unchanging_state_is_not_carried(%x: tensor<4xf32>, %w: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, f32) {
  %c0 = arith.constant 0 : i32
  %c2 = arith.constant 2 : i32
  %c5 = arith.constant 5 : i32
  %0:2 = scf.for %i = %c0 to %c5 step %c2 iter_args(%b = %w, %a = %x) -> (tensor<4xf32>, tensor<4xf32>) : i32 {
    %sum = arith.addf %a, %b : tensor<4xf32>
    scf.yield %b, %sum : tensor<4xf32>, tensor<4xf32>
  }
  %one = arith.constant 1.0 : f32
  %limit = arith.constant 100.0 : f32
  %1:2 = scf.while (%l = %limit, %a = %one) : (f32, f32) -> (f32, f32) {
    %below = arith.cmpf olt, %a, %l : f32
    scf.condition(%below) %l, %a : f32, f32
  } do {
  ^bb0(%l: f32, %a: f32):
    %twice = arith.addf %a, %a : f32
    scf.yield %l, %twice : f32, f32
  }
  return %0#0, %0#1, %1#1 : tensor<4xf32>, tensor<4xf32>, f32
}

// CHECK-LABEL: @unsigned_bounds
// CHECK-NOT: unsigned
// CHECK: return
func.func @unsigned_bounds(%start: i8) -> i8 {
  %lower = arith.constant 120 : i8
  %upper = arith.constant -100 : i8
  %step = arith.constant 7 : i8
  %0 = scf.for unsigned %i = %lower to %upper step %step iter_args(%sum = %start) -> i8 : i8 {
    %1 = arith.addi %sum, %i : i8
    scf.yield %1 : i8
  }
  return %0 : i8
}

// CHECK-LABEL: @wide_unsigned_bounds
// CHECK: arith.xori
func.func @wide_unsigned_bounds(%start: i64) -> i64 {
  %lower = arith.constant 0x7FFFFFFFFFFFFFFE : i64
  %upper = arith.constant 0x8000000000000003 : i64
  %step = arith.constant 2 : i64
  %0 = scf.for unsigned %i = %lower to %upper step %step iter_args(%sum = %start) -> i64 : i64 {
    %1 = arith.addi %sum, %i : i64
    scf.yield %1 : i64
  }
  return %0 : i64
}

// CHECK-LABEL: @switch
// CHECK-COUNT-2: scf.if
func.func @switch(%x: tensor<8xindex>) -> tensor<8xindex> {
  %0 = linalg.map outs(%x : tensor<8xindex>) (%old: index) {
    %i = linalg.index 0 : index
    %1 = scf.index_switch %i -> index
    case 5 {
      %2 = affine.apply affine_map<(d)[s] -> ((d - 9) mod 4 + s ceildiv 3 - s floordiv 2)>(%i)[%old]
      scf.yield %2 : index
    }
    case 2 {
      %2 = affine.min affine_map<(d) -> (d * 2, 1)>(%old)
      scf.yield %2 : index
    }
    default {
      %2 = affine.max affine_map<(d)[s] -> (d, s)>(%i)[%old]
      scf.yield %2 : index
    }
    linalg.yield %1 : index
  }
  return %0 : tensor<8xindex>
}

// CHECK-LABEL: @forall
// CHECK-COUNT-2: scf.for %
// CHECK: tensor.insert_slice
func.func @forall(%x: tensor<4x6xf32>) -> tensor<4x6xf32> {
  %0 = scf.forall (%i, %j) = (1, 0) to (4, 6) step (1, 3) shared_outs(%out = %x) -> (tensor<4x6xf32>) {
    %part = tensor.extract_slice %out[%i, %j] [1, 2] [1, 1] : tensor<4x6xf32> to tensor<2xf32>
    %negated = arith.negf %part : tensor<2xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %negated into %out[%i, %j] [1, 2] [1, 1] : tensor<2xf32> into tensor<4x6xf32>
    }
  }
  scf.forall (%i) in (3) {
  }
  return %0 : tensor<4x6xf32>
}

// CHECK-LABEL: @blocks
// CHECK-NOT: {{ }}cf.
// CHECK: scf.while
// CHECK-NOT: {{ }}cf.
func.func @blocks(%x: tensor<3xi32>) -> tensor<3xi32> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c4 = arith.constant 4 : i32
  cf.br ^head(%c0, %x : i32, tensor<3xi32>)
^head(%i: i32, %a: tensor<3xi32>):
  %more = arith.cmpi slt, %i, %c4 : i32
  %next = arith.addi %i, %c1 : i32
  cf.cond_br %more, ^body, ^done
^body:
  %square = arith.muli %a, %a : tensor<3xi32>
  cf.switch %i : i32, [default: ^head(%next, %square : i32, tensor<3xi32>), 1: ^head(%next, %a : i32, tensor<3xi32>), 2: ^add]
^add:
  %sum = scf.execute_region -> tensor<3xi32> {
    cf.cond_br %more, ^first, ^second
  ^first:
    %1 = arith.addi %square, %x : tensor<3xi32>
    scf.yield %1 : tensor<3xi32>
  ^second:
    scf.yield %x : tensor<3xi32>
  }
  cf.br ^head(%next, %sum : i32, tensor<3xi32>)
^done:
  return %a : tensor<3xi32>
}
