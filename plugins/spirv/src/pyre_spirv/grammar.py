"""SPIR-V's opcodes and enumerants, read from grammar.txt.

There, `[Name]` starts an enumeration, and `[Name bits]` one whose entries can be combined. A row has a name and
a number, and then: the version that has it (`extension` if none does), capabilities of which it needs one,
extensions that bring it to older versions, and the kind of each parameter after a `+`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib.resources import files

from pyre import Error
from pyre.diagnostics import suggest

NEVER = 99  # the version of what only an extension has


@dataclass(frozen=True)
class Entry:
    name: str
    number: int
    version: int = 0  # the x of 1.x
    capabilities: tuple[str, ...] = ()  # for a capability, those that it implies
    extensions: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()


@dataclass
class Enumeration:
    name: str
    bits: bool
    by_name: dict[str, Entry] = field(default_factory=dict)
    by_number: dict[int, Entry] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Entry:
        if name not in self.by_name:
            raise Error(f"unknown {self.name} '{name}'{suggest(name, self.by_name)}")
        return self.by_name[name]

    def entries(self, text: str) -> list[Entry]:
        """What a text such as `Acquire|UniformMemory` names."""
        return [self[name.strip()] for name in (text.split("|") if self.bits else [text])]

    def number(self, text: str) -> int:
        return sum({entry.number for entry in self.entries(text)})

    def text(self, number: int) -> str:
        parts = [1 << i for i in range(number.bit_length()) if number >> i & 1] if self.bits else [number]
        if not all(part in self.by_number for part in parts):
            raise Error(f"unknown {self.name} {number}")
        return "|".join(self.by_number[part].name for part in parts) or "None"

    def add(self, name: str, number: str, *words: str) -> None:
        """Names for one number share an entry, which has the first of them and the extensions of all."""
        version = next((NEVER if w == "extension" else int(w[3:]) for w in words if w[0].islower()), 0)
        extensions = tuple(word for word in words if word.startswith("SPV_"))
        capabilities = tuple(word for word in words if word[0].isupper() and word not in extensions)
        entry = Entry(name, int(number), version, capabilities, extensions, tuple(w[1:] for w in words if w[0] == "+"))
        first = self.by_number.get(entry.number, entry)
        entry = Entry(**{**vars(first), "extensions": first.extensions or extensions})
        self.by_number[entry.number] = self.by_name[name] = self.by_name[first.name] = entry


def _read() -> dict[str, Enumeration]:
    found: list[Enumeration] = []
    for line in files("pyre_spirv").joinpath("grammar.txt").read_text("utf-8").splitlines()[1:]:
        if line.startswith("["):
            found.append(Enumeration(line.strip("[]").split()[0], line.endswith(" bits]")))
        else:
            found[-1].add(*line.split())
    return {enumeration.name: enumeration for enumeration in found}


GRAMMAR = _read()
OPCODES, CAPABILITIES, DECORATIONS = (GRAMMAR[name] for name in ("Op", "Capability", "Decoration"))
EXTENDED = {"GL": "GLSL.std.450", "CL": "OpenCL.std"}  # by the prefix of their ops, the sets that a binary imports
