"""Every fold and canonicalization of every dialect, with each mix of known and unknown operands.

The ops come from the .mlir files of all tests, from `FOLDABLE`, and from trying plain types on those that take no more.
"""

import itertools
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import pyre
from dialects.foldable import FOLDABLE
from pyre.interpreter import Frame
from pyre.ir import (
    Block,
    Builder,
    ComplexType,
    Constant,
    ConstantLike,
    FunctionType,
    Module,
    Op,
    Region,
    Terminator,
    VectorType,
    f32,
    f64,
    i1,
    i8,
    i32,
    index,
    tensor,
    verify,
)
from pyre.passes.rewrite import canonicalize
from pyre.registry import registry
from pyre.runtime.arrays import difference
from pyre_spirv.dialect import constants
from pyre_spirv.dialect.types import Member, Simple, StructType, scalar_of
from pyre_std.dialects import arith

DIALECTS = {(dialect := registry().load("dialects", name)).name: dialect for name in registry().names("dialects")}
KINDS = {kind.name: kind for dialect in DIALECTS.values() for kind in dialect.ops.values()}
FOLDING = [name for name, k in KINDS.items() if k.fold is not Op.fold or k.dialect.canonicalization.of(k)]
SCALARS = [i32, f32, i1, i8, f64, index, ComplexType(f32)]
VECTORS = [VectorType(2, i32), VectorType(2, f32), StructType((Member(i32), Member(i32)))]
MOST_OPERANDS = 4  # whose mixes are all tried; the others stay as they are


@cache
def written():
    """For each name, the ops in the texts, without two of the same types."""
    modules, found = list(map(pyre.parse, FOLDABLE)), {}
    for path in sorted(Path(__file__).parents[1].glob("*/*.mlir")):
        for piece in path.read_text().split("// -----"):
            with suppress(pyre.Error):  # some are there for their diagnostics
                modules.append(pyre.parse(piece))
    for op in (op for module in modules for op in module.walk()):
        if all(not type.static or type.count <= 1 << 16 for type in (*op.operand_types, *op.result_types)):
            # An op in a terminator cannot stand alone, so the loop around it is tried.
            whole = op.parent.parent if op.parent and Terminator in op.parent.traits else op
            found.setdefault(op.name, {}).setdefault((*op.operand_types, *op.result_types), whole)
    return {name: list(ops.values())[:2] for name, ops in found.items()}


def guessed(kind):
    """A valid op on operands of one or two plain types."""
    types = SCALARS + VECTORS if kind.dialect.name == "spirv" else SCALARS + [tensor([2], t) for t in SCALARS]
    count = len(kind.schema.operands)
    for first, rest, result in [*((t, t, r) for t in types for r in types), *((i1, t, t) for t in types)]:
        operands = Block([first, *[rest] * (count - 1)][:count]).arguments
        with suppress(pyre.Error):
            verify(op := kind(operands, [result] * (kind.result_count or 1)))
            return [op]
    return []


def known(build, op, value, number):
    """A constant in place of `value`: its own if it has one, or else `number` throughout. None if there is none."""
    type = value.type
    if isinstance(value.owner, Op) and ConstantLike in value.owner.traits:
        return build.insert(value.owner.clone()).result
    if op.dialect.name == "spirv":
        return (
            constants.constant(build, np.array(number).astype(scalar_of(type).dtype), type)
            if Simple.accepts(type)
            else None
        )
    if not type.static or type.dtype.kind == "O":
        return None
    array = np.array(number).astype(type.dtype)
    return (op.dialect.materialize and op.dialect.materialize(build, Constant(array, type))) or arith.constant(
        build, array, type
    )


def program(op, mix, number):
    """A function of just this op, and inputs that equal the constants. None if the op cannot be had so."""
    block, mapping, inputs = Block(), {}, []
    build = Builder(block)
    for value, is_known in itertools.zip_longest(dict.fromkeys([*op.operands, *op.captures()]), mix):
        made = known(build, op, value, number)
        if is_known and not made:
            return None
        if not is_known and not (is_known is None and made):
            inputs.append(made and made.constant)
            made = block.add_argument(value.type)
        mapping[value] = made
    results = build.insert(op.clone(mapping)).results
    build.op("func.return", results)
    module, signature = Module.empty(), FunctionType(tuple(a.type for a in block.arguments), tuple(op.result_types))
    Builder(module.body.block).op("func.func", sym_name="main", function_type=signature, body=Region(block))
    return module, inputs


def attempt(action, *arguments):
    """What it gives, or None where the program is at fault."""
    try:
        return action(*arguments) or []
    except pyre.Error as error:
        assert not isinstance(error, pyre.InternalError), error
        return None


def results(module, inputs):
    endless = any(op.name.endswith(("while", "while_loop")) for op in module.walk())
    return None if endless or any(x is None for x in inputs) else attempt(Frame().call, module.functions[0], inputs)


def check(op):
    """Returns how many valid programs there were."""
    count, operands = 0, min(len(set(op.operands)), MOST_OPERANDS)
    for mix, number in itertools.product(itertools.product([False, True], repeat=operands), (0, 1, -1)):
        if not (made := program(op, mix, number)) or attempt(verify, made[0]) is None:
            continue
        (module, inputs), count = made, count + 1
        text, before = str(module), results(module, inputs)
        if attempt(canonicalize, module) is None:
            assert before is None, f"{text}\nruns, but cannot be canonicalized"
            continue
        assert attempt(verify, module) is not None, f"{text}\nbecomes invalid:\n{module}"
        if before is not None:
            for got, want in zip(results(module, inputs), before, strict=True):
                assert not isinstance(want, np.ndarray) or not difference(got, want), f"{text}\nchanges:\n{module}"
    return count


@pytest.mark.parametrize("dialect", sorted({name.partition(".")[0] for name in KINDS}))
def test_each_mix_of_known_operands(dialect):
    untested = []
    for name, kind in KINDS.items():
        if kind.dialect.name == dialect and Terminator not in kind.traits:
            ops = written().get(name, []) + (guessed(kind) if name in FOLDING else [])
            if not sum(check(op) for op in ops if op.results or name in FOLDING) and name in FOLDING:
                untested.append(name)
    assert not untested, f"add {untested} to foldable.py"
