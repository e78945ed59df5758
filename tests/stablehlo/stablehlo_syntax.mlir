// RUN: pyre opt %s | pyre opt | filecheck %s
// RUN: pyre opt %s --mlir-print-op-generic | pyre opt | filecheck %s

// CHECK: sdy.mesh @mesh = <["x"=1]>
sdy.mesh @mesh = <["x"=1]>

// CHECK-LABEL: @elementwise
func.func @elementwise(%x: tensor<3xf32>, %p: tensor<i1>, %q: tensor<?xf32, #stablehlo.bounds<4>>) {
  // CHECK: stablehlo.compare LT, %{{.*}}, %{{.*}}, TOTALORDER : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>
  %0 = stablehlo.compare LT, %x, %x, TOTALORDER : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>
  // CHECK: stablehlo.select %{{.*}} : tensor<i1>, tensor<3xf32>
  %1 = stablehlo.select %p, %x, %x : (tensor<i1>, tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  // CHECK: stablehlo.complex %{{.*}} : tensor<3xcomplex<f32>>
  %2 = stablehlo.complex %x, %x : tensor<3xcomplex<f32>>
  // CHECK: stablehlo.reduce_precision %{{.*}}, format = e5m10 : tensor<3xf32>
  %3 = stablehlo.reduce_precision %x, format = e5m10 : tensor<3xf32>
  // CHECK: result_accuracy<rtol = 1.000000e-03, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>
  %4 = stablehlo.exponential %x {result_accuracy = #stablehlo.result_accuracy<rtol = 1.0e-3, mode = <TOLERANCE>>} : tensor<3xf32>
  // CHECK: stablehlo.add %{{.*}} : (tensor<3xf32>, tensor<?xf32, #stablehlo.bounds<4>>) -> tensor<3xf32>
  %5 = stablehlo.add %x, %q : (tensor<3xf32>, tensor<?xf32, #stablehlo.bounds<4>>) -> tensor<3xf32>
  // CHECK: sdy.sharding_constraint %{{.*}} <@mesh, [{"x"}]> : tensor<3xf32>
  %6 = sdy.sharding_constraint %x <@mesh, [{"x"}]> : tensor<3xf32>
  // CHECK: stablehlo.slice %{{.*}} [1:3:2] :
  %7 = stablehlo.slice %x [1:3:2] : (tensor<3xf32>) -> tensor<1xf32>
  return
}

// CHECK-LABEL: @contractions
func.func @contractions(%x: tensor<2x4x4xf32>) {
  // CHECK: batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT], algorithm = <lhs_precision_type = tf32,
  %0 = stablehlo.dot_general %x, %x, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT],
    algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1,
                 rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false>
    : (tensor<2x4x4xf32>, tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
  // CHECK: dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0], window = {stride = [2], pad = {{..}}1, 0{{..}}, reverse = [true]}
  %1 = stablehlo.convolution(%x, %x) dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0], window = {pad = [[1, 0]], stride = [2], reverse = [1]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x4x4xf32>, tensor<2x4x4xf32>) -> tensor<2x4x2xf32>
  return
}

// CHECK-LABEL: @regions
func.func @regions(%x: tensor<3xf32>, %s: tensor<f32>) {
  // CHECK: applies stablehlo.maximum across dimensions = [0]
  %0 = stablehlo.reduce(%x init: %s) across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
    reducer(%a: tensor<f32>, %b: tensor<f32>) {
    %m = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %m : tensor<f32>
  }
  // CHECK:      reducer(%[[A:.*]]: tensor<f32>, %{{.*}}: tensor<f32>) (%{{.*}}: tensor<f32>, %[[D:.*]]: tensor<f32>) {
  // CHECK-NEXT: stablehlo.return %[[A]], %[[D]]
  %1:2 = stablehlo.reduce(%x init: %s), (%x init: %s) across dimensions = [0]
    : (tensor<3xf32>, tensor<3xf32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<f32>, %d: tensor<f32>) {
    stablehlo.return %a, %d : tensor<f32>, tensor<f32>
  }
  // CHECK:      stablehlo.while(%[[I:.*]] = %{{.*}}) : tensor<f32>
  // CHECK:      } do {
  // CHECK-NEXT: stablehlo.return %[[I]]
  %2 = stablehlo.while(%i = %s) : tensor<f32> cond {
    %c = stablehlo.compare LT, %i, %s : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  } do {
    stablehlo.return %i : tensor<f32>
  }
  return
}

// CHECK-LABEL: @mhlo_is_upgraded
func.func @mhlo_is_upgraded(%x: tensor<2x2xf32>) {
  // CHECK: stablehlo.compare GT
  %0 = "mhlo.compare"(%x, %x) {comparison_direction = #mhlo<comparison_direction GT>} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
  // CHECK: stablehlo.transpose %{{.*}}, dims = [1, 0]
  %1 = "mhlo.transpose"(%x) {permutation = dense<[1, 0]> : tensor<2xi64>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: stablehlo.dot_general %{{.*}}, contracting_dims = [1] x [0], precision = [HIGH, HIGH]
  %2 = "mhlo.dot_general"(%x, %x) {dot_dimension_numbers = #mhlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>,
    precision_config = [#mhlo<precision HIGH>, #mhlo<precision HIGH>]} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %3 = mhlo.constant dense<0.0> : tensor<f32>
  // CHECK: applies stablehlo.add
  %4 = mhlo.reduce(%x init: %3) applies mhlo.add across dimensions = [0] : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
  return
}
