"""Arguments whose memory a function may overwrite and give back as a result: the state, and what a user donates.

A public function offers them with the attribute `pyre.donated`. It lists the positions that the user named, and says
by being there that the state is on offer too. A target takes as many as it likes, and tells in `Program.in_place`.
"""

from __future__ import annotations

from pyre.diagnostics import Error
from pyre.ir import FunctionLike, I64Array, Module
from pyre.runtime.state import Hidden, outer_signature

DONATED = "pyre.donated"
_SMALL_STATE = 64 << 10  # bytes that cost little to copy, which lets the old values outlast any failure


def donated_state(function: FunctionLike) -> range:
    """The positions of its arguments that are state, if it may overwrite them."""
    module = function.parent
    state = Hidden.of(module).state if DONATED in function.attrs and isinstance(module, Module) else ()
    if sum(value.array.nbytes for value in state) <= _SMALL_STATE:
        return range(0)
    first = len(outer_signature(function).inputs)
    return range(first, first + len(state))


def donations(function: FunctionLike) -> dict[int, range]:
    """For each argument on offer, the results that may take its memory. State never turns into what a caller sees."""
    if DONATED not in function.attrs:
        return {}
    try:
        named = I64Array.decode(function.attrs[DONATED])
    except Error:
        raise function.error(f"needs '{DONATED}' to be an array of i64") from None
    outer, state = outer_signature(function), donated_state(function)
    seen = len(outer.results)
    given = {i: range(seen) for i in range(len(outer.inputs)) if i in named}
    return given | dict.fromkeys(state, range(seen, seen + len(state)))
