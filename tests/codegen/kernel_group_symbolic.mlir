// RUN: pyre opt %s --target x86 --option cpu=haswell --pipeline linalg-to-kernels,kernel-bufferize,kernel-group --check-each | pyre opt | filecheck %s

// However many rows there are, only the result is as large as the argument.
// CHECK-LABEL: @any_number_of_rows
// CHECK:       kernel.alloc : !kernel.buffer<{512 * n} x f32>
// CHECK-NOT:   {{kernel.map|kernel.alloc : !kernel.buffer<\{512}}
// CHECK:       kernel.group
// CHECK-NOT:   {{kernel.group|kernel.alloc : !kernel.buffer<\{512}}
// CHECK:       math.exp
// CHECK:       kernel.reduce [512]
// CHECK:       arith.divf
func.func @any_number_of_rows(%x: tensor<{n}x512xf32>) -> tensor<{n}x512xf32> {
  %zero = arith.constant 0.0 : f32
  %like = tensor.empty() : tensor<{n}x512xf32>
  %column = tensor.empty() : tensor<{n}xf32>
  %powers = linalg.exp ins(%x : tensor<{n}x512xf32>) outs(%like : tensor<{n}x512xf32>) -> tensor<{n}x512xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%column : tensor<{n}xf32>) -> tensor<{n}xf32>
  %sums = linalg.reduce { arith.addf } ins(%powers : tensor<{n}x512xf32>) outs(%zeros : tensor<{n}xf32>) dimensions = [1]
  %wide = linalg.broadcast ins(%sums : tensor<{n}xf32>) outs(%like : tensor<{n}x512xf32>) dimensions = [1]
  %0 = arith.divf %powers, %wide : tensor<{n}x512xf32>
  return %0 : tensor<{n}x512xf32>
}
