// RUN: pyre opt %s --split-input-file --lower-assertions --check-each | filecheck %s

// Nothing changes without an assertion that can fail.
// CHECK-NOT: pyre.assertions
// CHECK: func.func @holds(%{{.*}}: i32) -> i32
func.func @holds(%x: i32) -> i32 {
  %true = arith.constant true
  cf.assert %true, "always"
  return %x : i32
}

// -----

// The check reads one input along one loop, and the nest itself is left as a plain product.
// CHECK: pyre.assertions = {{\[\[}}"negative", "{{.*}}"]]
// CHECK: func.func @beside_a_product({{.*}}) -> (tensor<4x5xi32>, i32)
// CHECK: iterator_types = ["reduction"]} ins(%{{[a-z0-9]+}} : tensor<3xi32>) outs(%{{.*}} : tensor<i32>)
// CHECK: arith.minui
// CHECK: iterator_types = ["parallel", "parallel", "reduction"]
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.muli
// CHECK-NEXT: arith.addi
// CHECK-NEXT: linalg.yield
func.func @beside_a_product(%a: tensor<4x3xi32>, %b: tensor<3xi32>, %c: tensor<4x5xi32>) -> tensor<4x5xi32> {
  %zero = arith.constant 0 : i32
  %0 = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%a, %b : tensor<4x3xi32>, tensor<3xi32>) outs(%c : tensor<4x5xi32>) {
  ^bb0(%x: i32, %y: i32, %total: i32):
    %fits = arith.cmpi sge, %y, %zero : i32
    cf.assert %fits, "negative"
    %product = arith.muli %x, %y : i32
    %sum = arith.addi %total, %product : i32
    linalg.yield %sum : i32
  } -> tensor<4x5xi32>
  return %0 : tensor<4x5xi32>
}
