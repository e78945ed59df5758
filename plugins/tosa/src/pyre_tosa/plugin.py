"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, Lowering, Pipeline, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [Entry("tosa", "pyre_tosa.ops:tosa", "The Tensor Operator Set Architecture, version 1.0")]


@hookimpl
def pyre_passes() -> list[Entry | Pipeline]:
    part_of_lowering = "In MLIR a part of tosa-to-linalg, and here all of it"
    passes = [
        ("attach-target", "passes.validate:attach_target", "Record a level, profiles and extensions for tosa-validate"),
        ("infer-shapes", "passes.infer_shapes:infer_shapes", "Refine result types from operand types"),
        ("layerwise-constant-fold", "passes.constant_fold:layerwise_constant_fold", "Compute ops on constants"),
        ("make-broadcastable", "passes.broadcast:make_broadcastable", "Give elementwise operands one rank"),
        ("optional-decompositions", "passes.decompose:optional_decompositions", "Rewrite convolutions as simpler ops"),
        ("reduce-transposes", "passes.transposes:reduce_transposes", "Cancel transposes across elementwise ops"),
        ("to-arith", "lower:to_arith", part_of_lowering),
        ("to-linalg", "lower:to_linalg", "Lower TOSA to linalg on tensors"),
        ("to-linalg-named", "lower:to_linalg_named", part_of_lowering),
        ("validate", "passes.validate:validate", "Check a program against a level, profiles and extensions"),
    ]
    return [
        *(Entry(f"tosa-{name}", f"pyre_tosa.{reference}", summary) for name, reference, summary in passes),
        Pipeline(
            "tosa-to-linalg-pipeline",
            "@tosa-custom,inline,refine-shapes,tosa-to-linalg",
            "Simplify TOSA, then lower it",
        ),
        *(Pipeline(f"tosa-to-{part}", "tosa-to-linalg", part_of_lowering) for part in ("mlprogram", "scf", "tensor")),
    ]


@hookimpl
def pyre_lowerings() -> list[Lowering]:
    into = {"arith", "builtin", "linalg", "math", "ml_program", "scf", "tensor"}
    return [Lowering("tosa", into, "tosa-to-linalg-pipeline")]


@hookimpl
def pyre_importers() -> list[Entry]:
    return [Entry(".tosa", "pyre_tosa.importers:from_flatbuffer", "TOSA flatbuffers, through tosa-tools")]
