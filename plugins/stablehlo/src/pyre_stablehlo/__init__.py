"""The StableHLO and CHLO dialects for Pyre."""

from pyre_stablehlo.from_jax import jit

__all__ = ["jit"]
