"""The 64-bit Arm target for Pyre, with NEON."""
