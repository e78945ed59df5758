"""Passes that rewrite or check TOSA."""
