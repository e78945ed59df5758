"""Canonicalizations."""
