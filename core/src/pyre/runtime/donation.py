"""Arguments whose memory a function may overwrite and give back as a result: the state, and what a user donates.

A public function offers them with the attribute `pyre.donated`. It lists the positions that the user named, and says
by being there that the state is on offer too. A target takes as many as it likes, and tells in `Program.in_place`.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from pyre.diagnostics import Error, suggest
from pyre.ir import Array, FunctionLike, I64Array, Module
from pyre.runtime.hidden import Hidden, outer_signature
from pyre.target import Target
from pyre.text.names import names_of, spellings

DONATED = "pyre.donated"
_SMALL_STATE = 64 << 10  # bytes that cost little to copy, which lets the old values outlast any failure


def read_donated(given: Any) -> list[str]:
    """The option `donate`, as positions and names in words. A string may have several, with commas between them."""
    if given is None:
        return []
    if isinstance(given, str):
        return [word.strip() for word in given.split(",") if word.strip()]
    try:
        items = list(given) if isinstance(given, Iterable) and not isinstance(given, bytes | dict) else [given]
        if not any(isinstance(item, bool) for item in items):
            return [item if isinstance(item, str) else str(operator.index(item)) for item in items]
    except TypeError:
        pass
    raise Error(f"donate must be a list of positions or names of arguments, not {given!r}")


def donate(module: Module, arguments: Sequence[str], target: Target) -> None:
    """Offer a target the state, and these arguments of each public function that has them."""
    known: list[str] = []
    for function in module.entry_points:
        positions = spellings(names_of(function)["inputs"], len(outer_signature(function).inputs))
        known += positions
        function.attrs.pop(DONATED, None)
        if target.updates_in_place:
            function.attrs[DONATED] = I64Array.encode(
                tuple(sorted({positions[a] for a in arguments if a in positions}))
            )
    for argument in arguments:
        if argument not in known:
            raise Error(f"donate names argument {argument}, which no public function has{suggest(argument, known)}")


def has_donations(module: Module) -> bool:
    """Whether any function is offered an argument of its caller's."""
    return any(I64Array.decode(f.attrs[DONATED]) for f in module.entry_points if DONATED in f.attrs)


def exclusive(inputs: Sequence[Array], donated: Sequence[int]) -> list[Array]:
    """`inputs`, with a copy of each donated one that is read-only or shares memory with another."""
    arrays, shared = list(inputs), set[int]()
    if len({id(array) for array in arrays if array.flags.owndata}) < len(arrays):
        reach, farthest = 0, 0
        for start, i in sorted((array.ctypes.data, i) for i, array in enumerate(arrays) if array.size):
            if start < reach:
                shared |= {i, farthest}
            reach, farthest = max((reach, farthest), (start + arrays[i].nbytes, i))
    for i in donated:
        if i in shared or not arrays[i].flags.writeable:
            arrays[i] = arrays[i].copy()
    return arrays


def donated_state(function: FunctionLike) -> range:
    """The positions of its arguments that are state, if it may overwrite them."""
    state = Hidden.around(function).state if DONATED in function.attrs else ()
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
