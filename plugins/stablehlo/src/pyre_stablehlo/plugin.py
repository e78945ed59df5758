"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, Extension, Lowering, hookimpl

_STD = {"arith", "builtin", "cf", "complex", "func", "linalg", "math", "random", "scf", "tensor"}
_TO_STD = (
    "inline",
    "stablehlo-flatten-tuples",
    "refine-shapes",
    "canonicalize{fold-broadcasts}",
    "@stablehlo-custom-calls",
    "stablehlo-decompose",
    "stablehlo-to-linalg",
)


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [
        Entry("stablehlo", "pyre_stablehlo.ops:stablehlo", "The portable ops that JAX and PyTorch export"),
        Entry("mhlo", "pyre_stablehlo.ops:stablehlo", "An older spelling of stablehlo"),
        Entry("chlo", "pyre_stablehlo.chlo:chlo", "Client ops that decompose into stablehlo"),
        Entry("sdy", "pyre_stablehlo.sharding:sdy", "Annotations of how tensors are spread over devices"),
        Entry("tm_tensor", "pyre_stablehlo.tm_tensor.ops:tm_tensor", "What torch-mlir writes beside linalg"),
    ]


@hookimpl
def pyre_passes() -> list[Entry]:
    return [
        Entry("chlo-legalize-to-stablehlo", "pyre_stablehlo.chlo.legalize:legalize", "Rewrite chlo as stablehlo"),
        Entry("sdy-remove-sharding", "pyre_stablehlo.sharding:remove_sharding", "Drop the ops of sdy"),
        Entry("stablehlo-decompose", "pyre_stablehlo.decompose:decompose", "Rewrite compound ops as simpler ones"),
        Entry(
            "stablehlo-flatten-tuples",
            "pyre_stablehlo.decompose.tuples:flatten_tuples",
            "Replace tuples by their members",
        ),
        Entry("stablehlo-to-linalg", "pyre_stablehlo.lower:to_linalg", "Lower to linalg on tensors"),
        Entry("tm_tensor-to-stablehlo", "pyre_stablehlo.tm_tensor.legalize:to_stablehlo", "Rewrite tm_tensor"),
    ]


@hookimpl
def pyre_importers() -> list[Entry]:
    return [
        Entry("jax.export.Exported", "pyre_stablehlo.importers:from_exported", "What jax.export gives"),
        Entry("jax.stages.Lowered", "pyre_stablehlo.importers:from_lowered", "What jax.jit(f).lower gives"),
        Entry(".jaxexport", "pyre_stablehlo.bytecode:from_serialized", "A serialized export, through JAX"),
        Entry(".mlirbc", "pyre_stablehlo.bytecode:from_portable", "StableHLO's portable bytecode, through JAX"),
    ]


@hookimpl
def pyre_extensions() -> list[Extension]:
    return [
        Extension("specialize", "stablehlo-flatten-tuples", order=-1),  # shapes are not refined inside tuples
        Extension("specialize", "@stablehlo-custom-calls,refine-shapes", order=1),  # a call's shapes may need its body
    ]


@hookimpl
def pyre_lowerings() -> list[Lowering]:
    return [
        Lowering("chlo", into={"stablehlo", *_STD}, pipeline="chlo-legalize-to-stablehlo"),
        Lowering("sdy", into={"stablehlo"}, pipeline="sdy-remove-sharding"),
        Lowering("stablehlo", into=_STD, pipeline=",".join(_TO_STD)),
        Lowering("tm_tensor", into={"stablehlo", *_STD}, pipeline="inline,refine-shapes,tm_tensor-to-stablehlo"),
    ]
