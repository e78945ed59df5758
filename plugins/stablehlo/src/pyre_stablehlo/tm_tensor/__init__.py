"""The tm_tensor dialect: what torch-mlir writes beside linalg, for the ops that are no loop nest."""
