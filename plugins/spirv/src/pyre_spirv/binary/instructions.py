"""A binary as instructions, and the words that they are made of."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

from pyre import Error
from pyre_spirv.grammar import OPCODES

MAGIC = 0x07230203
_HEADER = 5  # words
_LONGEST = 0xFFFF  # words in an instruction


def instruction(name: str, *operands: int) -> list[int]:
    if len(operands) >= _LONGEST:
        raise Error(f"needs an Op{name} of {len(operands) + 1} words, and SPIR-V allows {_LONGEST}")
    return [len(operands) + 1 << 16 | OPCODES[name].number, *(word & 0xFFFFFFFF for word in operands)]


def string_words(text: str) -> Sequence[int]:
    data = text.encode(errors="surrogateescape").partition(b"\0")[0]
    return struct.unpack(f"<{len(data) // 4 + 1}I", data + bytes(4 - len(data) % 4))


def signed(word: int) -> int:
    return (word ^ 1 << 31) - (1 << 31)


def join(version: int, bound: int, words: Sequence[int]) -> bytes:
    return struct.pack(f"<{_HEADER + len(words)}I", MAGIC, 1 << 16 | version << 8, 0, bound, 0, *words)


class Words:
    """One instruction, whose operands are taken from the front. `place` counts the words before it."""

    def __init__(self, place: int, opcode: int, operands: Sequence[int]) -> None:
        self.place, self._operands, self._taken = place, operands, 0
        self.name = OPCODES.by_number[opcode].name if opcode in OPCODES.by_number else f"code {opcode}"

    def __bool__(self) -> bool:
        return self._taken < len(self._operands)

    def take(self) -> int:
        if not self:
            raise Error("has too few operands")
        self._taken += 1
        return self._operands[self._taken - 1]

    def rest(self) -> list[int]:
        return [self.take() for _ in range(len(self._operands) - self._taken)]

    def number(self, bits: int) -> int:
        return (self.take() | (self.take() << 32 if bits > 32 else 0)) & (1 << bits) - 1

    def string(self) -> str:
        data = b""
        while b"\0" not in data[-4:]:
            data += self.take().to_bytes(4, "little")
        return data.partition(b"\0")[0].decode(errors="surrogateescape")


def split(data: bytes) -> tuple[int, list[Words]]:
    """The minor version and the instructions of a binary in either byte order."""
    order = next((order for order in "<>" if data[:4] == struct.pack(f"{order}I", MAGIC)), None)
    if order is None:
        raise Error("it does not begin with SPIR-V's magic number")
    if len(data) % 4 or len(data) < 4 * _HEADER:
        raise Error(f"it is cut short: {len(data)} bytes are not a header and whole words")
    words = struct.unpack(f"{order}{len(data) // 4}I", data)
    if words[1] not in [1 << 16 | minor << 8 for minor in range(7)]:
        raise Error(f"it has the version {words[1] >> 16}.{words[1] >> 8 & 0xFF}, and Pyre reads 1.0 to 1.6")
    return words[1] >> 8 & 0xFF, list(_instructions(words))


def _instructions(words: Sequence[int]) -> Iterator[Words]:
    place = _HEADER
    while place < len(words):
        length, left = words[place] >> 16, len(words) - place
        if not 0 < length <= left:
            raise Error(f"it is cut short or damaged: the instruction at word {place} claims {length} of {left} words")
        yield Words(place, words[place] & 0xFFFF, words[place + 1 : place + length])
        place += length
