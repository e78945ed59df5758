"""Counter-based random numbers, bit for bit as XLA makes them.

The interpreter and the decomposition must agree exactly, so there is one definition: `xp` is numpy, or the
module `tensors`, whose functions emit StableHLO.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyre.ir import finfo
from pyre.ir.sizes import ceiling, is_symbolic

Words = Any  # a numpy array or a `tensors.Tensor`

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _halves(word: Words) -> tuple[Words, Words]:
    return word.astype(np.uint32), (word >> 32).astype(np.uint32)


def _joined(low: Words, high: Words) -> Words:
    return low.astype(np.uint64) | high.astype(np.uint64) << 32


def threefry(key: tuple[Words, Words], counter: tuple[Words, Words]) -> tuple[Words, Words]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011)."""
    keys = (*key, key[0] ^ key[1] ^ _PARITY)
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << distance | y >> (32 - distance)) ^ x
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    return x, y


def philox(key: tuple[Words, Words], counter: tuple[Words, ...]) -> tuple[Words, ...]:
    """Philox-4x32 with 10 rounds (Salmon et al., 2011)."""
    a, b, c, d = counter
    for _ in range(10):
        a_low, a_high = _halves(a.astype(np.uint64) * _MULTIPLIERS[0])
        c_low, c_high = _halves(c.astype(np.uint64) * _MULTIPLIERS[1])
        a, b, c, d = c_high ^ b ^ key[0], c_low, a_high ^ d ^ key[1], a_low
        key = key[0] + _KEY_STEPS[0], key[1] + _KEY_STEPS[1]
    return a, b, c, d


def random_bits(xp: Any, algorithm: str, state: Words, shape: tuple[int, ...], width: int) -> tuple[Words, Words]:
    """The next state, and unsigned words of 64 bits if `width` is that, or else of 32."""
    generate = _threefry_bits if algorithm == "THREE_FRY" else _philox_bits
    counter, bits = generate(xp, state, shape, width == 64)
    return xp.concatenate([state[:1], *counter])[: state.shape[0]], bits


def _threefry_bits(xp: Any, state: Words, shape: tuple[int, ...], wide: bool) -> tuple[list[Words], Words]:
    # Two 32-bit words are neighbours along the first even dimension, or else along the longest.
    sizes = (math.prod(shape),) if wide or not shape else shape
    if len(sizes) > 1 and is_symbolic(*sizes):
        return _threefry_one_by_one(xp, state, shape)
    axis = next((i for i, n in enumerate(sizes) if n % 2 == 0), sizes.index(max(sizes)))
    outer, pairs, inner = math.prod(sizes[:axis]), (sizes[axis] + 1) // 2, math.prod(sizes[axis + 1 :])
    count = math.prod(shape) if wide else outer * pairs * inner
    words = threefry(_halves(state[:1]), _halves(state[1:2] + xp.arange(count, dtype=np.uint64, like=state)))
    if wide:
        bits = _joined(*words)
    else:
        bits = xp.stack([word.reshape((outer, pairs, inner)) for word in words], 2)
        bits = bits.reshape((outer, 2 * pairs, inner))[:, : sizes[axis]]
    return [state[1:2] + count, state[2:]], bits.reshape(shape)


def _threefry_one_by_one(xp: Any, state: Words, shape: tuple[int, ...]) -> tuple[list[Words], Words]:
    """The same words of 32 bits, where only the run tells along which dimension they pair up."""
    none = state[:1] * 0
    size, inner = none, none + 1
    for axis in reversed(range(len(shape))):
        own = none + shape[axis]
        chosen = (own % 2 == 0) | ((own >= size) & ((size % 2 == 1) | (axis == len(shape) - 1)))
        size, inner = xp.where(chosen, own, size), xp.where(chosen, none + math.prod(shape[axis + 1 :]), inner)
    at, pairs = xp.arange(math.prod(shape), dtype=np.uint64, like=state), (size + 1) // 2
    outer, along = at // (size * inner), at // inner % size
    words = threefry(_halves(state[:1]), _halves(state[1:2] + (outer * pairs + along // 2) * inner + at % inner))
    count = (none + math.prod(shape)) // size * pairs
    return [state[1:2] + count, state[2:]], xp.where(along % 2 == 0, *words).reshape(shape)


def _philox_bits(xp: Any, state: Words, shape: tuple[int, ...], wide: bool) -> tuple[list[Words], Words]:
    low, high = state[1:2], state[2:3] if state.shape[0] > 2 else state[:1]

    def advanced(steps: Words) -> list[Words]:
        return [low + steps, high + (low + steps < low).astype(np.uint64)]

    size, per_block = math.prod(shape), 2 if wide else 4
    count = ceiling(size, per_block)
    counter = advanced(xp.arange(count, dtype=np.uint64, like=state))
    words = philox(_halves(state[:1]), (*_halves(counter[0]), *_halves(counter[1])))
    blocks = xp.stack([_joined(*words[:2]), _joined(*words[2:])] if wide else words, 1)
    return advanced(count), blocks.reshape((count * per_block,))[:size].reshape(shape)


def draw(xp: Any, distribution: str, seed: Words, a: Words, b: Words, shape: tuple[int, ...]) -> Words:
    """Numbers of `a`'s type: uniform in [a, b), or normal with mean `a` and deviation `b`. `seed` is one ui64."""
    counter = xp.arange(math.prod(shape), dtype=np.uint64, like=seed).reshape(shape)
    words, dtype = threefry(_halves(seed), _halves(counter)), a.dtype
    if "float" not in dtype.name:
        low, high = (bound.astype(np.int64).astype(np.uint64) for bound in (a, b))
        return (low + _joined(*words) % xp.maximum(high - low, 1)).astype(np.int64).astype(dtype)
    work = np.float64 if dtype == np.float64 else np.float32
    start, end = a.astype(work), b.astype(work)
    if distribution == "NORMAL":  # Box and Muller
        u, v = ((word.astype(work) + 0.5) * 2.0**-32 for word in words)
        return (start + end * xp.sqrt(xp.log(u) * -2.0) * xp.cos(v * (2 * math.pi))).astype(dtype)
    digits = finfo(dtype).nmant + 1
    bits = _joined(*words) >> (64 - digits) if digits > 32 else words[0] >> (32 - digits)
    numbers = (start + (end - start) * (bits.astype(work) * 2.0**-digits)).astype(dtype)
    return xp.where(numbers < b, numbers, a)  # rounding may reach the end, which is excluded
