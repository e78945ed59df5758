"""A dialect: a named set of op definitions, types and canonicalizations."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from pyre.diagnostics import Error, suggest
from pyre.ir.attributes import Constant, DialectAttr
from pyre.ir.fields import Schema
from pyre.ir.graph import Op, OpT, Trait, Value
from pyre.ir.types import TensorType, Type
from pyre.registry import registry

if TYPE_CHECKING:
    from pyre.ir.builder import Builder
    from pyre.text import AttributeParser

Rewrite = Callable[[Any, "Builder"], Any]
RewriteT = TypeVar("RewriteT", bound=Rewrite)


class Patterns:
    """Rewrites, indexed by the name of the op that they start from.

    A rewrite takes the op and a builder. It checks first and builds last, then returns what replaces
    the op's results (a value, a sequence of them or an op), the op itself if it changed it, or None.
    """

    def __init__(self, *others: Patterns) -> None:
        self.by_name: dict[str, list[Rewrite]] = {}
        for other in others:
            for name, rewrites in other.by_name.items():
                self.by_name.setdefault(name, []).extend(rewrites)

    def __call__(self, *kinds: type[Op] | str) -> Callable[[RewriteT], RewriteT]:
        """Decorate a rewrite of these ops."""

        def add(rewrite: RewriteT) -> RewriteT:
            for kind in kinds:
                self.by_name.setdefault(kind if isinstance(kind, str) else kind.name, []).append(rewrite)
            return rewrite

        return add


class Dialect:
    def __init__(self, name: str) -> None:
        self.name = name
        self.ops: dict[str, type[Op]] = {}
        self.canonicalization = Patterns()
        # By mnemonic: each reads what follows `!dialect.mnemonic`.
        self.types: dict[str, Callable[[AttributeParser], Type]] = {}
        # By mnemonic: each raises if `#dialect.mnemonic<...>` is invalid where no field reads it, or as an encoding.
        self.attributes: dict[str, Callable[[DialectAttr], object]] = {}
        self.encodings: dict[str, Callable[[TensorType], object]] = {}
        # Builds the constant that replaces a folded op, or gives None. Without it, no op is folded to a constant.
        self.materialize: Callable[[Builder, Constant], Value | None] | None = None

    def op(self, mnemonic: str, *traits: Trait) -> Callable[[type[OpT]], type[OpT]]:
        """Decorate the class that defines `dialect.mnemonic`."""

        def add(definition: type[OpT]) -> type[OpT]:
            definition.name, definition.dialect = f"{self.name}.{mnemonic}", self
            definition.traits = definition.traits | frozenset(traits)
            definition.schema = Schema(definition)
            self.ops[mnemonic] = definition
            return definition

        return add

    def define(self, mnemonic: str, base: type[OpT], *traits: Trait, **members: Any) -> type[OpT]:
        """Define an op from a row of a table: a subclass of `base` with these class members."""
        name = mnemonic.title().replace("_", "").replace(".", "")
        return self.op(mnemonic, *traits)(type(name, (base,), {"__doc__": base.__doc__, **members}))


def op_class(name: str) -> type[Op]:
    """The definition of the op `name`, from whichever plugin has its dialect."""
    prefix, _, mnemonic = name.partition(".")
    dialect: Dialect = registry().load("dialects", prefix)
    if mnemonic not in dialect.ops:
        near = suggest(mnemonic, dialect.ops).replace("'", f"'{prefix}.", 1)
        raise Error(f"unknown op '{name}'{near}")
    return dialect.ops[mnemonic]
