// RUN: pyre opt %s --nn-to-linalg --check-each | filecheck %s
// RUN: pyre opt %s --nn-to-linalg --linalg-to-kernels --check-each | filecheck %s --check-prefix SLOT

// CHECK: linalg.generic
// CHECK: arith.divf
// SLOT: kernel.map
// SLOT-NOT: arith.divf
func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
  %y = nn.hardswish %x : tensor<5xf32>
  return %y : tensor<5xf32>
}
