"""Programs whose sizes come from data, each with what makes its inputs from a number."""

import numpy as np

INDICES = "".join(f"%c{i} = arith.constant {i} : index\n" for i in range(4))
V, M = "tensor<?xf32>", "tensor<?x?xf32>"


def floats(*shape):
    return np.random.default_rng(shape).integers(-8, 9, shape).astype(np.float32)


def main(arguments, results, body):
    return f"func.func @main({arguments}) -> ({results}) {{\n{INDICES}{body}\n}}"


def std(results, body, x="tensor<12xf32>"):
    return main(f"%x: {x}, %n: index", results, body.replace("$X", x))


def hlo(results, body, x="tensor<12x3xf32>"):
    start = """
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %i0 = stablehlo.constant dense<0> : tensor<i32>
      %i1 = stablehlo.constant dense<1> : tensor<i32>
      %v = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
      %v0 = stablehlo.constant dense<0> : tensor<1xi32>
      %v3 = stablehlo.constant dense<3> : tensor<1xi32>
      %n3 = stablehlo.concatenate %v, %v3, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
      %n0 = stablehlo.concatenate %v, %v0, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
      %zeros = stablehlo.constant dense<0> : tensor<2xi32>
      %ones = stablehlo.constant dense<1> : tensor<2xi32>
    """
    return main(f"%x: {x}, %n: tensor<i32>", results, (start + body).replace("$X", x).replace("$R", "tensor<?x3xf32>"))


FIRST = f"%first = tensor.extract_slice %x[0] [%n] [1] : $X to {V}\n"
START = f"""%start = tensor.extract_slice %x[0] [2] [1] : $X to tensor<2xf32>
  %list = tensor.cast %start : tensor<2xf32> to {V}
"""
JOIN = f": ({V}, {V}) -> {V}"

STD = {
    "slice": (V, f"{FIRST} return %first : {V}"),
    "slice_at_an_offset": (V, f"%r = tensor.extract_slice %x[%n] [%n] [2] : $X to {V}\n return %r : {V}"),
    "slice_put_back": (
        "$X",
        f"""{FIRST} %twice = arith.addf %first, %first : {V}
        %r = tensor.insert_slice %twice into %x[%c1] [%n] [1] : {V} into $X
        return %r : $X""",
    ),
    "cast_to_a_number": (
        "tensor<5xf32>",
        f"{FIRST} %r = tensor.cast %first : {V} to tensor<5xf32>\n return %r : tensor<5xf32>",
    ),
    "generate_and_multiply": (
        f"{M}, index",
        f"""%m = arith.addi %n, %c2 : index
        %a = tensor.generate %n, %m {{
        ^bb0(%i: index, %j: index):
          %k = arith.addi %i, %j : index
          %e = tensor.extract %x[%k] : $X
          tensor.yield %e : f32
        }} : {M}
        %one = arith.constant 1.0 : f32
        %b = tensor.splat %one[%m, %n] : {M}
        %empty = tensor.empty(%n, %n) : {M}
        %init = linalg.fill ins(%one : f32) outs(%empty : {M}) -> {M}
        %r = linalg.matmul ins(%a, %b : {M}, {M}) outs(%init : {M}) -> {M}
        %rows = tensor.dim %r, %c0 : {M}
        return %r, %rows : {M}, index""",
    ),
    "pad": (
        f"{V}, {V}",
        f"""%nine = arith.constant 9.0 : f32
        %edge = arith.subi %c3, %n : index
        %a = tensor.pad %x low[1] high[%edge] {{ ^bb0(%i: index): tensor.yield %nine : f32 }} : $X to {V}
        %b = tensor.pad %x low[%edge] high[2] {{ ^bb0(%i: index): tensor.yield %nine : f32 }} : $X to {V}
        return %a, %b : {V}, {V}""",
    ),
    "expand_and_reshape": (
        f"{M}, {M}",
        f"""%whole = tensor.dim %x, %c0 : $X
        %some = arith.maxsi %n, %c1 : index
        %m = arith.divsi %whole, %some : index
        %any = tensor.cast %x : $X to {V}
        %a = tensor.expand_shape %any [[0, 1]] output_shape [%n, %m] : {V} into {M}
        %shape = tensor.from_elements %m, %n : tensor<2xindex>
        %b = tensor.reshape %x(%shape) : ($X, tensor<2xindex>) -> {M}
        return %a, %b : {M}, {M}""",
    ),
    "branches_differ": (
        V,
        f"""{START} %few = arith.cmpi slt, %n, %c3 : index
        %r = scf.if %few -> {V} {{ scf.yield %list : {V} }} else {{ {FIRST} scf.yield %first : {V} }}
        return %r : {V}""",
    ),
    "branch_guards_a_size": (
        V,
        f"""{START} {FIRST} %two = arith.cmpi eq, %n, %c2 : index
        %r = scf.if %two -> {V} {{
          %sum = arith.addf %first, %list : {V}
          scf.yield %sum : {V}
        }} else {{ scf.yield %first : {V} }}
        return %r : {V}""",
    ),
    "switch": (
        V,
        f"""{START} %r = scf.index_switch %n -> {V}
        case 0 {{ scf.yield %list : {V} }}
        case 2 {{ %both = tensor.concat dim(0) %list, %list {JOIN}\n scf.yield %both : {V} }}
        default {{ {FIRST} scf.yield %first : {V} }}
        return %r : {V}""",
    ),
    "loop_grows": (
        V,
        f"""{START} %r = scf.for %i = %c0 to %n step %c1 iter_args(%all = %list) -> {V} {{
          %more = tensor.extract_slice %x[0] [%i] [1] : $X to {V}
          %longer = tensor.concat dim(0) %all, %more {JOIN}
          scf.yield %longer : {V}
        }}
        return %r : {V}""",
    ),
    "loop_swaps_and_repeats": (
        f"{V}, {V}, {V}, {V}",
        f"""{START} %a, %b, %c = scf.for %i = %c0 to %n step %c1 iter_args(%p = %list, %q = %list, %s = %list)
            -> ({V}, {V}, {V}) {{
          %longer = tensor.concat dim(0) %p, %list {JOIN}
          scf.yield %q, %longer, %longer : {V}, {V}, {V}
        }}
        return %a, %b, %c, %c : {V}, {V}, {V}, {V}""",
    ),
    "loop_filters": (
        V,
        f"""%none = tensor.empty(%c0) : {V}
        %zero = arith.constant 0.0 : f32
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%kept = %none) -> {V} {{
          %e = tensor.extract %x[%i] : $X
          %wanted = arith.cmpf ogt, %e, %zero : f32
          %next = scf.if %wanted -> {V} {{
            %one = tensor.splat %e[%c1] : {V}
            %longer = tensor.concat dim(0) %kept, %one {JOIN}
            scf.yield %longer : {V}
          }} else {{ scf.yield %kept : {V} }}
          %marked = tensor.insert %e into %next[%c0] : {V}
          scf.yield %marked : {V}
        }}
        return %r : {V}""",
    ),
    "loop_asserts": (
        V,
        f"""{START} %r = scf.for %i = %c0 to %n step %c1 iter_args(%all = %list) -> {V} {{
          %six = arith.constant 6 : index
          %early = arith.cmpi slt, %i, %six : index
          cf.assert %early, "too many turns"
          %longer = tensor.concat dim(0) %all, %list {JOIN}
          scf.yield %longer : {V}
        }}
        return %r : {V}""",
    ),
    "nested_loops": (
        V,
        f"""{START} %r = scf.for %i = %c0 to %n step %c1 iter_args(%outer = %list) -> {V} {{
          %inner = scf.for %j = %c0 to %i step %c3 iter_args(%all = %outer) -> {V} {{
            %longer = tensor.concat dim(0) %list, %all {JOIN}
            scf.yield %longer : {V}
          }}
          %negated = arith.negf %inner : {V}
          scf.yield %negated : {V}
        }}
        return %r : {V}""",
    ),
    "while_halves": (
        V,
        f"""{FIRST} %r = scf.while (%all = %first) : ({V}) -> {V} {{
          %length = tensor.dim %all, %c0 : {V}
          %long = arith.cmpi sgt, %length, %c1 : index
          scf.condition(%long) %all : {V}
        }} do {{
        ^bb0(%all: {V}):
          %length = tensor.dim %all, %c0 : {V}
          %half = arith.divui %length, %c2 : index
          %low = tensor.extract_slice %all[0] [%half] [1] : {V} to {V}
          %high = tensor.extract_slice %all[%half] [%half] [1] : {V} to {V}
          %sum = arith.addf %low, %high : {V}
          scf.yield %sum : {V}
        }}
        return %r : {V}""",
    ),
    "tiles": (
        "$X",
        f"""%whole = tensor.dim %x, %c0 : $X
        %step = arith.addi %n, %c2 : index
        %r = scf.forall (%i) = (0) to (%whole) step (%step) shared_outs(%out = %x) -> ($X) {{
          %left = arith.subi %whole, %i : index
          %size = arith.minsi %left, %step : index
          %tile = tensor.extract_slice %x[%i] [%size] [1] : $X to {V}
          %squares = arith.mulf %tile, %tile : {V}
          scf.forall.in_parallel {{ tensor.parallel_insert_slice %squares into %out[%i] [%size] [1] : {V} into $X }}
        }}
        return %r : $X""",
    ),
    "jumps": (
        V,
        f"""{START} cf.br ^head(%c0, %list : index, {V})
        ^head(%i: index, %all: {V}):
          %more = arith.cmpi slt, %i, %n : index
          %longer = tensor.concat dim(0) %all, %list {JOIN}
          %j = arith.addi %i, %c1 : index
          cf.cond_br %more, ^head(%j, %longer : index, {V}), ^end
        ^end:
          return %all : {V}""",
    ),
}

CALLED_TWICE = f"""
func.func private @first(%x: {V}, %n: index) -> {V} {{
  size.bind "n" = %n : index
  %r = tensor.extract_slice %x[0] [{{n}}] [1] : {V} to tensor<{{n}}xf32>
  %any = tensor.cast %r : tensor<{{n}}xf32> to {V}
  return %any : {V}
}}""" + std(
    V,
    f"""%a = func.call @first(%x, %n) : ({V}, index) -> {V}
    %b = func.call @first(%x, %c2) : ({V}, index) -> {V}
    %r = tensor.concat dim(0) %a, %b {JOIN}
    return %r : {V}""",
    V,
)

SOME = "%some = stablehlo.set_dimension_size %x, %n, dim = 0 : ($X, tensor<i32>) -> $R\n"
PAIRS = "tensor<2xi32>, tensor<2xi32>, tensor<2xi32>"
HLO = {
    "set_dimension_size": (
        "tensor<3xf32>, $R, tensor<i32>",
        f"""{SOME} %sum = stablehlo.reduce(%some init: %zero) applies stablehlo.add across dimensions = [0]
          : ($R, tensor<f32>) -> tensor<3xf32>
        %rows = stablehlo.get_dimension_size %some, dim = 0 : ($R) -> tensor<i32>
        return %sum, %some, %rows : tensor<3xf32>, $R, tensor<i32>""",
    ),
    "iota_meets_a_broadcast": (
        "$R",
        """%iota = stablehlo.dynamic_iota %n3, dim = 0 : (tensor<2xi32>) -> $R
        %row = stablehlo.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
        %rows = stablehlo.dynamic_broadcast_in_dim %row, %n3, dims = [1] : (tensor<3xf32>, tensor<2xi32>) -> $R
        %r = stablehlo.multiply %iota, %rows : $R
        return %r : $R""",
    ),
    "reshape": ("$R", "%r = stablehlo.dynamic_reshape %x, %n3 : ($X, tensor<2xi32>) -> $R\n return %r : $R"),
    "slice_to": (
        "$R",
        f"%r = stablehlo.real_dynamic_slice %x, %zeros, %n3, %ones : ($X, {PAIRS}) -> $R\n return %r : $R",
    ),
    "slice_from": (
        M,
        f"""%end = stablehlo.constant dense<[11, 3]> : tensor<2xi32>
        %steps = stablehlo.constant dense<[2, 1]> : tensor<2xi32>
        %r = stablehlo.real_dynamic_slice %x, %n0, %end, %steps : ($X, {PAIRS}) -> {M}
        return %r : {M}""",
    ),
    "pad": (
        f"{M}, {M}",
        f"""%a = stablehlo.dynamic_pad %x, %zero, %ones, %n3, %zeros : ($X, tensor<f32>, {PAIRS}) -> {M}
        %crop = stablehlo.negate %n0 : tensor<2xi32>
        %b = stablehlo.dynamic_pad %x, %zero, %crop, %ones, %n0 : ($X, tensor<f32>, {PAIRS}) -> {M}
        return %a, %b : {M}, {M}""",
    ),
    "gather": (
        f"{M}",
        f"""%at = stablehlo.constant dense<[1]> : tensor<1xi32>
        %r = "stablehlo.dynamic_gather"(%x, %at, %n3) {{dimension_numbers = #stablehlo.gather<offset_dims = [0, 1],
          start_index_map = [0], index_vector_dim = 0>}} : ($X, tensor<1xi32>, tensor<2xi32>) -> {M}
        return %r : {M}""",
    ),
    "convolve": (
        "tensor<1x?x1xf32>",
        """%image = stablehlo.constant dense<[[[1.0], [2.0], [3.0], [4.0]]]> : tensor<1x4x1xf32>
        %filter = stablehlo.constant dense<[[[1.0]], [[-2.0]], [[3.0]], [[4.0]], [[5.0]]]> : tensor<5x1x1xf32>
        %edges = stablehlo.reshape %n0 : (tensor<2xi32>) -> tensor<1x2xi32>
        %r = "stablehlo.dynamic_conv"(%image, %filter, %edges) {batch_group_count = 1 : i64,
          feature_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
          window_strides = array<i64: 2>} : (tensor<1x4x1xf32>, tensor<5x1x1xf32>, tensor<1x2xi32>) -> tensor<1x?x1xf32>
        return %r : tensor<1x?x1xf32>""",
    ),
    "top_k": (
        "tensor<3x?xf32>, tensor<3x?xi32>",
        """%rows = stablehlo.transpose %x, dims = [1, 0] : ($X) -> tensor<3x?xf32>
        %r:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%rows, %n)
          : (tensor<3x?xf32>, tensor<i32>) -> (tensor<3x?xf32>, tensor<3x?xi32>)
        return %r#0, %r#1 : tensor<3x?xf32>, tensor<3x?xi32>""",
    ),
    "random_bits": (
        "tensor<?x3xui32>",
        """%key = stablehlo.constant dense<[1, 2]> : tensor<2xui64>
        %r:2 = stablehlo.custom_call @stablehlo.dynamic_rng_bit_generator(%key, %n3)
          {rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>}
          : (tensor<2xui64>, tensor<2xi32>) -> (tensor<2xui64>, tensor<?x3xui32>)
        return %r#1 : tensor<?x3xui32>""",
    ),
    "mask": (
        "tensor<?xf32>",
        """%rows = stablehlo.get_dimension_size %x, dim = 0 : ($X) -> tensor<i32>
        %length = stablehlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
        %whole = stablehlo.multiply %length, %v3 : tensor<1xi32>
        %flat = stablehlo.dynamic_reshape %x, %whole : ($X, tensor<1xi32>) -> tensor<?xf32>
        %least = stablehlo.convert %n : (tensor<i32>) -> tensor<f32>
        %each = stablehlo.dynamic_broadcast_in_dim %least, %whole, dims = []
          : (tensor<f32>, tensor<1xi32>) -> tensor<?xf32>
        %mask = stablehlo.compare GT, %flat, %each : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xi1>
        %flags = stablehlo.convert %mask : (tensor<?xi1>) -> tensor<?xi32>
        %count = stablehlo.reduce(%flags init: %i0) applies stablehlo.add across dimensions = [0]
          : (tensor<?xi32>, tensor<i32>) -> tensor<i32>
        %sorted:2 = "stablehlo.sort"(%flags, %flat) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<f32>):
          %first = stablehlo.compare GT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %first : tensor<i1>
        }) {dimension = 0 : i64, is_stable = true} : (tensor<?xi32>, tensor<?xf32>) -> (tensor<?xi32>, tensor<?xf32>)
        %r = stablehlo.set_dimension_size %sorted#1, %count, dim = 0 : (tensor<?xf32>, tensor<i32>) -> tensor<?xf32>
        return %r : tensor<?xf32>""",
    ),
    "case": (
        "$R",
        f"""%any = tensor.cast %x : $X to $R
        %r = "stablehlo.case"(%n) ({{ stablehlo.return %any : $R }}, {{
          %both = stablehlo.concatenate %x, %x, dim = 0 : ($X, $X) -> $R
          stablehlo.return %both : $R
        }}, {{ {SOME} stablehlo.return %some : $R }}) : (tensor<i32>) -> $R
        return %r : $R""",
    ),
    "while_reads_what_it_appended": (
        "$R",
        """%none = stablehlo.set_dimension_size %x, %i0, dim = 0 : ($X, tensor<i32>) -> $R
        %count, %r = stablehlo.while(%i = %i0, %all = %none) : tensor<i32>, $R
        cond {
          %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        } do {
          %row = stablehlo.dynamic_slice %x, %i, %i0, sizes = [1, 3] : ($X, tensor<i32>, tensor<i32>) -> tensor<1x3xf32>
          %later = stablehlo.compare GT, %i, %i0 : (tensor<i32>, tensor<i32>) -> tensor<i1>
          %total = "stablehlo.if"(%later) ({
            %last = stablehlo.dynamic_slice %all, %i, %i0, sizes = [1, 3]
              : ($R, tensor<i32>, tensor<i32>) -> tensor<1x3xf32>
            %sum = stablehlo.add %last, %row : tensor<1x3xf32>
            stablehlo.return %sum : tensor<1x3xf32>
          }, { stablehlo.return %row : tensor<1x3xf32> }) : (tensor<i1>) -> tensor<1x3xf32>
          %longer = stablehlo.concatenate %all, %total, dim = 0 : ($R, tensor<1x3xf32>) -> $R
          %j = stablehlo.add %i, %i1 : tensor<i32>
          stablehlo.return %j, %longer : tensor<i32>, $R
        }
        return %r : $R""",
    ),
}


def _cases():
    for name, (results, body) in STD.items():
        for x in ("tensor<12xf32>", V):
            yield f"{name}-{x}", (std(results.replace("$X", x), body, x), lambda n: [floats(12), np.array(n)])
    for name, (results, body) in HLO.items():
        for x in ("tensor<12x3xf32>", "tensor<?x3xf32>"):
            text = hlo(results.replace("$R", "tensor<?x3xf32>"), body, x)
            yield f"hlo_{name}-{x}", (text, lambda n: [floats(12, 3), np.array(n, np.int32)])


PROGRAMS = dict(_cases()) | {"called_twice": (CALLED_TWICE, lambda n: [floats(12), np.array(n)])}
