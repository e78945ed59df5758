"""MLIR's passes on the spirv dialect."""
