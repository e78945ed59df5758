"""What the ids of a binary stand for, while it is read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from pyre import Error
from pyre.ir import Constant, FunctionType, Type
from pyre_spirv.binary.instructions import Words
from pyre_spirv.dialect.constants import Data
from pyre_spirv.dialect.types import Integer


@dataclass
class Declared:
    """A value from outside the functions: a constant, a symbol, an op on those, or else an undefined value."""

    type: Type
    data: Data | None = None
    symbol: str = ""
    operation: tuple[str, list[int], list[int]] | None = None  # its name, its operands and its literals
    depth: int = 0  # of the ops behind it
    is_variable: bool = False
    null: bool = False


class Tables:
    """The reader of the module fills them, and the readers of its functions look ids up."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self.decorations: dict[int, dict[str, list[int]]] = defaultdict(dict)
        self.imports: dict[int, str] = {}
        self.types: dict[int, Type | None] = {}  # None is void
        self.globals: dict[int, Declared] = {}
        self.symbols: dict[Hashable, str] = {}
        self._defined: set[int] = {0}
        self._taken: set[str] = set()

    def define(self, id: int) -> int:
        if id in self._defined:
            raise Error(f"defines %{id}, which is taken")
        self._defined.add(id)
        return id

    def symbol(self, key: Any, wish: str = "") -> str:
        """The name for an id, or for anything else that needs one of its own."""
        if key not in self.symbols:
            name = wish or self.names.get(key) or f"spirv_{key}"
            while name in self._taken:
                name += f"_{len(self._taken)}"
            self._taken.add(self.symbols.setdefault(key, name))
        return self.symbols[key]

    def undefined_symbols(self) -> list[str]:
        return [name for key, name in self.symbols.items() if isinstance(key, int) and key not in self._defined]

    def results(self, id: int) -> tuple[Type, ...]:
        return () if id in self.types and self.types[id] is None else (self.type(id),)

    def type(self, id: int) -> Type:
        found = self.types.get(id)
        if found is None or isinstance(found, FunctionType):
            raise Error(f"%{id} is not the type of a value")
        return found

    def declared(self, id: int) -> Declared:
        if id not in self.globals:
            raise Error(f"%{id} is not a value that is defined here")
        return self.globals[id]

    def integer(self, id: int) -> int:
        data = self.declared(id).data
        if not isinstance(data, Constant) or not Integer.accepts(data.type):
            raise Error(f"%{id} is not a constant integer")
        return int(data.item()) % (1 << data.type.bits)

    def skip_nonsemantic(self, words: Words) -> None:
        operands = words.rest()
        if len(operands) < 3 or not self.imports.get(operands[2], "").startswith("NonSemantic."):
            raise Error("Pyre cannot read it here")
