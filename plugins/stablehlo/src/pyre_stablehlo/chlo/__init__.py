"""The chlo dialect: ops that front ends use, and that decompose into StableHLO."""

from pyre_stablehlo.chlo import ragged_dot, scan
from pyre_stablehlo.chlo.ops import chlo
