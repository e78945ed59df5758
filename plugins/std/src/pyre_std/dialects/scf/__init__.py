"""The scf dialect: structured loops and branches."""

from pyre_std.dialects.scf import canonicalize
from pyre_std.dialects.scf.forall import Forall
from pyre_std.dialects.scf.ops import Condition, ExecuteRegion, For, If, IndexSwitch, While, Yield, scf

__all__ = ["Condition", "For", "If", "While", "Yield"]
