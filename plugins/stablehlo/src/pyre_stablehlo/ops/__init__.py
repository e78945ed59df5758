"""The ops of StableHLO, a module for each family."""

from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops import (  # importing a module adds its ops to the dialect
    canonicalize,
    collectives,
    control_flow,
    conversions,
    convolution,
    custom_call,
    dot,
    dynamic,
    elementwise,
    indexing,
    legacy,
    linear_algebra,
    quantized,
    random,
    reductions,
    shapes,
    slicing,
    sorting,
    transfers,
)
from pyre_stablehlo.ops.derived import Derived, expand_derived

DERIVED = [kind for kind in stablehlo.ops.values() if issubclass(kind, Derived)]
stablehlo.canonicalization(*DERIVED)(expand_derived)
