"""The target `cortex-m` for Pyre."""
