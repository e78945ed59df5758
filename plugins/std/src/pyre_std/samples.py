"""Small programs that between them reach what a back end must compile, for `pyre.testing.TargetConformance`."""

from __future__ import annotations

from collections.abc import Sequence

_INTEGER_OPS = "addi subi muli divsi divui remsi remui andi ori xori shli shrsi shrui minsi maxui"
_FLOAT_OPS = "addf subf mulf divf maximumf minimumf"
_FUNCTIONS = "exp log tanh erf sin sqrt floor roundeven absf"
_CONVERSIONS = (
    ("extsi", "i8", "i64"),
    ("extui", "i16", "i32"),
    ("trunci", "i64", "i8"),
    ("sitofp", "i32", "f32"),
    ("uitofp", "i64", "f64"),
    ("fptosi", "f32", "i16"),
    ("fptoui", "f64", "i64"),
    ("extf", "f16", "f64"),
    ("truncf", "f32", "bf16"),
    ("bitcast", "f32", "i32"),
)


def _function(inputs: Sequence[str], results: Sequence[str], *lines: str) -> str:
    """Its arguments are %x0, %x1 and so on, and its lines define the results %y0, %y1 and so on."""
    arguments, types = ", ".join(f"%x{i}: {type}" for i, type in enumerate(inputs)), ", ".join(results)
    body = "\n  ".join([*lines, f"return {', '.join(f'%y{i}' for i in range(len(results)))} : {types}"])
    return f"func.func @main({arguments}) -> ({types}) {{\n  {body}\n}}\n"


def _elementwise(element: str, dialect: str, names: str, arity: int) -> str:
    type, operands = f"tensor<3x37x{element}>", ", ".join(f"%x{i}" for i in range(arity))
    lines = [f"%y{i} = {dialect}.{name} {operands} : {type}" for i, name in enumerate(names.split())]
    return _function([type] * arity, [type] * len(lines), *lines)


def _conversions() -> str:
    inputs, results = ([f"tensor<37x{row[column]}>" for row in _CONVERSIONS] for column in (1, 2))
    lines = [f"%y{i} = arith.{row[0]} %x{i} : {inputs[i]} to {results[i]}" for i, row in enumerate(_CONVERSIONS)]
    return _function(inputs, results, *lines)


def _named(op: str, *shapes: str) -> str:
    a, b, c = (f"tensor<{shape}>" for shape in shapes)
    return _function([a, b, c], [c], f"%y0 = linalg.{op} ins(%x0, %x1 : {a}, {b}) outs(%x2 : {c}) -> {c}")


def _reduction(op: str, element: str, axis: int) -> str:
    whole, rest = f"tensor<19x19x{element}>", f"tensor<19x{element}>"
    line = f"%y0 = linalg.reduce {{ arith.{op} }} ins(%x0 : {whole}) outs(%x1 : {rest}) dimensions = [{axis}]"
    return _function([whole, rest], [rest], line)


_SELECT = _function(
    ["tensor<37xf32>", "tensor<37xf32>", "tensor<37xi1>"],
    ["tensor<37xi1>", "tensor<37xf32>"],
    "%y0 = arith.cmpf olt, %x0, %x1 : tensor<37xf32>",
    "%y1 = arith.select %x2, %x0, %x1 : tensor<37xi1>, tensor<37xf32>",
)
_MOVEMENT = _function(
    ["tensor<5x7xi16>", "tensor<7x5xi16>", "i16"],
    ["tensor<7x5xi16>", "tensor<2x3xi16>", "tensor<8x8xi16>", "tensor<14x5xi16>"],
    "%y0 = linalg.transpose ins(%x0 : tensor<5x7xi16>) outs(%x1 : tensor<7x5xi16>) permutation = [1, 0]",
    "%y1 = tensor.extract_slice %x0[1, 0] [2, 3] [2, 3] : tensor<5x7xi16> to tensor<2x3xi16>",
    "%y2 = tensor.pad %x0 low[1, 0] high[2, 1] {",
    "^bb0(%i: index, %j: index):",
    "  tensor.yield %x2 : i16",
    "} : tensor<5x7xi16> to tensor<8x8xi16>",
    "%y3 = tensor.concat dim(0) %x1, %y0 : (tensor<7x5xi16>, tensor<7x5xi16>) -> tensor<14x5xi16>",
)
_GATHER = _function(
    ["tensor<11xi8>"],
    ["tensor<11xf32>"],
    "%table = arith.constant dense<[0.5, -1.0, 2.0, 7.5, 1.0e9]> : tensor<5xf32>",
    "%y0 = tensor.generate {",
    "^bb0(%i: index):",
    "  %picked = tensor.extract %x0[%i] : tensor<11xi8>",
    "  %j = arith.index_cast %picked : i8 to index",
    "  %element = tensor.extract %table[%j] : tensor<5xf32>",
    "  tensor.yield %element : f32",
    "} : tensor<11xf32>",
)
_RUNNING_MAXIMUM = _function(
    ["tensor<9xi32>", "i32"],
    ["tensor<9xi32>", "i32"],
    "%zero = arith.constant 0 : index",
    "%one = arith.constant 1 : index",
    "%nine = arith.constant 9 : index",
    "%y0, %y1 = scf.for %i = %zero to %nine step %one iter_args(%all = %x0, %best = %x1) -> (tensor<9xi32>, i32) {",
    "  %element = tensor.extract %all[%i] : tensor<9xi32>",
    "  %better = arith.cmpi sgt, %element, %best : i32",
    "  %next:2 = scf.if %better -> (tensor<9xi32>, i32) {",
    "    scf.yield %all, %element : tensor<9xi32>, i32",
    "  } else {",
    "    %raised = tensor.insert %best into %all[%i] : tensor<9xi32>",
    "    scf.yield %raised, %best : tensor<9xi32>, i32",
    "  }",
    "  scf.yield %next#0, %next#1 : tensor<9xi32>, i32",
    "}",
)
_SCALARS = _function(
    ["f32", "f32", "i8"],
    ["f32", "f32", "i8", "i1"],
    "%y0 = arith.addf %x0, %x1 : f32",
    "%y1 = arith.mulf %x0, %x1 : f32",
    "%y2 = arith.muli %x2, %x2 : i8",
    "%y3 = arith.cmpf olt, %x0, %x1 : f32",
)
_DYNAMIC = _function(["tensor<?x2xf32>"], ["tensor<?x2xf32>"], "%y0 = arith.mulf %x0, %x0 : tensor<?x2xf32>")

PROGRAMS = {
    **{f"arithmetic_{t}": _elementwise(t, "arith", _INTEGER_OPS, 2) for t in ("i8", "i32", "i64")},
    **{f"arithmetic_{t}": _elementwise(t, "arith", _FLOAT_OPS, 2) for t in ("f16", "bf16", "f32", "f64")},
    **{f"functions_{t}": _elementwise(t, "math", _FUNCTIONS, 1) for t in ("f32", "f64")},
    "conversions": _conversions(),
    "select": _SELECT,
    "matmul_f32": _named("matmul", "7x19xf32", "19x21xf32", "7x21xf32"),
    "matmul_i8": _named("matmul", "7x19xi8", "19x21xi8", "7x21xi32"),
    "convolution": _named("conv_2d_nhwc_hwcf", "1x7x6x3xf32", "3x3x3x5xf32", "1x5x4x5xf32"),
    "sum_of_rows": _reduction("addf", "f32", 1),
    "maximum_of_columns": _reduction("maxsi", "i32", 0),
    "movement": _MOVEMENT,
    "gather": _GATHER,
    "loop": _RUNNING_MAXIMUM,
    "scalars": _SCALARS,
    "dynamic_shape": _DYNAMIC,
}
