// RUN: pyre opt %s --tosa-to-linalg --check-each | filecheck %s

// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<2x3xf32>)
// CHECK: tensor.cast %{{.*}} to tensor<?x?xf32>
func.func @sizes_follow_from_the_input(%x: tensor<2x3xf32>) -> tensor<?x?xf32> {
  %0 = tosa.abs %x : (tensor<2x3xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
