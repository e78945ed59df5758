"""Ops that fold and that the .mlir files of the tests lack."""

_SHAPE_PAIRS = "add sub mul max min mod div_floor div_ceil"
_SHAPE = "!tosa.shape<2>"
_WINDOW = "acc_type = f32, dilation = array<i64: {0}>, pad = array<i64: {1}>, stride = array<i64: {0}>"

_TOSA = [
    *(f"tosa.{name}_shape %s, %t : ({_SHAPE}, {_SHAPE}) -> {_SHAPE}" for name in _SHAPE_PAIRS.split()),
    *(f"tosa.{name}_shape %s : ({_SHAPE}) -> {_SHAPE}" for name in ("exp2", "log2_floor", "log2_ceil")),
    f"tosa.concat_shape %s, %t : ({_SHAPE}, {_SHAPE}) -> !tosa.shape<4>",
    f"tosa.slice_shape %s, %one, %one : ({_SHAPE}, tensor<1xi32>, tensor<1xi32>) -> !tosa.shape<1>",
    "tosa.dim %x {axis = 0 : i32} : (tensor<2x1xf32>) -> !tosa.shape<1>",
    "tosa.reduce_all %b {axis = 0 : i32} : (tensor<1xi1>) -> tensor<1xi1>",
    *(f"tosa.reduce_{name} %x {{axis = 1 : i32}} : (tensor<2x1xf32>) -> tensor<2x1xf32>" for name in ("max", "min")),
    "tosa.argmax %x {axis = 1 : i32} : (tensor<2x1xf32>) -> tensor<2xi32>",
    *(
        f"tosa.{name} {image}, {image}, %zero, %zero, %zero {{{_WINDOW.format(ones, zeros)}}}"
        f" : ({type}, {type}, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> {type}"
        for name, image, type, ones, zeros in [
            ("conv3d", "%volume", "tensor<1x1x1x1x1xf32>", "1, 1, 1", "0, 0, 0, 0, 0, 0"),
            ("depthwise_conv2d", "%image", "tensor<1x1x1x1xf32>", "1, 1", "0, 0, 0, 0"),
        ]
    ),
]
_LINES = "\n".join(f"%r{i} = {line}" for i, line in enumerate(_TOSA))

FOLDABLE = [
    f"""func.func @f(%x: tensor<2x1xf32>, %b: tensor<1xi1>, %image: tensor<1x1x1x1xf32>,
                    %volume: tensor<1x1x1x1x1xf32>) {{
      %s = tosa.const_shape {{values = dense<[6, 4]> : tensor<2xindex>}} : () -> {_SHAPE}
      %t = tosa.const_shape {{values = dense<[2, 3]> : tensor<2xindex>}} : () -> {_SHAPE}
      %one = "tosa.const"() <{{values = dense<1> : tensor<1xi32>}}> : () -> tensor<1xi32>
      %zero = "tosa.const"() <{{values = dense<0.0> : tensor<1xf32>}}> : () -> tensor<1xf32>
      {_LINES}
      return
    }}""",
    """func.func @f(%x: tensor<3xf32>, %v: tensor<f32>, %b: tensor<i1>, %i: tensor<2x1xi32>, %m: tensor<1x3x1xf32>) {
      %zero = stablehlo.constant dense<0> : tensor<1xi64>
      %one = stablehlo.constant dense<1> : tensor<1xi64>
      %three = stablehlo.constant dense<3> : tensor<1xi64>
      %size = stablehlo.constant dense<3> : tensor<i32>
      %edges = stablehlo.constant dense<0> : tensor<1x2xi64>
      %0 = "stablehlo.if"(%b) ({ stablehlo.return %x : tensor<3xf32> }, {
        %negated = stablehlo.negate %x : tensor<3xf32>
        stablehlo.return %negated : tensor<3xf32>
      }) : (tensor<i1>) -> tensor<3xf32>
      stablehlo.custom_call @shape_assertion(%b) {error_message = "no", has_side_effect = true} : (tensor<i1>) -> ()
      %1 = stablehlo.dynamic_iota %three, dim = 0 : (tensor<1xi64>) -> tensor<3xf32>
      %2 = stablehlo.dynamic_broadcast_in_dim %v, %three, dims = [] : (tensor<f32>, tensor<1xi64>) -> tensor<3xf32>
      %3 = stablehlo.dynamic_pad %x, %v, %one, %zero, %one
        : (tensor<3xf32>, tensor<f32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<6xf32>
      %4 = stablehlo.real_dynamic_slice %x, %one, %three, %one
        : (tensor<3xf32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<2xf32>
      %5 = stablehlo.set_dimension_size %x, %size, dim = 0 : (tensor<3xf32>, tensor<i32>) -> tensor<3xf32>
      %6 = "stablehlo.dynamic_gather"(%x, %i, %one) {dimension_numbers = #stablehlo.gather<
          collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
        : (tensor<3xf32>, tensor<2x1xi32>, tensor<1xi64>) -> tensor<2xf32>
      %7 = "stablehlo.dynamic_conv"(%m, %m, %edges) {feature_group_count = 1 : i64, batch_group_count = 1 : i64,
          dimension_numbers = #stablehlo.conv<[b, 0, f]x[o, 0, i]->[b, 0, f]>}
        : (tensor<1x3x1xf32>, tensor<1x3x1xf32>, tensor<1x2xi64>) -> tensor<1x1x1xf32>
      %8 = stablehlo.broadcast %x, sizes = [2] : (tensor<3xf32>) -> tensor<2x3xf32>
      %9 = "stablehlo.einsum"(%x, %x) {einsum_config = "a,a->"} : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
      %10 = "stablehlo.unary_einsum"(%x) {einsum_config = "a->"} : (tensor<3xf32>) -> tensor<f32>
      %11 = "stablehlo.torch_index_select"(%x, %i) {dim = 0 : i64, batch_dims = 0 : i64}
        : (tensor<3xf32>, tensor<2x1xi32>) -> tensor<2x1xf32>
      return
    }""",
    """func.func @f(%x: tensor<3x2xf32>, %first: tensor<2xf32>, %at: index) {
      %0:2 = chlo.scan(%x) inits (%first) dimension=0 {
      ^bb0(%row: tensor<?xf32>, %carry: tensor<?xf32>):
        %sum = stablehlo.add %row, %carry : tensor<?xf32>
        stablehlo.return %sum, %sum : tensor<?xf32>, tensor<?xf32>
      } : (tensor<3x2xf32>, tensor<2xf32>) -> (tensor<3x2xf32>, tensor<2xf32>)
      %1 = scf.forall (%i) in (1) shared_outs(%out = %x) -> tensor<3x2xf32> {
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %first into %out[%at, 0] [1, 2] [1, 1] : tensor<2xf32> into tensor<3x2xf32>
        }
      }
      return
    }""",
    """spirv.module Logical GLSL450 {
      spirv.func @f(%v: vector<2xf32>, %x: f32) "None" {
        %0 = spirv.VectorTimesScalar %v, %x : (vector<2xf32>, f32) -> vector<2xf32>
        %1 = spirv.Variable init(%x) : !spirv.ptr<f32, Function>
        spirv.Return
      }
    }""",
]
