// RUN: not pyre opt %s --kernel-index-to-i64 2>&1 | filecheck %s

// CHECK: tensor.extract needs the type index; run kernel-index-to-i64 right after kernel-bufferize
func.func @main(%x: tensor<4xf32>, %i: index) -> f32 {
  %0 = tensor.extract %x[%i] : tensor<4xf32>
  return %0 : f32
}
