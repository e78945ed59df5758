"""Exports a workload, and times each engine on it in a process of its own."""
