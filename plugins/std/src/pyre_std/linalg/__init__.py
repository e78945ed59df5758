"""The linalg dialect: loop nests that reach their tensors through affine maps."""

from pyre_std.linalg.base import Index, LoopNest, Yield, linalg
from pyre_std.linalg.generic import Generic
from pyre_std.linalg.named import Fill

__all__ = ["Fill", "Generic", "Index", "LoopNest", "Yield", "linalg"]
