"""The x86-64 target for Pyre, with AVX-512 and AVX2."""
