"""Programs that reach each schedule and each kind of control flow."""

from common import tensor


def matmul(m, k, n, element="f32", result="f32", batch=()):
    a, b, c = tensor([*batch, m, k], element), tensor([*batch, k, n], element), tensor([*batch, m, n], result)
    batching = "batching_dims = [0] x [0], " * len(batch)
    return f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %0 = stablehlo.dot_general %a, %b, {batching}contracting_dims = [{len(batch) + 1}] x [{len(batch)}]
        : ({a}, {b}) -> {c}
      %1 = stablehlo.maximum %0, %c : {c}
      return %1 : {c}
    }}"""


CONVOLUTION = """func.func @main(%x: tensor<2x9x11x5xf32>, %w: tensor<3x3x5x12xf32>, %bias: tensor<2x4x5x12xf32>)
    -> tensor<2x4x5x12xf32> {
  %0 = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<2x9x11x5xf32>, tensor<3x3x5x12xf32>) outs(%bias : tensor<2x4x5x12xf32>) -> tensor<2x4x5x12xf32>
  return %0 : tensor<2x4x5x12xf32>
}"""


def reduction(name, shape, axis, element="f32"):
    """`acc = name(acc, x)` along one axis or a list of them, starting from an argument."""
    axes = axis if isinstance(axis, list) else [axis]
    x, y = tensor(shape, element), tensor([n for i, n in enumerate(shape) if i not in axes], element)
    return f"""func.func @main(%x: {x}, %start: {y}) -> {y} {{
      %0 = linalg.reduce ins(%x : {x}) outs(%start : {y}) dimensions = {axes} (%a: {element}, %total: {element}) {{
        %1 = arith.{name} %total, %a : {element}
        linalg.yield %1 : {element}
      }}
      return %0 : {y}
    }}"""


def counting(size):
    """While `i < n`: add to a tensor on odd trips, and xor it on even ones. Large tensors need the host."""
    x = tensor([size], "i32")
    return f"""func.func @main(%x: {x}, %n: i32) -> ({x}, i32) {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %r:2 = scf.while (%t = %x, %i = %zero) : ({x}, i32) -> ({x}, i32) {{
        %more = arith.cmpi slt, %i, %n : i32
        scf.condition(%more) %t, %i : {x}, i32
      }} do {{
      ^bb0(%t: {x}, %i: i32):
        %odd = arith.trunci %i : i32 to i1
        %u = scf.if %odd -> {x} {{
          %all = tensor.splat %i : {x}
          %sum = arith.addi %t, %all : {x}
          scf.yield %sum : {x}
        }} else {{
          %mixed = arith.xori %t, %x : {x}
          scf.yield %mixed : {x}
        }}
        %next = arith.addi %i, %one : i32
        scf.yield %u, %next : {x}, i32
      }}
      return %r#0, %r#1 : {x}, i32
    }}"""


def stepping(size, stop):
    """A counted loop that swaps two scalars, and subtracts one of them from a tensor."""
    x = tensor([size], "i32")
    return f"""func.func @main(%x: {x}, %n: i32) -> ({x}, i32) {{
      %one = arith.constant 1 : i32
      %three = arith.constant 3 : i32
      %fixed = arith.constant 900 : i32
      %r:3 = scf.for %i = %one to {stop} step %three iter_args(%t = %x, %a = %one, %b = %n) -> ({x}, i32, i32) : i32 {{
        %c = arith.addi %a, %i : i32
        %all = tensor.splat %c : {x}
        %u = arith.subi %t, %all : {x}
        scf.yield %u, %b, %c : {x}, i32, i32
      }}
      return %r#0, %r#1 : {x}, i32
    }}"""
