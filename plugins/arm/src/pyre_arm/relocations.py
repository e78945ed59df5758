"""How addresses go into instructions, by the numbers of "ELF for the Arm 64-bit Architecture".

Code is loaded at a multiple of 4 KiB, whatever the size of the system's pages, so offsets can stand for addresses.
"""

from __future__ import annotations

import struct
from functools import partial

from pyre import Error
from pyre_llvm.host import Relocation

_PAGE_BITS = 12


def _insert(image: bytearray, place: int, value: int, first: int, bits: int) -> None:
    (word,) = struct.unpack_from("<I", image, place)
    struct.pack_into("<I", image, place, word | (value % (1 << bits)) << first)


def _signed(distance: int, bits: int) -> int:
    if not -1 << bits - 1 <= distance < 1 << bits - 1:
        raise Error("this program is too large for the distances that Arm's instructions can span")
    return distance


def _relative(image: bytearray, place: int, target: int) -> None:
    struct.pack_into("<i", image, place, _signed(target - place, 32))


def _page(image: bytearray, place: int, target: int) -> None:
    pages = _signed((target >> _PAGE_BITS) - (place >> _PAGE_BITS), 21)
    _insert(image, place, pages, 29, 2)
    _insert(image, place, pages >> 2, 5, 19)


def _within_page(shift: int, image: bytearray, place: int, target: int) -> None:
    """A load counts in units of its own size."""
    _insert(image, place, target >> shift, 10, _PAGE_BITS - shift)


def _branch(image: bytearray, place: int, target: int) -> None:
    _insert(image, place, _signed(target - place >> 2, 26), 0, 26)


RELOCATIONS: dict[int, Relocation] = {
    261: _relative,  # PREL32
    275: _page,  # ADR_PREL_PG_HI21
    277: partial(_within_page, 0),  # ADD_ABS_LO12_NC
    **{kind: partial(_within_page, shift) for shift, kind in enumerate((278, 284, 285, 286, 299))},  # LDST8 to LDST128
    282: _branch,  # JUMP26
    283: _branch,  # CALL26
}
