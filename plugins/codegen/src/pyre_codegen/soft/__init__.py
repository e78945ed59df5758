"""Arithmetic in software, for cores without a floating-point unit, a divider or a multiplier."""
