"""The families that a small program seldom has. They are loaded when first asked for."""

from pyre_stablehlo.ops import (  # noqa: F401  (importing a module adds its ops to the dialect)
    batch_norm,
    collectives,
    control_flow,
    custom_call,
    data_sizes,
    dynamic,
    fft,
    indexing,
    legacy,
    linear_algebra,
    quantized,
    random,
    sorting,
    transfers,
)
