"""The rules. Importing a module registers its own."""

from pyre_torch.ops import (
    attention,
    convolutions,
    creation,
    elementwise,
    indexing,
    normalizations,
    pools,
    products,
    reductions,
    scalars,
    shapes,
)
