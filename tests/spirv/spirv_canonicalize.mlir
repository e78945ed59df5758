// RUN: pyre opt %s --canonicalize | filecheck %s
spirv.module Logical GLSL450 {
  // CHECK-LABEL: @constants
  // CHECK-NEXT: spirv.Constant dense<[-3, 2147483647]> : vector<2xi32>
  // CHECK-NEXT: spirv.ReturnValue
  spirv.func @constants() -> vector<2xi32> "None" {
    %a = spirv.Constant dense<[-7, -2]> : vector<2xi32>
    %b = spirv.Constant dense<2> : vector<2xi32>
    %signed = spirv.SDiv %a, %b : vector<2xi32>
    %unsigned = spirv.UDiv %a, %b : vector<2xi32>
    %0 = spirv.VectorShuffle [0 : i32, 3 : i32] %signed, %unsigned : vector<2xi32>, vector<2xi32> -> vector<2xi32>
    spirv.ReturnValue %0 : vector<2xi32>
  }

  // CHECK-LABEL: @undefined_results_stay
  // CHECK: spirv.SDiv
  // CHECK: spirv.ShiftLeftLogical
  // CHECK: spirv.ConvertFToS
  spirv.func @undefined_results_stay() -> vector<3xi32> "None" {
    %zero = spirv.Constant 0 : i32
    %wide = spirv.Constant 32 : i32
    %huge = spirv.Constant 3.0e9 : f32
    %0 = spirv.SDiv %wide, %zero : i32
    %1 = spirv.ShiftLeftLogical %wide, %wide : i32, i32
    %2 = spirv.ConvertFToS %huge : f32 to i32
    %3 = spirv.CompositeConstruct %0, %1, %2 : (i32, i32, i32) -> vector<3xi32>
    spirv.ReturnValue %3 : vector<3xi32>
  }

  // CHECK-LABEL: @identities
  // CHECK-NEXT: spirv.ReturnValue %arg0
  spirv.func @identities(%x: i32, %y: i32) -> i32 "None" {
    %one = spirv.Constant 1 : i32
    %0 = spirv.ISub %y, %y : i32
    %1 = spirv.IAdd %0, %x : i32
    %2 = spirv.IMul %one, %1 : i32
    %3 = spirv.Bitcast %2 : i32 to f32
    %4 = spirv.Bitcast %3 : f32 to vector<2xf16>
    %5 = spirv.Bitcast %4 : vector<2xf16> to i32
    spirv.ReturnValue %5 : i32
  }

  // CHECK-LABEL: @extract_of_an_unknown_stays
  // CHECK-NEXT: spirv.CompositeExtract %arg0[1 : i32]
  // CHECK-NEXT: spirv.ReturnValue
  spirv.func @extract_of_an_unknown_stays(%v: vector<3xi32>, %x: i32) -> i32 "None" {
    %0 = spirv.CompositeInsert %x, %v[0 : i32] : i32 into vector<3xi32>
    %1 = spirv.CompositeExtract %0[1 : i32] : vector<3xi32>
    spirv.ReturnValue %1 : i32
  }

  // CHECK-LABEL: @nested_constants
  // CHECK-NEXT: spirv.Constant 6 : i32
  spirv.func @nested_constants() -> i32 "None" {
    %table = spirv.Constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32> : !spirv.array<2 x vector<3xi32>>
    %0 = spirv.CompositeExtract %table[1 : i32, 2 : i32] : !spirv.array<2 x vector<3xi32>>
    spirv.ReturnValue %0 : i32
  }

  // CHECK-LABEL: @high_word
  // CHECK-NEXT: spirv.Constant -1 : i32
  spirv.func @high_word() -> i32 "None" {
    %a = spirv.Constant -5 : i32
    %b = spirv.Constant 7 : i32
    %0 = spirv.SMulExtended %a, %b : !spirv.struct<(i32, i32)>
    %1 = spirv.CompositeExtract %0[1 : i32] : !spirv.struct<(i32, i32)>
    spirv.ReturnValue %1 : i32
  }

  // CHECK-LABEL: @chains_and_stores
  // CHECK-NEXT: %[[P:.*]] = spirv.AccessChain %arg0[%arg1, %arg1]
  // CHECK:      %[[V:.*]] = spirv.Select %arg2, %arg3, %{{.*}} : i1, f32
  // CHECK-NEXT: spirv.Store "Function" %[[P]], %[[V]]
  // CHECK-NEXT: spirv.Return
  spirv.func @chains_and_stores(%p: !spirv.ptr<!spirv.array<4 x vector<2xf32>>, Function>, %i: i32, %c: i1, %x: f32) "None" {
    %row = spirv.AccessChain %p[%i] : !spirv.ptr<!spirv.array<4 x vector<2xf32>>, Function>, i32 -> !spirv.ptr<vector<2xf32>, Function>
    %at = spirv.AccessChain %row[%i] : !spirv.ptr<vector<2xf32>, Function>, i32 -> !spirv.ptr<f32, Function>
    spirv.mlir.selection {
      spirv.BranchConditional %c, ^then, ^else
    ^else:
      %two = spirv.Constant 2.0 : f32
      spirv.Store "Function" %at, %two : f32
      spirv.Branch ^merge
    ^then:
      spirv.Store "Function" %at, %x : f32
      spirv.Branch ^merge
    ^merge:
      spirv.mlir.merge
    }
    spirv.Return
  }

  // CHECK-LABEL: @merged_values
  // CHECK-NEXT: spirv.Select %arg0, %arg1, %arg2
  spirv.func @merged_values(%c: i1, %x: f32, %y: f32) -> f32 "None" {
    %0 = spirv.mlir.selection -> f32 {
      spirv.BranchConditional %c, ^then, ^merge(%y : f32)
    ^then:
      spirv.Branch ^merge(%x : f32)
    ^merge(%z: f32):
      spirv.mlir.merge %z : f32
    }
    spirv.ReturnValue %0 : f32
  }

  // CHECK-LABEL: @a_store_on_one_side_stays
  // CHECK-NEXT: spirv.mlir.selection
  spirv.func @a_store_on_one_side_stays(%p: !spirv.ptr<f32, Function>, %c: i1, %x: f32) "None" {
    spirv.mlir.selection {
      spirv.BranchConditional %c, ^then, ^merge
    ^then:
      spirv.Store "Function" %p, %x : f32
      spirv.Branch ^merge
    ^merge:
      spirv.mlir.merge
    }
    spirv.Return
  }

  // CHECK-LABEL: @specialized_ops_stay_whole
  // CHECK: spirv.SpecConstantOperation wraps "spirv.IAdd"
  spirv.SpecConstant @n spec_id(3) = 4 : i32
  spirv.func @specialized_ops_stay_whole() -> i32 "None" {
    %n = spirv.mlir.referenceof @n : i32
    %zero = spirv.Constant 0 : i32
    %0 = spirv.SpecConstantOperation wraps "spirv.IAdd"(%n, %zero) : (i32, i32) -> i32
    spirv.ReturnValue %0 : i32
  }
}
