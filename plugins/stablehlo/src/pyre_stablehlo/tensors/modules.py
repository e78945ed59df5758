"""Where a front end starts: a module, its functions with their arguments, and their weights and state."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre import Error, InternalError
from pyre.ir import (
    UNIT,
    Block,
    Builder,
    Constant,
    Dictionary,
    FunctionType,
    Module,
    NamedLocation,
    Region,
    Size,
    Type,
    Value,
    tensor,
    verify,
)
from pyre.ir.sizes import Symbol, as_atom, is_symbolic, natural, zero
from pyre_stablehlo.tensors.element_types import element_type
from pyre_stablehlo.tensors.folding import FoldingBuilder
from pyre_stablehlo.tensors.spans import sizes_of
from pyre_stablehlo.tensors.tensor import Tensor, values
from pyre_std import structured


@dataclass(frozen=True)
class Variable:
    """A tensor that keeps its value from one call to the next."""

    name: str
    type: Type


def _held(array: Any) -> Constant:
    """It shares the array's memory."""
    array = np.asarray(array)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return Constant(array, tensor(array.shape, element_type(array.dtype)))


def _named(names: Iterable[str | None]) -> list[Dictionary]:
    return [Dictionary({} if name is None else {"ml_program.identifier": name}) for name in names]


class ModuleBuilder:
    """Makes the module for a model. Diagnostics call it `source`."""

    def __init__(self, source: str = "<model>") -> None:
        self.source, self._module = source, Module.empty()

    def function(self, name: str = "main", *, equal_sizes: bool = False) -> FunctionBuilder:
        """With `equal_sizes`, symbolic sizes that meet in a broadcast must be equal. Otherwise either may be 1."""
        return FunctionBuilder(self, name, equal_sizes)

    def variable(self, name: str, initial: Any) -> Variable:
        value = _held(initial)
        structured.variable(Builder(self._module.body.block, loc=NamedLocation(self.source, name)), name, value)
        return Variable(name, value.type)

    def finish(self) -> Module:
        verify(self._module)
        return self._module


class FunctionBuilder(FoldingBuilder):
    """The builder of all tensors in one function."""

    def __init__(self, owner: ModuleBuilder, name: str, equal_sizes: bool) -> None:
        super().__init__(Block(), equal_sizes)
        self._owner, self._name, self._body = owner, name, Region(self.block)
        self.loc = NamedLocation(owner.source, name)
        self._arguments: list[str | None] = []
        self._sizes: dict[str, Size] = {}

    def size(self, name: str, *, least: int = 0, most: float = math.inf, typical: int = 128) -> Size:
        """The symbol for a dimension of the arguments. It is the same for the same name."""
        if name not in self._sizes:
            word = re.sub(r"^(?=\d|$|arg\d+_\d+$)", "_", re.sub(r"\W+", "_", name, flags=re.ASCII))
            while word in self.symbols:
                word += "_"
            self.symbols.add(word)
            size = self._sizes[name] = least if least == most else Symbol(word, typical=typical).size
            self._require(natural(size - least), f"{name} must be at least {least}, not {{0}}", size)
            if most < math.inf:
                self._require(natural(int(most) - size), f"{name} must be at most {int(most)}, not {{0}}", size)
        return self._sizes[name]

    def argument(self, name: str | None, element: Any, shape: Sequence[Size | str | None]) -> Tensor:
        """The next argument. In its shape, a string stands for `size` of it, and None for a size of its own."""
        position = len(self._arguments)
        own = [f"dimension {axis} of {name or f'argument {position}'}" for axis in range(len(shape))]
        sizes = sizes_of(self.size(n or its) if n is None or isinstance(n, str) else n for n, its in zip(shape, own))
        # The call reads a symbol off a dimension, so one that is a formula gets a symbol too.
        plain = [
            self.size(its) if is_symbolic(n) and not isinstance(as_atom(n), Symbol) else n for n, its in zip(sizes, own)
        ]
        for wanted, found, its in zip(sizes, plain, own):
            self._require(zero(wanted - found), f"{its} must be {{0}}, not {{1}}", wanted, found)
        block = self._body.block
        block.set_arguments([*block.arguments, value := Value(tensor(plain, element_type(element)), block)])
        self._arguments.append(name)
        return Tensor(self, value).reshape(sizes)

    def _require(self, condition: Size, message: str, *shown: Size) -> None:
        if condition != 1:
            Builder(self._body.block, None, self.loc).op(
                "size.require", condition=condition, message=message, shown=shown
            )

    def weight(self, name: str, array: Any) -> Tensor:
        """A constant, which any part of the function may use. The array is not copied until a compile."""
        build = Builder(self._body.block, None, NamedLocation(self._owner.source, name))
        return Tensor(self, build("stablehlo.constant", value=_held(array)))

    def load(self, variable: Variable) -> Tensor:
        return Tensor(self, self("ml_program.global_load", symbol=variable.name, type=variable.type))

    def store(self, variable: Variable, x: Tensor) -> None:
        self.op("ml_program.global_store", x.value, symbol=variable.name)

    @contextmanager
    def node(self, name: str, kind: str = "") -> Iterator[None]:
        """Give this place in the model to the ops that the block builds, and to the errors that it raises."""
        outer, self.loc = self.loc, NamedLocation(self._owner.source, name, kind)
        try:
            yield
        except Error as error:
            if error.loc is None and not isinstance(error, InternalError):
                error.loc = self.loc
            raise
        finally:
            self.loc = outer

    def returns(
        self, results: Mapping[str, Tensor] | Sequence[Tensor], *, written: Mapping[int, Tensor] | None = None
    ) -> None:
        """End the function, with results that have names or have none. `written` has new values for arguments."""
        written, labels = dict(sorted((written or {}).items())), _named(self._arguments)
        given = values([*(results.values() if isinstance(results, Mapping) else results), *written.values()])
        self.op("func.return", given)
        Builder(self._owner._module.body.block, None, self.loc).op(
            "func.func",
            sym_name=self._name,
            function_type=FunctionType(tuple(x.type for x in self._body.arguments), tuple(x.type for x in given)),
            arg_attrs=[Dictionary({**x, "pyre.written": UNIT}) if i in written else x for i, x in enumerate(labels)],
            res_attrs=_named([*results, *[None] * len(written)]) if isinstance(results, Mapping) else None,
            body=self._body,
        )
