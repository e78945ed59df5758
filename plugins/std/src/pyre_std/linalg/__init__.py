"""The linalg dialect: loop nests that reach their tensors through affine maps."""

from pyre_std.linalg import contractions as contractions
from pyre_std.linalg import elementwise as elementwise
from pyre_std.linalg import windows as windows
from pyre_std.linalg.base import Index, LoopNest, Yield, linalg
from pyre_std.linalg.composite import Pack, Softmax, Unpack
from pyre_std.linalg.generic import Generic
from pyre_std.linalg.named import Fill

__all__ = ["Fill", "Generic", "Index", "LoopNest", "Pack", "Softmax", "Unpack", "Yield", "linalg"]
