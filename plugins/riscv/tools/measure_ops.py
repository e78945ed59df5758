"""Prints the table of docs/riscv.md: the instructions for each element of an elementwise op, with its loop."""

import logging

import numpy as np

import pyre
from pyre_llvm.bare import Emulated

OPS = (
    "arith.addf arith.mulf arith.divf arith.maximumf math.sqrt math.rsqrt math.exp math.log math.tanh math.erf math.sin"
)
COLUMNS = [("f32", ""), ("f32", "+m"), ("f64", "+m"), ("f32", "+m,+f")]
COUNT = 500


def cost(op: str, element: str, features: str) -> int:
    type, operands = f"tensor<{COUNT}x{element}>", "%a, %b" if op.startswith("arith") else "%a"
    source = f"func.func @main(%a: {type}, %b: {type}) -> {type} {{ %0 = {op} {operands} : {type} return %0 : {type} }}"
    executable = pyre.compile(source, "riscv32", features=features, count_instructions=True)
    executable(*np.random.default_rng(0).uniform(0.1, 4, (2, COUNT)).astype(f"float{element[1:]}"))
    assert isinstance(executable.program, Emulated) and executable.program.instructions
    return round(executable.program.instructions / COUNT)


if __name__ == "__main__":
    logging.disable()
    for op in OPS.split():
        print(f"| `{op.partition('.')[2]}` | {' | '.join(f'{cost(op, *column):,}' for column in COLUMNS)} |")
