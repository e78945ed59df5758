"""From kernels to shaders, and to the plan of their dispatches."""
