"""A dialect: a named set of op definitions, types and canonicalizations."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from pyre.diagnostics import Error, suggest
from pyre.ir.attributes import Constant, DialectAttr
from pyre.ir.fields import Schema
from pyre.ir.graph import Op, OpT, Trait, Value
from pyre.ir.types import Shape, TensorType, Type
from pyre.registry import registry

if TYPE_CHECKING:
    from pyre.ir.builder import Builder
    from pyre.ir.spelling.parser import AttributeParser

Rewrite = Callable[[Any, "Builder"], Any]
Matched: TypeAlias = "type[Op] | str | Dialect"
RewriteT = TypeVar("RewriteT", bound=Rewrite)


class Patterns:
    """Rewrites, indexed by the op that they start from.

    A rewrite takes the op and a builder. It checks first and builds last, then returns what replaces
    the op's results (a value, a sequence of them or an op), the op itself if it changed it, or None.
    """

    def __init__(self, *others: Patterns) -> None:
        self._all: list[tuple[Matched, Rewrite]] = [pair for other in others for pair in other._all]
        self._by_class: dict[type[Op], list[Rewrite]] = {}

    def __call__(self, *kinds: Matched) -> Callable[[RewriteT], RewriteT]:
        """Decorate a rewrite of these ops. A dialect, or a base class that is no op itself, stands for all of its."""

        def add(rewrite: RewriteT) -> RewriteT:
            self._all += [(kind, rewrite) for kind in kinds]
            self._by_class = {}
            return rewrite

        return add

    def of(self, definition: type[Op]) -> list[Rewrite]:
        """The rewrites of an op, in the order in which they were added."""
        known = self._by_class
        if definition not in known:
            known[definition] = [rewrite for kind, rewrite in self._all if _matches(kind, definition)]
        return known[definition]


def _matches(kind: Matched, definition: type[Op]) -> bool:
    if isinstance(kind, type):
        return kind.name == definition.name if "name" in vars(kind) else issubclass(definition, kind)
    return kind in (definition.name, definition.dialect)


class Dialect:
    """`rare` names a module with definitions that few programs use. It is imported when something is not found."""

    def __init__(self, name: str, *, rare: str | None = None) -> None:
        self.name, self._rare = name, rare
        self._ops: dict[str, type[Op]] = {}
        self.canonicalization = Patterns()
        # By mnemonic: each reads what follows `!dialect.mnemonic`.
        self.types: dict[str, Callable[[AttributeParser], Type]] = {}
        # By mnemonic: each raises if `#dialect.mnemonic<...>` is invalid where no field reads it, or as an encoding.
        self.attributes: dict[str, Callable[[DialectAttr], object]] = {}
        # An encoding's entry gives the upper bound of each dimension, or None for one that it does not bound.
        self.encodings: dict[str, Callable[[TensorType], Shape]] = {}
        # Builds the constant that replaces a folded op, or gives None. Without it, no op is folded to a constant.
        self.materialize: Callable[[Builder, Constant], Value | None] | None = None

    def whole(self) -> Dialect:
        """The dialect, with its rare definitions too."""
        if self._rare:
            importlib.import_module(self._rare)
        return self

    @property
    def ops(self) -> dict[str, type[Op]]:
        """All definitions, by mnemonic."""
        return self.whole()._ops

    @ops.setter
    def ops(self, ops: dict[str, type[Op]]) -> None:
        self._ops = ops

    def find(self, mnemonic: str) -> type[Op] | None:
        return self._ops.get(mnemonic) or self.ops.get(mnemonic)

    def op(self, mnemonic: str, *traits: Trait) -> Callable[[type[OpT]], type[OpT]]:
        """Decorate the class that defines `dialect.mnemonic`."""

        def add(definition: type[OpT]) -> type[OpT]:
            definition.name, definition.dialect = f"{self.name}.{mnemonic}", self
            definition.traits = definition.traits | frozenset(traits)
            definition.schema = Schema(definition)
            self._ops[mnemonic] = definition
            return definition

        return add

    def define(self, mnemonic: str, base: type[OpT], *traits: Trait, **members: Any) -> type[OpT]:
        """Define an op from a row of a table: a subclass of `base` with these class members."""
        name = mnemonic.title().replace("_", "").replace(".", "")
        return self.op(mnemonic, *traits)(type(name, (base,), {"__doc__": base.__doc__, **members}))


_LEFT_OUT = {"memref": "memrefs", "bufferization": "memrefs", "vector": "the vector dialect"}


def op_class(name: str) -> type[Op]:
    """The definition of the op `name`, from whichever plugin has its dialect."""
    prefix, _, mnemonic = name.partition(".")
    if prefix in _LEFT_OUT and prefix not in registry().names("dialects"):
        raise Error(f"unknown dialect '{prefix}': Pyre works on tensors, and leaves out {_LEFT_OUT[prefix]}")
    dialect: Dialect = registry().load("dialects", prefix)
    if (definition := dialect.find(mnemonic)) is None:
        near = suggest(mnemonic, dialect.ops).replace("'", f"'{prefix}.", 1)
        raise Error(f"unknown op '{name}'{near}")
    return definition
