"""The random dialect, which is Pyre's own: where every front end's random ops get their entropy."""

from __future__ import annotations

import numpy as np

from pyre.interpreter import Frame
from pyre.ir import Array, Dialect, Op, Type, i64

__all__ = ["next_key"]

random = Dialect("random")

# From one key to the next: 2^64 over the golden ratio, so that calls with nearby seeds share no key.
STEP = 0x9E3779B97F4A7C15 - (1 << 64)


def next_key(frame: Frame) -> Array:
    key = frame.seed
    frame.seed = np.asarray(np.add(key, STEP))
    return key


@random.op("key")
class Key(Op):
    """A key for a counter-based generator. It is another each time that the op runs, and in each call."""

    syntax = "attr-dict : type($result)"

    def infer(self) -> Type:
        return i64

    def execute(self, frame: Frame) -> Array:
        return next_key(frame)
