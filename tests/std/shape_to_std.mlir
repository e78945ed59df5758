// RUN: pyre opt %s --pipeline lower-ml-program,refine-shapes,convert-shape-to-std --check-each | filecheck %s

// CHECK-NOT: ml_program
ml_program.global private mutable @seed(dense<7> : tensor<i64>) : tensor<i64>

// CHECK-LABEL: @shapes_fold
// CHECK-SAME: -> (tensor<2xindex>, index, index, i1, tensor<i64>)
// CHECK-NOT: shape.
// CHECK-DAG: dense<[4, 3]>
// CHECK-DAG: 12 : index
// CHECK-DAG: dense<7>
// CHECK: return
func.func @shapes_fold(%x: tensor<4x1xf32>) -> (tensor<?xindex>, index, index, i1, tensor<i64>) {
  %a = shape.shape_of %x : tensor<4x1xf32> -> tensor<2xindex>
  %b = shape.const_shape [3] : tensor<1xindex>
  %fits = shape.is_broadcastable %a, %b : tensor<2xindex>, tensor<1xindex>
  %0 = shape.cstr_broadcastable %a, %b : tensor<2xindex>, tensor<1xindex>
  %1 = shape.cstr_eq %a, %a : tensor<2xindex>, tensor<2xindex>
  %2 = shape.cstr_require %fits, "the shapes must broadcast"
  %3 = shape.const_witness true
  %all = shape.assuming_all %0, %1, %2, %3
  %both = shape.assuming %all -> (tensor<?xindex>) {
    %4 = shape.broadcast %a, %b : tensor<2xindex>, tensor<1xindex> -> tensor<?xindex>
    shape.assuming_yield %4 : tensor<?xindex>
  }
  %count = shape.num_elements %both : tensor<?xindex> -> index
  %rank = shape.rank %b : tensor<1xindex> -> index
  %size = shape.get_extent %both, %rank : tensor<?xindex>, index -> index
  %same = shape.shape_eq %a, %both : tensor<2xindex>, tensor<?xindex>
  %seed = ml_program.global_load @seed : tensor<i64>
  return %both, %count, %size, %same, %seed : tensor<?xindex>, index, index, i1, tensor<i64>
}
