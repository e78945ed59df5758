"""The rules. Importing a module registers its own."""

from pyre_torch.ops import (
    attention,
    bags,
    control,
    convolutions,
    creation,
    elementwise,
    indexing,
    linear_algebra,
    normalizations,
    ordering,
    pools,
    products,
    random,
    reductions,
    resizing,
    sampling,
    scalars,
    shapes,
    signals,
)
