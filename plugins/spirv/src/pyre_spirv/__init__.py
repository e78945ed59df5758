"""The SPIR-V dialect, its binary form, and the target `spirv`."""
