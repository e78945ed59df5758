"""The rules for the default domain. An operator that has none here is built from its function body."""

from pyre_onnx.ops import (
    casts,
    constants,
    convolutions,
    elementwise,
    indexing,
    matrices,
    normalizations,
    pools,
    random,
    reductions,
    resizing,
    sampling,
    shapes,
    signals,
    slices,
)
