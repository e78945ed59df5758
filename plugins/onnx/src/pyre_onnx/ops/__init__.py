"""The rules for the default domain. An operator that has none here is built from its function body."""

from pyre_onnx.ops import (
    attention,
    casts,
    constants,
    convolutions,
    elementwise,
    gguf,
    indexing,
    matrices,
    normalizations,
    pools,
    quantized,
    random,
    reductions,
    resizing,
    sampling,
    shapes,
    signals,
    slices,
)
