"""The tensor dialect: making, reading, slicing and reshaping tensors."""

from pyre_std.dialects.syntax import respell
from pyre_std.dialects.tensor import canonicalize
from pyre_std.dialects.tensor.dialect import tensor
from pyre_std.dialects.tensor.elements import (
    Bitcast,
    Cast,
    Dim,
    Empty,
    Extract,
    FromElements,
    Generate,
    Insert,
    Rank,
    Splat,
    Yield,
)
from pyre_std.dialects.tensor.indexed import Gather, Scatter
from pyre_std.dialects.tensor.reshapes import CollapseShape, ExpandShape, Reshape
from pyre_std.dialects.tensor.slices import (
    Concat,
    ExtractSlice,
    InsertSlice,
    Pad,
    ParallelInsertSlice,
    Slicing,
    offset_range,
)

__all__ = [
    "Bitcast",
    "Cast",
    "CollapseShape",
    "Concat",
    "Dim",
    "Empty",
    "ExpandShape",
    "Extract",
    "ExtractSlice",
    "FromElements",
    "Insert",
    "InsertSlice",
    "Pad",
    "Reshape",
    "Slicing",
    "offset_range",
]

for _name in ("pack", "unpack"):  # before MLIR 21
    respell(tensor, _name, f"linalg.{_name}")
