"""PyTorch's symbolic sizes, which are SymPy expressions, as Pyre's."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch.export import ExportedProgram

from pyre import Error
from pyre.ir import Builder, Size, i64
from pyre.ir.sizes import is_symbolic, largest, natural, smallest, zero
from pyre_stablehlo.tensors import FunctionBuilder, Tensor, as_size, constant
from pyre_torch.arrays import dtype_of

_FUNCTIONS: dict[str, Callable[..., Size]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": lambda base, times: math.prod([base] * times),
    "Max": largest,
    "Min": smallest,
    "Identity": lambda *sizes: sizes[0],
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
}
_OF_FLOATS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda *terms: functools.reduce(operator.add, terms),
    "Mul": lambda *factors: functools.reduce(operator.mul, factors),
    "Max": lambda *options: functools.reduce(Tensor.maximum, options),
    "Min": lambda *options: functools.reduce(Tensor.minimum, options),
    "OpaqueUnaryFn_sqrt": Tensor.sqrt,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "FloatPow": operator.pow,
    "PowByNatural": operator.pow,
    "ToFloat": lambda x: x,
    "TruncToInt": lambda x: x,
    "FloorToInt": Tensor.floor,
    "CeilToInt": Tensor.ceil,
    "RoundToInt": Tensor.rint,
}
COMPARISONS: dict[Any, Callable[[Size, Size], Size]] = {  # each gives 1 or 0
    operator.eq: lambda a, b: zero(a - b),
    operator.ne: lambda a, b: 1 - zero(a - b),
    operator.lt: lambda a, b: natural(b - a - 1),
    operator.le: lambda a, b: natural(b - a),
    operator.gt: lambda a, b: natural(a - b - 1),
    operator.ge: lambda a, b: natural(a - b),
}
_USUAL = 128  # a size of which nothing is known
_ENDLESS = 1 << 62


def expression(size: int | torch.SymInt) -> sympy.Expr:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def limits(size: torch.SymInt) -> tuple[float, float]:
    """The least and the most that PyTorch knows it to be."""
    known = size.node.shape_env.bound_sympy(size.node.expr)
    return _number(known.lower), _number(known.upper)


def _number(bound: sympy.Expr) -> float:
    return int(bound) if abs(float(bound)) < _ENDLESS else math.copysign(math.inf, float(bound))


class Dims(NamedTuple):
    """What an export tells of its symbols."""

    ranges: Mapping[sympy.Expr, Any]
    names: Mapping[sympy.Symbol, sympy.Symbol]


def declared(build: FunctionBuilder, size: int | torch.SymInt, dims: Dims | None = None, *, usual: int = 0) -> Size:
    """A size of the arguments. An export's range overrules what it knows of itself, and `usual` a smaller example."""
    if (formula := expression(size)).is_Integer:
        return int(formula)
    given = dims.ranges.get(formula) if dims else None
    least, most = (_number(given.lower), _number(given.upper)) if given else limits(size)
    least = 0 if least == 2 else least  # tracing assumes that much of any size, and no call is held to it
    hint = size.node.hint  # type: ignore[union-attr]
    name = str(formula.xreplace(dims.names) if dims else formula)
    return build.size(name, least=int(max(least, 0)), most=most, typical=max(hint or _USUAL, usual))


def dims_of(program: ExportedProgram) -> Dims:
    """PyTorch's `s43` gets the name of its `Dim`. A file has lost that, so there `ids.shape[1]` is `ids_1`."""
    names: dict[sympy.Symbol, str] = {}
    taken = {str(symbol) for formula in program.range_constraints for symbol in formula.free_symbols}
    for node in program.graph.find_nodes(op="placeholder"):
        for axis, size in enumerate(getattr(node.meta.get("val"), "shape", ())):
            if isinstance(size, torch.SymInt) and (symbol := size.node.expr).is_Symbol and symbol not in names:
                known = size.node.shape_env
                dims = [known.source_name_to_debug_name.get(s.name, "") for s in known.var_to_sources.get(symbol, ())]
                free = (name for name in (*dims, f"{node.name}_{axis}") if name.isidentifier() and name not in taken)
                names[symbol] = next(free, str(symbol))
                taken.add(names[symbol])
    return Dims(program.range_constraints, {s: sympy.Symbol(name, **s.assumptions0) for s, name in names.items()})


def argument(build: FunctionBuilder, name: str | None, example: torch.Tensor, dims: Dims) -> Tensor:
    """The next argument, which is like the fake tensor.

    An export is often traced on a few tokens, so a short example tells only of the batch.
    """
    shape = [declared(build, n, dims, usual=_USUAL * bool(axis)) for axis, n in enumerate(example.shape)]
    return build.argument(name, dtype_of(example.dtype), shape)


def check(build: Builder, condition: Size, message: str, *shown: Size) -> None:
    """End the call if the condition is 0. `message` has a field for each of `shown`."""
    if condition != 1:
        message = message if shown else message.translate(str.maketrans("{}", "()"))
        build.op("size.require", condition=condition, message=message, shown=shown)


def fitted(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """`x` with another spelling of its shape."""
    for own, size in zip(x.shape, shape) if x.ndim == len(shape) else ():
        if is_symbolic(own, size):
            check(x.build, zero(own - size), "needs the size {1}, not {0}", own, size)
    return x.reshape(shape)


def signed_size(x: Tensor, least: float = -math.inf) -> Size:
    """An integer that comes from data. A symbol is never negative, so it may take two."""
    x = x.astype(i64)
    return as_size(x) if least >= 0 or x.known is not None else as_size(x.maximum(0)) - as_size((-x).maximum(0))


class Sizes:
    """What PyTorch's sizes stand for in one graph. A scalar tensor becomes a size only once it is needed as one."""

    def __init__(self, build: Builder, outer: Sizes | None = None) -> None:
        self._build = build
        self._known: dict[sympy.Expr, Size] = dict(outer._known) if outer else {}
        self._scalars: dict[sympy.Expr, tuple[Tensor, float]] = dict(outer._scalars) if outer else {}

    def find(self, size: int | torch.SymInt) -> Size | None:
        """None if it has a symbol that nothing has told yet, or is no formula that Pyre has."""
        return size if isinstance(size, int) else self._evaluate(size.node.expr)

    def get(self, size: int | torch.SymInt) -> Size:
        if (found := self.find(size)) is None:
            raise Error(f"the size {size} is not a formula that Pyre has")
        return found

    def _evaluate(self, formula: sympy.Expr) -> Size | None:
        if formula.is_Integer:
            return int(formula)
        if formula not in self._known:
            if formula in self._scalars:
                self._known[formula] = signed_size(*self._scalars[formula])
            elif function := _FUNCTIONS.get(type(formula).__name__):
                operands = [self._evaluate(operand) for operand in formula.args]
                if None not in operands:
                    self._known[formula] = function(*operands)
            elif (number := self._in_floats(formula)) is not None:
                self._known[formula] = signed_size(number)
        return self._known.get(formula)

    def _in_floats(self, formula: sympy.Expr) -> Tensor | None:
        def operand(part: sympy.Expr) -> Tensor | None:
            if not (part.is_Number or part.is_integer):
                return self._in_floats(part)
            number = float(part) if part.is_Number else self._evaluate(part)
            return None if number is None else constant(self._build, number, "f8")

        if not (function := _OF_FLOATS.get(type(formula).__name__)):
            return None
        operands = [*map(operand, formula.args)]
        return None if any(x is None for x in operands) else function(*operands)

    def learn(self, pairs: Iterable[tuple[int | torch.SymInt, Size | Tensor]]) -> None:
        """Those sizes that are not known yet have these values."""
        symbolic = [(size, value) for size, value in pairs if isinstance(size, torch.SymInt)]
        for size, value in sorted(symbolic, key=lambda pair: not pair[0].node.expr.is_Symbol):
            if isinstance(value, Tensor):
                self._scalars.setdefault(size.node.expr, (value, limits(size)[0]))
            elif self.find(size) is None:
                self._solve(size.node.expr, value)

    def _solve(self, formula: sympy.Expr, value: Size) -> None:
        offset, scaled = formula.as_coeff_Add()
        factor, unknown = scaled.as_coeff_Mul()
        if unknown.is_Symbol and offset.is_Integer and factor.is_Integer:
            self._known[unknown] = (value - int(offset)) // int(factor)
        else:
            self._known[formula] = value
