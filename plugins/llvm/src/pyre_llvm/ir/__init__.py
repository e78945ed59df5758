"""Writes a planned module as the text of LLVM IR."""

from pyre_llvm.ir.function import Function, Rule
from pyre_llvm.ir.instructions import RULES, in_registers

__all__ = ["RULES", "Function", "Rule", "in_registers"]
