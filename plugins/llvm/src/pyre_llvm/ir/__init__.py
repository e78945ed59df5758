"""Writes a planned module as the text of LLVM IR."""
