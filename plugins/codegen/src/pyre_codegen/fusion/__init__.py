"""`kernel-fuse`: from linalg and tensor ops to kernels."""

from pyre_codegen.fusion.fuser import fuse
