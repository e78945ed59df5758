// RUN: pyre opt %s | pyre opt | filecheck %s

// CHECK-LABEL: @flags
// CHECK: arith.addf %{{.*}} fastmath<nnan, ninf> : f32
// CHECK: arith.mulf %arg0, %arg0 : f32
// CHECK: arith.muli %{{.*}} overflow<nsw, nuw> : i32
// CHECK: arith.divsi %{{.*}} exact : i32
// CHECK: arith.trunci %arg1 overflow<nuw> : i32 to i4
// CHECK: arith.truncf %arg0 downward fastmath<fast> : f32 to f16
// CHECK: arith.cmpf ult, %arg0, %arg0 fastmath<nsz> : f32
func.func @flags(%x: f32, %i: i32) {
  %0 = arith.addf %x, %x fastmath<ninf,nnan> : f32
  %1 = arith.mulf %x, %x fastmath<none> : f32
  %2 = arith.muli %i, %i overflow<nuw, nsw> : i32
  %3 = arith.divsi %i, %i exact : i32
  %4 = arith.trunci %i overflow<nuw> : i32 to i4
  %5 = arith.truncf %x downward fastmath<fast> : f32 to f16
  %6 = arith.cmpf ult, %x, %x fastmath<nsz> : f32
  return
}

// CHECK-LABEL: @forms
// CHECK: arith.constant true
// CHECK: arith.select %{{.*}} : tensor<2xf32>
// CHECK: arith.select %{{.*}} : tensor<2xi1>, tensor<2xf32>
// CHECK: arith.addui_extended %arg1, %arg1 : i32, i1
// CHECK: arith.scaling_truncf %arg0, %arg4 upward : f32, f8E8M0FNU to f4E2M1FN
// CHECK: math.clampf %arg0 to [%arg0, %arg0] : f32
// CHECK: complex.constant [1.{{.*}} : f32, 2.{{.*}} : f32] : complex<f32>
// CHECK: complex.powi %{{.*}}, %arg1 : complex<f32>, i32
func.func @forms(%x: f32, %i: i32, %t: tensor<2xf32>, %mask: tensor<2xi1>, %scale: f8E8M0FNU) {
  %true = arith.constant true
  %0 = arith.select %true, %t, %t : tensor<2xf32>
  %1 = arith.select %mask, %t, %t : tensor<2xi1>, tensor<2xf32>
  %2:2 = arith.addui_extended %i, %i : i32, i1
  %3:2 = arith.mulsi_extended %i, %i : i32
  %4 = arith.scaling_truncf %x, %scale upward : f32, f8E8M0FNU to f4E2M1FN
  %5 = arith.scaling_extf %4, %scale : f4E2M1FN, f8E8M0FNU to f32
  %6 = arith.cmpi ugt, %i, %i : i32
  %7 = math.clampf %x to [%x, %x] : f32
  %8:2 = math.sincos %x : f32
  %9 = math.fpowi %x, %i : f32, i32
  %10 = math.isnan %t : tensor<2xf32>
  %z = complex.constant [1.0 : f32, 2.0 : f32] : complex<f32>
  %11 = complex.powi %z, %i : complex<f32>, i32
  %12 = complex.abs %z : complex<f32>
  %13 = complex.neq %z, %z : complex<f32>
  %14 = complex.bitcast %z : complex<f32> to i64
  return
}
