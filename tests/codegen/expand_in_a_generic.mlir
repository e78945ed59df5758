// RUN: pyre opt %s --pipeline complex-to-real,math-polynomial-approximation,arith-emulate-unsupported-floats --check-each | filecheck %s

// CHECK-LABEL: @only_arithmetic_is_left
// CHECK-NOT:   complex.exp
// CHECK-NOT:   math.{{exp|sin|cos|tanh}}
// CHECK-NOT:   arith.truncf %{{.*}} to bf16
// CHECK:       linalg.yield %{{.*}} : bf16
#each = affine_map<(i) -> (i)>
func.func @only_arithmetic_is_left(%z: tensor<8xcomplex<f32>>) -> tensor<8xbf16> {
  %empty = tensor.empty() : tensor<8xbf16>
  %result = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%z : tensor<8xcomplex<f32>>) outs(%empty : tensor<8xbf16>) {
  ^bb0(%in: complex<f32>, %out: bf16):
    %0 = complex.exp %in : complex<f32>
    %1 = complex.re %0 : complex<f32>
    %2 = arith.truncf %1 : f32 to bf16
    %3 = math.tanh %2 : bf16
    linalg.yield %3 : bf16
  } -> tensor<8xbf16>
  return %result : tensor<8xbf16>
}
