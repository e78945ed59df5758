"""Sizes as one Python function. A text that grows has new shapes in each call, and walking formulas takes long."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pyre.ir import Size, sizes
from pyre.ir.sizes import Atom, Symbol, Symbolic

_FUNCTIONS = {
    "floor": "{0} // ({1} or 1)",
    "max": "max({all})",
    "broadcast": "broadcast({all})",
    "natural": "int({0} >= 0)",
    "zero": "int({0} == 0)",
}


def formulas(wanted: tuple[Any, ...], places: Mapping[str, tuple[int, int]]) -> Callable[[Any], tuple[Any, ...]]:
    """It gives the values of nested tuples of sizes, for shapes in which each symbol has its place.

    Its text has only numbers and names of its own, whatever a stored file says.
    """
    variables, lines = dict[Atom, str](), ["def evaluate(shapes):"]

    def variable(atom: Atom) -> str:
        if atom not in variables:
            if isinstance(atom, Symbol):
                value = "shapes[{:d}][{:d}]".format(*places[atom.name])
            else:
                operands = [*map(written, atom.operands)]
                value = _FUNCTIONS[atom.kind].format(*operands, all=", ".join(operands))
            variables[atom] = f"v{len(variables)}"
            lines.append(f"{variables[atom]} = {value}")
        return variables[atom]

    def written(size: Size | tuple[Any, ...]) -> str:
        if isinstance(size, tuple):
            return f"({''.join(f'{written(each)}, ' for each in size)})"
        if not isinstance(size, Symbolic):
            return f"{size:d}"
        terms = ("*".join([f"{factor:d}", *map(variable, monomial)]) for monomial, factor in size.terms.items())
        return f"sum(({', '.join(terms)},))"

    result, scope = written(wanted), dict[str, Any](broadcast=sizes.broadcast)
    exec("\n  ".join([*lines, f"return {result}"]), scope)
    evaluate: Callable[[Any], tuple[Any, ...]] = scope["evaluate"]
    return evaluate
