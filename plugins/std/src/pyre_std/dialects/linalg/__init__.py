"""The linalg dialect: loop nests that reach their tensors through affine maps."""

from pyre_std.dialects.linalg.base import Index, LoopNest, Yield, linalg
from pyre_std.dialects.linalg.composite import Pack, Softmax, Unpack
from pyre_std.dialects.linalg.generic import Generic
from pyre_std.dialects.linalg.named import Fill

__all__ = ["Fill", "Generic", "Index"]
