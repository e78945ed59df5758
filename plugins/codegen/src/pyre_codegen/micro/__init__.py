"""Passes on kernels for microcontrollers, which have 32-bit words and little memory."""
