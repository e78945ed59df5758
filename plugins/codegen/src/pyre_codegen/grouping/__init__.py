"""Runs chains of kernels a few rows at a time."""
