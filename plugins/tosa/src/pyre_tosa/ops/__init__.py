"""The ops of TOSA 1.0, by the chapters of its specification, with their older spellings and canonicalizations."""

from pyre_tosa.ops import (  # importing a module adds to the dialect
    canonicalize,
    control_flow,
    conversion,
    data,
    elementwise,
    image,
    layout,
    linear,
    reduction,
    shape,
    upgrade,
    variables,
    windows,
)
from pyre_tosa.ops.base import tosa

tosa.ops.update({old: tosa.ops[new] for old, new in upgrade.RENAMED.items()})
