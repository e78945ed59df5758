"""Passes on kernels for microcontrollers, which have 32-bit words, little memory and no vectors."""
