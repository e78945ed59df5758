"""From kernels to shaders, and to the manifest of their dispatches."""
