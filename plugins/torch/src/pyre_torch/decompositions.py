"""PyTorch's own decompositions, for the operators that have no rule."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table

from pyre_torch.rules import find_rule


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """The table to trace with. Do not change it."""
    table = {**decomposition_table, **torch.export.default_decompositions().materialize()}
    return {operator: function for operator, function in table.items() if not find_rule(operator)}
