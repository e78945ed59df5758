"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, Lowering, hookimpl

_STD = {"arith", "builtin", "complex", "func", "linalg", "math", "scf", "tensor"}


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [
        Entry("stablehlo", "pyre_stablehlo.ops:stablehlo", "The portable ops that JAX and PyTorch export"),
        Entry("mhlo", "pyre_stablehlo.ops:stablehlo", "An older spelling of stablehlo"),
        Entry("chlo", "pyre_stablehlo.chlo:chlo", "Client ops that decompose into stablehlo"),
        Entry("quant", "pyre_stablehlo.ops.quantized:quant", "Quantized element types"),
    ]


@hookimpl
def pyre_passes() -> list[Entry]:
    return [
        Entry("chlo-legalize-to-stablehlo", "pyre_stablehlo.chlo.legalize:legalize", "Rewrite chlo as stablehlo"),
        Entry("stablehlo-decompose", "pyre_stablehlo.decompose:decompose", "Rewrite compound ops as simpler ones"),
        Entry("stablehlo-flatten-tuples", "pyre_stablehlo.tuples:flatten_tuples", "Replace tuples by their members"),
        Entry("stablehlo-to-linalg", "pyre_stablehlo.lower:to_linalg", "Lower to linalg on tensors"),
    ]


@hookimpl
def pyre_lowerings() -> list[Lowering]:
    return [
        Lowering("chlo", into={"stablehlo", *_STD}, pipeline="chlo-legalize-to-stablehlo"),
        Lowering("stablehlo", into=_STD, pipeline="inline,canonicalize,stablehlo-decompose,stablehlo-to-linalg"),
    ]
