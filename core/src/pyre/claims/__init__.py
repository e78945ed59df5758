"""Splits a program between a target that claims some of its ops, and the target that gets the rest."""
