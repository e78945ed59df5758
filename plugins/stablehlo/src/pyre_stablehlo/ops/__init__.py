"""The ops of StableHLO, a module for each family."""

from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops import collectives, custom_call, linear_algebra, quantized, random

__all__ = ["collectives", "custom_call", "linear_algebra", "quantized", "random", "stablehlo"]
