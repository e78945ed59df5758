"""The relocations in Thumb-2 objects, for an image at address 0. Each place holds its own addend."""

from __future__ import annotations

import struct
from functools import partial

from pyre_llvm.bare import Relocation


def _word(image: bytearray, place: int, target: int) -> None:
    (addend,) = struct.unpack_from("<i", image, place)
    struct.pack_into("<I", image, place, target + addend)


def _move(image: bytearray, place: int, target: int, shift: int) -> None:
    """`movw` and `movt` spread 16 bits over four fields."""
    first, second = struct.unpack_from("<HH", image, place)
    addend = (first & 15) << 12 | (first >> 10 & 1) << 11 | (second >> 12 & 7) << 8 | second & 255
    half = target + (addend ^ 0x8000) - 0x8000 >> shift & 0xFFFF
    first = first & 0xFBF0 | half >> 12 | (half >> 11 & 1) << 10
    struct.pack_into("<HH", image, place, first, second & 0x8F00 | (half >> 8 & 7) << 12 | half & 255)


def _branch(image: bytearray, place: int, target: int) -> None:
    """`bl` and `b.w` count halfwords from the next instruction. Two high bits are stored relative to the sign."""
    (second,) = struct.unpack_from("<H", image, place + 2)
    offset = target - place - 4 >> 1
    sign = offset >> 23 & 1
    j1, j2 = ((offset >> bit & 1) ^ sign ^ 1 for bit in (22, 21))
    first = 0xF000 | sign << 10 | offset >> 11 & 0x3FF
    struct.pack_into("<HH", image, place, first, second & 0xD000 | j1 << 13 | j2 << 11 | offset & 0x7FF)


RELOCATIONS: dict[int, Relocation] = {
    2: _word,  # R_ARM_ABS32
    10: _branch,  # R_ARM_THM_CALL
    30: _branch,  # R_ARM_THM_JUMP24
    42: lambda image, place, target: None,  # R_ARM_PREL31, in tables for unwinding that nothing here reads
    47: partial(_move, shift=0),  # R_ARM_THM_MOVW_ABS_NC
    48: partial(_move, shift=16),  # R_ARM_THM_MOVT_ABS
}
