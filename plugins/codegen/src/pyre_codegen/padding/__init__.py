"""Passes that spare a window the padded copy of its image."""
