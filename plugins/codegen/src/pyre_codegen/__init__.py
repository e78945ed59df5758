"""Fusion, layouts, memory plans and loop schedules for Pyre's targets."""
