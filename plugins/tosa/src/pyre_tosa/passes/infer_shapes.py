"""`tosa-infer-shapes`: the standard refinement, with the limits that MLIR's pass has."""

from __future__ import annotations

from pyre.ir import Module
from pyre_std.lowering import refine


def infer_shapes(module: Module, convert_function_boundaries: bool = False) -> None:
    """Only types change. A user that needs an old type, as a return does unless the option is set, gets a cast."""
    refine(module, keep_signatures=not convert_function_boundaries, simplify=False)
