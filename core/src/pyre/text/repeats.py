"""Most lines of a large program repeat an earlier one but for the names of their values.

The parser and the printer work out each such line once, and keep it as the pieces between the names.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

LONGEST_LINE = 400
MOST_LINES = 10_000

# Gives pieces and names in turn.
split_at_values = re.compile(r"(%[\w$.-]++(?:#\d{1,9})?)", re.ASCII).split


def stands_for(named: Sequence[object], operands: Sequence[object]) -> bool:
    """Whether a line shows that it names an op's operands in order. With one of them twice, it cannot."""
    return list(named) == list(operands) and len(set(named)) == len(named)
