"""The most stack that a function needs, from the frames that LLVM laid out and the calls in its IR."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache

ATTRIBUTE = '"warn-stack-size"="0"'  # llvmlite has no other way to ask for the size of a frame
_FRAME = re.compile(r"stack frame size \((\d+)\) exceeds limit \(0\) in function '(.*)'")
_FUNCTION = re.compile(r"^define [^@]*@([\w.]+)\((.*?)^}", re.MULTILINE | re.DOTALL)


def stack_bytes(text: str, log: str, helpers: Collection[str]) -> dict[str, int]:
    """For each function of the module `text`. LLVM may add a call of one of `helpers` to any other. None recurs."""
    frames = {name: int(size) for size, name in _FRAME.findall(log)}
    callees = {name: set(re.findall(r"@([\w.]+)\(", body)) for name, body in _FUNCTION.findall(text)}

    @cache
    def depth(name: str) -> int:
        return frames.get(name, 0) + max(map(depth, callees.get(name, ())), default=0)

    return {name: depth(name) + max(map(depth, helpers), default=0) for name in callees}
