// The kinds of layer that keyword spotting has, in small and with random weights.
func.func @main(%x: tensor<1x9x6x1xi8>) -> tensor<1x5x3x2xi8> {
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zero32 = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %point = "tosa.const"() <{values = dense<-5> : tensor<1xi8>}> : () -> tensor<1xi8>
  %bias = "tosa.const"() <{values = dense<[300, -200]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %multiplier = "tosa.const"() <{values = dense<[1500000000, 1200000000]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %shift = "tosa.const"() <{values = dense<[37, 36]> : tensor<2xi8>}> : () -> tensor<2xi8>
  %w0 = "tosa.const"() <{values = dense<[[[[-3], [0]], [[20], [36]], [[-38], [-29]]], [[[25], [35]], [[-21], [-16]], [[29], [-7]]]]> : tensor<2x3x2x1xi8>}> : () -> tensor<2x3x2x1xi8>
  %sum0 = tosa.conv2d %x, %w0, %bias, %point, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 0, 0>, stride = array<i64: 2, 2>}
    : (tensor<1x9x6x1xi8>, tensor<2x3x2x1xi8>, tensor<2xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x5x3x2xi32>
  %y0 = tosa.rescale %sum0, %multiplier, %shift, %zero32, %point
    {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = DOUBLE_ROUND, scale32 = true}
    : (tensor<1x5x3x2xi32>, tensor<2xi32>, tensor<2xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x5x3x2xi8>
  %w1 = "tosa.const"() <{values = dense<[[[[-19], [26]], [[-20], [-8]], [[11], [3]]], [[[-34], [-38]], [[29], [20]], [[27], [3]]], [[[25], [-14]], [[-4], [23]], [[-31], [-16]]]]> : tensor<3x3x2x1xi8>}> : () -> tensor<3x3x2x1xi8>
  %sum1 = tosa.depthwise_conv2d %y0, %w1, %bias, %point, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
    : (tensor<1x5x3x2xi8>, tensor<3x3x2x1xi8>, tensor<2xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x5x3x2xi32>
  %y1 = tosa.rescale %sum1, %multiplier, %shift, %zero32, %point
    {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = DOUBLE_ROUND, scale32 = true}
    : (tensor<1x5x3x2xi32>, tensor<2xi32>, tensor<2xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x5x3x2xi8>
  %w2 = "tosa.const"() <{values = dense<[[[[-31, -4]]], [[[38, -30]]]]> : tensor<2x1x1x2xi8>}> : () -> tensor<2x1x1x2xi8>
  %sum2 = tosa.conv2d %y1, %w2, %bias, %point, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x5x3x2xi8>, tensor<2x1x1x2xi8>, tensor<2xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x5x3x2xi32>
  %y2 = tosa.rescale %sum2, %multiplier, %shift, %zero32, %point
    {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = DOUBLE_ROUND, scale32 = true}
    : (tensor<1x5x3x2xi32>, tensor<2xi32>, tensor<2xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x5x3x2xi8>
  %w3 = "tosa.const"() <{values = dense<[[[[-10, -8], [32, -24]], [[0, -20], [-39, 20]]], [[[-36, -18], [-1, -2]], [[-31, 38], [19, 36]]]]> : tensor<2x2x2x2xi8>}> : () -> tensor<2x2x2x2xi8>
  %sum3 = tosa.conv2d %y2, %w3, %bias, %point, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 1, 1, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x5x3x2xi8>, tensor<2x2x2x2xi8>, tensor<2xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x5x3x2xi32>
  %y3 = tosa.rescale %sum3, %multiplier, %shift, %zero32, %point
    {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = DOUBLE_ROUND, scale32 = true}
    : (tensor<1x5x3x2xi32>, tensor<2xi32>, tensor<2xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x5x3x2xi8>
  return %y3 : tensor<1x5x3x2xi8>
}
