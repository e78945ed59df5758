"""Tells a function's caller which of its results are its donated arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pyre.ir import Array, FunctionLike, FunctionType
from pyre.target import InPlace, Runner, check_form, damaged
from pyre_codegen.kernel import Group, Leave, Output, Reuse, Store
from pyre_std.dialects.size import Bind, Require

# `results` pairs the position of each with its argument's. The rest is as in `InPlace`.
_FORM = {"results": [(int, int)], "overwritten": [int], "fails_late": int}


def take_aliases(function: FunctionLike) -> dict[str, Any] | None:
    """Remove the results that are arguments from a planned function, and describe them as JSON can hold it."""
    block = function.body.block
    reused = {op.result: block.arguments.index(op.source) for op in block if isinstance(op, Reuse)}
    if not reused:
        return None
    end, outputs = block.terminator, [value.producer(Output) for value in block.terminator.operands]
    aliases = {i: output for i, output in enumerate(outputs) if output and output.buffer in reused}
    results = [[i, reused[output.buffer]] for i, output in aliases.items()]
    end.set_operands(value for i, value in enumerate(end.operands) if i not in aliases)
    for output in aliases.values():
        output.erase()
    function.attrs.pop("res_attrs", None)
    function.retype()
    overwritten, fails_late = set[int](), False
    for op in block:
        inside = [inner for inner in op.walk() if not isinstance(inner.parent, Group)]  # a run's rows cannot fail
        overwritten.update(reused[s.memory] for s in inside if isinstance(s, Store) and s.memory in reused)
        fails_late |= bool(overwritten) and any(isinstance(inner, Leave | Bind | Require) for inner in inside)
    return {"results": results, "overwritten": sorted(overwritten), "fails_late": int(fails_late)}


class Aliases:
    """What `take_aliases` has said of the function `name`, read back."""

    def __init__(self, name: str, description: Any) -> None:
        check_form(description, _FORM, "metadata.aliases")
        self._name, self._sources = name, dict[int, int](description["results"])
        self._overwritten, self._fails_late = frozenset(description["overwritten"]), bool(description["fails_late"])

    def in_place(self, check: Callable[[Sequence[Array]], None] | None = None) -> InPlace:
        return InPlace(self._overwritten.union(self._sources.values()), self._overwritten, self._fails_late, check)

    def runner(self, signature: FunctionType, make: Callable[[FunctionType], Runner]) -> Runner:
        """`make` gives the runner of the compiled code, which lacks those results."""
        sources = self._sources
        if not all(i < len(signature.results) and j < len(signature.inputs) for i, j in sources.items()):
            raise damaged(f"@{self._name} gives an argument as a result, and lacks one of the two")
        rest = tuple(type for i, type in enumerate(signature.results) if i not in sources)
        inner = make(FunctionType(signature.inputs, rest))

        def run(inputs: Sequence[Array]) -> list[Array]:
            results = inner(inputs)
            for position, argument in sources.items():
                results.insert(position, inputs[argument])
            return results

        return run
