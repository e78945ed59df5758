"""Arithmetic in software, for cores without a floating-point unit, a divider or a multiplier."""

from pyre_codegen.soft.integers import divide, multiply
from pyre_codegen.soft.routines import define

__all__ = ["define", "divide", "multiply"]
