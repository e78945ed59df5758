// RUN: pyre opt %s --pipeline canonicalize --check-each | filecheck %s

// CHECK-LABEL: @transposes_cancel
// CHECK-NEXT: return %arg0
func.func @transposes_cancel(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 2, 0] : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = stablehlo.transpose %0, dims = [2, 0, 1] : (tensor<3x4x2xf32>) -> tensor<2x3x4xf32>
  return %1 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @broadcasts_and_reshapes_merge
// CHECK-NEXT: stablehlo.broadcast_in_dim %arg0, dims = [2]
// CHECK-NEXT: stablehlo.reshape %{{.*}} -> tensor<24xf32>
// CHECK-NEXT: return
func.func @broadcasts_and_reshapes_merge(%x: tensor<3xf32>) -> tensor<24xf32> {
  %0 = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<3xf32>) -> tensor<3x1xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [2, 0] : (tensor<3x1xf32>) -> tensor<4x2x3xf32>
  %2 = stablehlo.reshape %1 : (tensor<4x2x3xf32>) -> tensor<8x3xf32>
  %3 = stablehlo.reshape %2 : (tensor<8x3xf32>) -> tensor<24xf32>
  return %3 : tensor<24xf32>
}

// CHECK-LABEL: @idle_ops_go
// CHECK-NEXT: return %arg0
func.func @idle_ops_go(%x: tensor<1x3xi32>, %none: tensor<0x3xi32>, %v: tensor<i32>) -> tensor<1x3xi32> {
  %one = stablehlo.constant dense<1> : tensor<1x3xi32>
  %true = stablehlo.constant dense<true> : tensor<i1>
  %0 = stablehlo.concatenate %none, %x, dim = 0 : (tensor<0x3xi32>, tensor<1x3xi32>) -> tensor<1x3xi32>
  %1 = stablehlo.reverse %0, dims = [0] : tensor<1x3xi32>
  %2 = stablehlo.slice %1 [0:1, 0:3] : (tensor<1x3xi32>) -> tensor<1x3xi32>
  %3 = stablehlo.pad %2, %v, low = [0, 0], high = [0, 0], interior = [0, 0] : (tensor<1x3xi32>, tensor<i32>) -> tensor<1x3xi32>
  %4 = stablehlo.multiply %one, %3 : tensor<1x3xi32>
  %5 = stablehlo.dynamic_update_slice %one, %4, %v, %v : (tensor<1x3xi32>, tensor<1x3xi32>, tensor<i32>, tensor<i32>) -> tensor<1x3xi32>
  %6 = stablehlo.select %true, %5, %one : tensor<i1>, tensor<1x3xi32>
  %7 = stablehlo.convert %6 : tensor<1x3xi32>
  return %7 : tensor<1x3xi32>
}

// CHECK-LABEL: @adding_zero_changes_a_negative_zero
// CHECK: stablehlo.add
func.func @adding_zero_changes_a_negative_zero(%x: tensor<3xf32>) -> tensor<3xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<3xf32>
  %0 = stablehlo.add %x, %zero : tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @pads_merge_unless_the_first_crops
// CHECK-NEXT: %[[CROP:.*]] = stablehlo.pad %{{.*}} low = [-1]
// CHECK-NEXT: stablehlo.pad %[[CROP]], %{{.*}} low = [3], high = [1]
// CHECK-NEXT: return
func.func @pads_merge_unless_the_first_crops(%x: tensor<3xf32>, %v: tensor<f32>) -> tensor<6xf32> {
  %0 = stablehlo.pad %x, %v, low = [-1], high = [0], interior = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<2xf32>
  %1 = stablehlo.pad %0, %v, low = [1], high = [0], interior = [0] : (tensor<2xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = stablehlo.pad %1, %v, low = [2], high = [1], interior = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<6xf32>
  return %2 : tensor<6xf32>
}

// CHECK-LABEL: @constant_start_is_clamped
// CHECK-NEXT: stablehlo.slice %arg0 [3:5]
func.func @constant_start_is_clamped(%x: tensor<5xf32>) -> tensor<2xf32> {
  %wide = stablehlo.constant dense<9.5> : tensor<f32>
  %start = stablehlo.convert %wide : (tensor<f32>) -> tensor<i32>
  %0 = stablehlo.dynamic_slice %x, %start, sizes = [2] : (tensor<5xf32>, tensor<i32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @index_past_the_branches_takes_the_last
// CHECK-NEXT: stablehlo.negate
// CHECK-NEXT: return
func.func @index_past_the_branches_takes_the_last(%x: tensor<f32>) -> tensor<f32> {
  %index = stablehlo.constant dense<-1> : tensor<i32>
  %0 = "stablehlo.case"(%index) ({
    stablehlo.return %x : tensor<f32>
  }, {
    %1 = stablehlo.negate %x : tensor<f32>
    stablehlo.return %1 : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @known_sizes_make_ops_static
// CHECK-NEXT: stablehlo.reshape %arg0 : (tensor<2x3xf32>) -> tensor<3x2xf32>
func.func @known_sizes_make_ops_static(%x: tensor<2x3xf32>) -> tensor<?x2xf32> {
  %two = stablehlo.constant dense<2> : tensor<1xi32>
  %0 = stablehlo.get_dimension_size %x, dim = 1 : (tensor<2x3xf32>) -> tensor<i32>
  %1 = stablehlo.reshape %0 : (tensor<i32>) -> tensor<1xi32>
  %2 = stablehlo.concatenate %1, %two, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %3 = stablehlo.dynamic_reshape %x, %2 : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<?x2xf32>
  return %3 : tensor<?x2xf32>
}

// CHECK-LABEL: @barrier_stops_folding
// CHECK: stablehlo.optimization_barrier
// CHECK-NEXT: stablehlo.negate
func.func @barrier_stops_folding() -> tensor<f32> {
  %0 = stablehlo.constant dense<1.0> : tensor<f32>
  %1 = stablehlo.optimization_barrier %0 : tensor<f32>
  %2 = stablehlo.negate %1 : tensor<f32>
  return %2 : tensor<f32>
}

// CHECK-LABEL: @a_fill_of_symbolic_size_folds
// CHECK-NEXT: return %arg0
func.func @a_fill_of_symbolic_size_folds(%x: tensor<{n}xf32>) -> tensor<{n}xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %zero, dims = [] : (tensor<f32>) -> tensor<{n}xf32>
  %1 = stablehlo.exponential %0 : tensor<{n}xf32>
  %2 = stablehlo.multiply %x, %1 : tensor<{n}xf32>
  return %2 : tensor<{n}xf32>
}
