"""The ops of StableHLO, a module for each family. Those that most programs consist of are here, the rest in `rare`."""

from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops import (  # importing a module adds its ops to the dialect
    canonicalize,
    conversions,
    convolution,
    dot,
    elementwise,
    reductions,
    shapes,
    size_rules,
    slicing,
)
