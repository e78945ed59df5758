"""PyTorch's own decompositions, for the operators that have no rule."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import get_decompositions

from pyre_torch.rules import find_rule

# PyTorch has these too, beyond those that lead to its core operators.
_MORE = """
_adaptive_avg_pool2d _native_batch_norm_legit _upsample_bicubic2d_aa _upsample_bilinear2d_aa
_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
upsample_trilinear3d grid_sampler_2d native_dropout
"""


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """The table to trace with. Do not change it."""
    more = get_decompositions([getattr(torch.ops.aten, name) for name in _MORE.split()])
    table = {**more, **torch.export.default_decompositions().materialize()}
    return {operator: function for operator, function in table.items() if not find_rule(operator)}
