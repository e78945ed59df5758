"""Passes that expand scalar ops into the few that a back end has. docs/numerics.md gives their accuracy."""
