"""Joins ELF objects of code and read-only data into one image."""

from __future__ import annotations

import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyre import InternalError

# Gets the image, the offset of the place to patch, and the offset that it refers to.
# Where the ABI keeps addends in the code, the place holds one, which is still to be added.
Relocation = Callable[[bytearray, int, int], None]

_SYMBOLS, _RELOCATIONS, _NO_BITS, _SHORT_RELOCATIONS = 2, 4, 8, 9  # kinds of section
_ALLOCATED = 2


@dataclass
class Image:
    code: bytes
    symbols: dict[str, int]


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    start: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Symbol(NamedTuple):
    name: str
    section: int
    value: int
    exported: bool


class _Object:
    """A little-endian ELF file of either width."""

    def __init__(self, data: bytes) -> None:
        self._data, self._wide = data, data[4] == 2
        table, size, count = struct.unpack_from("<40xQ10xHH" if self._wide else "<32xI10xHH", data)
        layout = "<IIQQQQIIQQ" if self._wide else "<10I"
        self.sections = [_Section(*struct.unpack_from(layout, data, table + i * size)) for i in range(count)]
        self.symbols = [symbol for s in self.sections if s.kind == _SYMBOLS for symbol in self._symbols(s)]
        self.places: dict[int, int] = {}  # of its sections in the image

    def contents(self, section: _Section) -> bytes:
        return bytes(section.size) if section.kind == _NO_BITS else self._data[section.start :][: section.size]

    def _symbols(self, table: _Section) -> list[_Symbol]:
        names, found = self.contents(self.sections[table.link]), []
        for fields in struct.iter_unpack("<IBxHQ8x" if self._wide else "<II4xBxH", self.contents(table)):
            name, info, section, value = fields if self._wide else (fields[0], *fields[2:], fields[1])
            found.append(_Symbol(names[name : names.index(0, name)].decode(), section, value, info >> 4 != 0))
        return found

    def relocations(self) -> list[tuple[int, int, _Symbol, int]]:
        """The kind, the place in the image, the symbol and the addend of each."""
        layout, bits = ("<QQ", 32) if self._wide else ("<II", 8)
        layouts = {_SHORT_RELOCATIONS: layout, _RELOCATIONS: layout + layout[-1].lower()}
        return [
            (info % (1 << bits), self.places[section.info] + offset, self.symbols[info >> bits], sum(addend))
            for section in self.sections
            if section.kind in layouts and section.info in self.places
            for offset, info, *addend in struct.iter_unpack(layouts[section.kind], self.contents(section))
        ]


def link(objects: Sequence[bytes], relocations: Mapping[int, Relocation], external: Collection[str] = ()) -> Image:
    """A symbol that none of them defines, such as a call into libm, is an error here and not a crash later.

    Those in `external` are another linker's matter, so an image that has any must not run.
    """
    image, exported, files = bytearray(), dict.fromkeys(external, 0), [_Object(data) for data in objects]
    for file in files:
        for number, section in enumerate(file.sections):
            if section.flags & _ALLOCATED:
                image += bytes(-len(image) % max(section.alignment, 1))
                file.places[number] = len(image)
                image += file.contents(section)
        exported |= {
            s.name: file.places[s.section] + s.value for s in file.symbols if s.exported and s.section in file.places
        }
    for file in files:
        for kind, place, symbol, addend in file.relocations():
            if kind not in relocations:
                raise InternalError(f"internal error: the code needs kind {kind} among its target's `relocations`")
            start = (
                file.places[symbol.section] + symbol.value
                if symbol.section in file.places
                else exported.get(symbol.name)
            )
            if start is None:
                raise InternalError(
                    f"internal error: the generated code calls '{symbol.name}', which it does not define"
                )
            relocations[kind](image, place, start + addend)
    return Image(bytes(image), exported)
