"""Compiled programs: calling them, storing them and caching them."""
