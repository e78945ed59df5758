"""The func, arith, math, tensor, linalg and scf dialects for Pyre."""
