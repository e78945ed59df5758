"""Dead code elimination."""

from __future__ import annotations

from collections.abc import Iterator

from pyre.ir import Attribute, Module, Op, SymbolRef


def dce(module: Module) -> None:
    for op in reversed(module.walk()):
        if op.block and op.dead:
            op.erase()
    symbol_dce(module)


def symbol_dce(module: Module) -> None:
    for scope in modules_of(module):
        remove_unused_functions(scope)


def modules_of(module: Module) -> list[Module]:
    """The module and those nested in it, each with its own functions."""
    return [module, *(scope for op in module.body.block if isinstance(op, Module) for scope in modules_of(op))]


def remove_unused_functions(module: Module) -> None:
    unused = {function.sym_name: function for function in module.functions if function.visibility != "public"}
    private = set(unused.values())
    reached: list[Op] = [op for op in module.body.block if op not in private]
    while reached and unused:
        for op in reached.pop().walk():
            for key, value in op.attrs.items():
                declared = op.schema.attrs.get(key)
                names = _symbols(declared.kind.encode(value) if declared else value)
                reached += [unused.pop(name) for name in names if name in unused]
    for function in unused.values():
        function.erase()


def _symbols(attribute: Attribute) -> Iterator[str]:
    if isinstance(attribute, SymbolRef):
        yield attribute.name
    elif isinstance(attribute, tuple | dict):
        for item in attribute.values() if isinstance(attribute, dict) else attribute:
            yield from _symbols(item)
