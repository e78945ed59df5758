"""The relocations in the target's objects, for an image at address 0. The psABI of RISC-V numbers them."""

from __future__ import annotations

import struct

from pyre_llvm.bare import Relocation


def _set_bits(image: bytearray, place: int, bits: int) -> None:
    """The assembler leaves the fields for an address at 0."""
    (instruction,) = struct.unpack_from("<I", image, place)
    struct.pack_into("<I", image, place, (instruction | bits) & 0xFFFFFFFF)


def _high(image: bytearray, place: int, target: int) -> None:
    _set_bits(image, place, target + 0x800 & ~0xFFF)  # the low part is signed


def _low(image: bytearray, place: int, target: int) -> None:
    _set_bits(image, place, target << 20)


def _low_of_store(image: bytearray, place: int, target: int) -> None:
    _set_bits(image, place, target >> 5 << 25 | (target & 31) << 7)


def _call(image: bytearray, place: int, target: int) -> None:
    _high(image, place, target - place)
    _low(image, place + 4, target - place)


RELOCATIONS: dict[int, Relocation] = {1: _set_bits, 19: _call, 26: _high, 27: _low, 28: _low_of_store}
