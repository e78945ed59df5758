"""Weights that are stored in fewer bits than they are computed with."""

from typing import Literal

WeightFormat = Literal["exact", "bf16", "int8", "int4"]  # what large weights are rounded to
