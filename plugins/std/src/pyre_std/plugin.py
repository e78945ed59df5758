"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, Extension, Lowering, Pipeline, hookimpl

_CORE_DIALECTS = {"arith", "scf", "tensor"}


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [
        Entry(name, f"pyre_std.dialects.{name}:{name}", summary)
        for name, summary in {
            "func": "Functions and calls",
            "arith": "Arithmetic on integers and floats",
            "math": "Elementary functions",
            "complex": "Complex numbers",
            "tensor": "Making, slicing and reshaping tensors",
            "linalg": "Loop nests over tensors",
            "scf": "Structured loops and branches",
            "cf": "Assertions, and branches between blocks",
            "affine": "Indices computed by affine maps",
            "index": "Arithmetic on indices, read as arith",
            "shape": "Shapes as values, and constraints on them",
            "size": "Symbolic sizes as values, and conditions on them",
            "ml_program": "Global variables",
            "random": "Keys for random numbers",
            "quant": "Quantized element types",
        }.items()
    ]


def _pass(name: str, reference: str, summary: str) -> Entry:
    return Entry(name, f"pyre_std.passes.{reference}", summary)


@hookimpl
def pyre_passes() -> list[Entry | Pipeline]:
    return [
        _pass("refine-shapes", "refine:refine_shapes", "Carry known shapes through the ops of any dialect"),
        _pass("lift-cf-to-scf", "branches:lift_cf_to_scf", "Turn branches between blocks into scf"),
        _pass("assert-preconditions", "preconditions:assert_preconditions", "Assert what ops need of their data"),
        _pass("lower-assertions", "assertions:lower_assertions", "Turn assertions into a status that is returned"),
        _pass("remove-assertions", "assertions:remove_assertions", "Check constant assertions, and drop all"),
        _pass("lower-random", "random_keys:lower_random", "Count random keys from a seed that is passed"),
        Entry("lower-affine", "pyre_std.dialects.affine:lower_affine", "Turn affine ops into arith"),
        _pass("convert-shape-to-std", "shapes:convert_shape_to_std", "Remove what is left of refined shape ops"),
        _pass("lower-sizes", "size_values:lower_sizes", "Turn symbolic sizes into dynamic types and values"),
        _pass("lower-ml-program", "globals:lower_globals", "Turn globals into constants, or into the program's state"),
        _pass("linalg-generalize-named-ops", "generalize:generalize_named_ops", "Turn named ops into linalg.generic"),
        _pass(
            "convert-elementwise-to-linalg",
            "generalize:convert_elementwise_to_linalg",
            "Turn arith, math and complex ops on tensors into linalg.generic",
        ),
        _pass("linalg-to-core", "core_form:to_core", "Rewrite tensor, linalg and scf ops of static shape in core form"),
        Pipeline(
            "linalg-core",
            "lift-cf-to-scf,inline,refine-shapes,assert-preconditions,lower-assertions,linalg-to-core",
            "Reduce a program to the core form that back ends compile",
        ),
    ]


@hookimpl
def pyre_extensions() -> list[Extension]:
    return [Extension("specialize", "inline,refine-shapes")]


@hookimpl
def pyre_lowerings() -> list[Lowering]:
    return [
        Lowering("cf", _CORE_DIALECTS, "inline,refine-shapes,lift-cf-to-scf,lower-assertions"),
        Lowering("random", {"arith"}, "inline,refine-shapes,lower-random"),
        Lowering("affine", {"arith"}, "lower-affine"),
        Lowering("shape", {"cf", *_CORE_DIALECTS}, "@specialize,convert-shape-to-std"),
        Lowering("size", {"cf", *_CORE_DIALECTS}, "lower-sizes"),
        Lowering("ml_program", {"arith"}, "inline,lower-ml-program"),
    ]


@hookimpl
def pyre_test_programs() -> list[Entry]:
    return [Entry("std", "pyre_std.samples:PROGRAMS")]
