"""The most stack that a function needs, from the frames that LLVM laid out and the calls in its IR."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from functools import cache

from pyre_llvm.memory import rounded

ATTRIBUTE = '"warn-stack-size"="0"'  # llvmlite has no other way to ask for the size of a frame
VECTOR_FLAG = "-pass-remarks-analysis=stack-frame-layout"  # that size leaves out the spills of scalable vectors
_LAYOUT = re.compile(r"^Function: (.*)((?:\n(?:Offset|    ).*)*)", re.MULTILINE)
_SCALABLE = re.compile(r"Size: vscale x (\d+)")
_PADDED = 16  # bytes that the scalable part of a frame is rounded up to, before it is scaled
_FRAME = re.compile(r"stack frame size \((\d+)\) exceeds limit \(0\) in function '(.*)'")
_FUNCTION = re.compile(r"^define [^@]*@([\w.]+)\((.*?)^}", re.MULTILINE | re.DOTALL)


def stack_bytes(text: str, log: str, helpers: Collection[str], *, vscale: int, slack: int) -> dict[str, int]:
    """For each function of the module `text`. LLVM may add a call of one of `helpers` to any other. None recurs.

    `vscale` is LLVM's measure of a vector register. A frame may skip `slack` bytes to align itself.
    """
    frames = Counter({name: int(size) + slack for size, name in _FRAME.findall(log)})
    for name, slots in _LAYOUT.findall(log):
        frames[name] += rounded(sum(map(int, _SCALABLE.findall(slots))), _PADDED) * vscale
    callees = {name: set(re.findall(r"@([\w.]+)\(", body)) for name, body in _FUNCTION.findall(text)}

    @cache
    def depth(name: str) -> int:
        return frames[name] + max(map(depth, callees.get(name, ())), default=0)

    return {name: depth(name) + max(map(depth, helpers), default=0) for name in callees}
