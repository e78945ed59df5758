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
_batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional _native_batch_norm_legit
batch_norm_backward native_batch_norm
"""


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """The table to trace with. Do not change it."""
    more = get_decompositions([getattr(torch.ops.aten, name) for name in _MORE.split()])
    table = {**more, **torch.export.default_decompositions().materialize()}
    return {operator: function for operator, function in table.items() if not find_rule(operator)}
