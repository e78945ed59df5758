"""How the ops of other dialects compute on symbolic sizes, and get symbols for the sizes that come from data."""

from collections.abc import Callable, Mapping
from typing import Any

from pyre_std.passes import data_sizes, size_rules
from pyre_std.passes.data_sizes import Binder, Unknown, scalar, set_operand
from pyre_std.passes.size_rules import COMPARISONS, SMALL, Rule, divide, each, fold_sizes, holds_sizes, moving, negation

__all__ = [
    "COMPARISONS",
    "SMALL",
    "Binder",
    "Unknown",
    "add_data_rules",
    "add_size_rules",
    "divide",
    "each",
    "fold_sizes",
    "holds_sizes",
    "moving",
    "negation",
    "scalar",
    "set_operand",
]


def add_size_rules(rules: Mapping[str, Rule | str], queries: Mapping[str, Callable[[Any], Any]]) -> None:
    """By the ops' names. A string names the op whose rule is shared."""
    size_rules.RULES |= {name: size_rules.RULES[r] if isinstance(r, str) else r for name, r in rules.items()}
    size_rules.QUERIES |= queries


def add_data_rules(rules: Mapping[str, Callable[[Any, Binder], None]], conversions: set[str]) -> None:
    data_sizes.RULES |= rules
    data_sizes.CONVERSIONS |= conversions
