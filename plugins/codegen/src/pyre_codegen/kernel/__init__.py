"""The kernel dialect: loops over flat, row-major memory.

An index expression may use the dimensions of the `kernel.map` around it, then those of the `kernel.reduce`
around it, and the op's `symbols`, which are never negative. Offsets always stay inside their memory.
"""

from pyre_codegen.kernel.buffers import Alloc, Call, Cell, CellType, Leave, Output, Put, Reuse, Take
from pyre_codegen.kernel.indexing import bounds, delinearize, stride, substitute
from pyre_codegen.kernel.instructions import Dot, DotPairs, Lookup, Scale
from pyre_codegen.kernel.loops import (
    COMBINERS,
    Access,
    Group,
    Index,
    Load,
    Loops,
    Map,
    Reduce,
    Store,
    Tiling,
    Yield,
    build_access,
    domain,
    needed,
    neutral,
)
from pyre_codegen.kernel.memory import BufferType, contents, kernel, size_in_bytes

__all__ = [
    "Access",
    "Alloc",
    "BufferType",
    "Call",
    "Group",
    "Index",
    "Load",
    "Loops",
    "Map",
    "Output",
    "Reduce",
    "Store",
    "Yield",
    "bounds",
    "contents",
    "delinearize",
    "needed",
    "neutral",
    "size_in_bytes",
    "stride",
    "substitute",
]
