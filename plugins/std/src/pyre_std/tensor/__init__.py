"""The tensor dialect: making, reading, slicing and reshaping tensors."""

from pyre_std.tensor.dialect import tensor
from pyre_std.tensor.elements import (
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
from pyre_std.tensor.reshapes import CollapseShape, ExpandShape, Reshape
from pyre_std.tensor.slices import Concat, ExtractSlice, InsertSlice, Pad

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
    "Generate",
    "Insert",
    "InsertSlice",
    "Pad",
    "Rank",
    "Reshape",
    "Splat",
    "Yield",
    "tensor",
]
