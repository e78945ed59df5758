"""Sizes that are known only at run time: polynomials in named symbols, which mix freely with Python's integers.

`==` compares how two sizes are written. An ordering gives an answer that holds for all values of the symbols, or
raises `Undecided`, and so does anything that needs a plain number. Cost models ask for the `typical` value instead.
"""

from pyre.diagnostics import Undecided
from pyre.ir.sizes.conditions import agree, assume, assumptions, better_known, describe, fits, stretches
from pyre.ir.sizes.operations import (
    FUNCTIONS,
    as_atom,
    broadcast,
    ceiling,
    common_factor,
    evaluate,
    quotient,
    smallest,
    substitute,
    term_count,
    zero,
)
from pyre.ir.sizes.polynomials import (
    Atom,
    Function,
    Monomial,
    Size,
    Symbol,
    Symbolic,
    at_most,
    content,
    floor,
    is_symbolic,
    largest,
    limits,
    linear_in,
    long_division,
    natural,
    symbols,
    text,
    typical,
)

__all__ = [
    "Atom",
    "Function",
    "Size",
    "Symbol",
    "Symbolic",
    "Undecided",
    "agree",
    "as_atom",
    "assume",
    "assumptions",
    "at_most",
    "better_known",
    "broadcast",
    "ceiling",
    "common_factor",
    "content",
    "describe",
    "evaluate",
    "fits",
    "floor",
    "is_symbolic",
    "largest",
    "limits",
    "linear_in",
    "long_division",
    "natural",
    "quotient",
    "smallest",
    "stretches",
    "substitute",
    "symbols",
    "text",
    "typical",
    "zero",
]
