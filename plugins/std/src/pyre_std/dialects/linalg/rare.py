"""The named ops, which no lowering makes: only programs that are written with them load them."""

from pyre_std.dialects.linalg import contractions, elementwise, windows  # noqa: F401  (each adds its ops)
