"""The steps on a whole module that a dialect's lowering takes around its rewrites."""

from pyre_std.passes.refine import refine
from pyre_std.passes.retype import retype
from pyre_std.passes.size_values import named_sizes

__all__ = ["named_sizes", "refine", "retype"]
