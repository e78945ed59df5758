// RUN: pyre opt %s | pyre opt --canonicalize | filecheck %s
// CHECK: spirv.module Logical GLSL450 requires #spirv.vce<v1.0, [Shader], [SPV_KHR_storage_buffer_storage_class]>
spv.module "Logical" "GLSL450" {
  // CHECK: spirv.GlobalVariable @data bind(0, 1) : !spirv.ptr<!spirv.struct<(!spirv.array<8 x f32, stride=4> [0])>, StorageBuffer>
  spv.globalVariable @data bind(0, 1) : !spv.ptr<!spv.struct<!spv.array<8 x f32 [4]> [0]>, StorageBuffer>
  spv.globalVariable @id built_in("LocalInvocationId") : !spv.ptr<vector<3xi32>, Input>
  // CHECK: spirv.SpecConstant @limit = 8 : i32
  spv.specConstant @limit = 8 : i32
  // CHECK: spirv.func @kernel() "None"
  func @kernel() {
    %zero = spv.constant 0 : i32
    %limit = spv._reference_of @limit : i32
    %data = spv._address_of @data : !spv.ptr<!spv.struct<!spv.array<8 x f32 [4]> [0]>, StorageBuffer>
    %id = spv._address_of @id : !spv.ptr<vector<3xi32>, Input>
    %ids = spv.Load "Input" %id : vector<3xi32>
    // CHECK: spirv.CompositeExtract %{{.*}}[2 : i32]
    %first = spv.CompositeExtract %ids[2 : i32] : vector<3xi32>
    // CHECK: spirv.mlir.loop
    spv.loop {
      spv.Branch ^header(%first : i32)
    ^header(%i: i32):
      %more = spv.SLessThan %i, %limit : i32
      spv.BranchConditional %more, ^body, ^end
    ^body:
      // CHECK: spirv.AccessChain {{.*}}, i32, i32 -> !spirv.ptr<f32, StorageBuffer>
      %p = spv.AccessChain %data[%zero, %i] : !spv.ptr<!spv.struct<!spv.array<8 x f32 [4]> [0]>, StorageBuffer>
      %x = spv.Load "StorageBuffer" %p : f32
      // CHECK: spirv.GL.Exp
      %y = spv.GLSL.Exp %x : f32
      spv.Store "StorageBuffer" %p, %y : f32
      // CHECK: spirv.MemoryBarrier <Device>, <Acquire|UniformMemory>
      spv.MemoryBarrier "Device", "Acquire|UniformMemory"
      %next = spv.IAdd %i, %limit : i32
      spv.Branch ^header(%next : i32)
    ^end:
      // CHECK: spirv.mlir.merge
      spv._merge
    }
    spv.Return
  }
  spv.EntryPoint "GLCompute" @kernel, @id
} attributes {capabilities = ["Shader"], extensions = ["SPV_KHR_storage_buffer_storage_class"]}
