"""The C functions that an object calls. Each takes the addresses of its inputs and of its results."""

from __future__ import annotations

import re
from collections.abc import Collection

from pyre.ir import FunctionLike, Module
from pyre_codegen.kernel import Call
from pyre_llvm.c.reserved import meaning_in_c

# C keeps two underscores, or one and a capital, for compilers, and LLVM calls such routines itself.
_NAME = re.compile(r"(?!_[_A-Z])[A-Za-z_]\w*", re.ASCII)


def externals_of(module: Module, exported: Collection[str]) -> dict[str, FunctionLike]:
    called = {op.callee for op in module.walk() if isinstance(op, Call)}
    found = {function.sym_name: function for function in module.functions if function.sym_name in called}
    for name, function in found.items():
        if not _NAME.fullmatch(name):
            raise function.error(f"@{name} has no body, so it needs a name that a C function can have")
        if meaning := meaning_in_c(name):
            raise function.error(f"@{name} has no body, so it needs a name that a C function can have, not {meaning}")
        if name in exported:
            raise function.error(f"@{name} needs another name: the object defines a function of that one")
    return found


def declaration(function: FunctionLike) -> str:
    count = len(function.function_type.inputs) + len(function.function_type.results)
    return f"declare void @{function.sym_name}({', '.join(['ptr'] * count)}) nounwind nobuiltin"
