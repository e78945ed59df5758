"""Pyre timed beside its peers: `python -m benchmarks --help`. docs/performance.md has the method and the figures."""
