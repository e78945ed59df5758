"""The target `riscv32`."""
