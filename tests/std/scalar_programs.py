"""Small programs of scalar ops, and awkward values to run them on."""

import itertools

import ml_dtypes
import numpy as np

import pyre
from pyre.interpreter import Frame
from pyre.ir import Block, Builder, FloatType, FunctionType, Module, Region, tensor, type_of, verify
from pyre.ir.types import FLOAT_DTYPES
from pyre.passes import PassManager
from pyre_std import numerics
from pyre_std.scalar import Scalar

FLOATS = [FloatType(name) for name in FLOAT_DTYPES]
NARROW = [type for type in FLOATS if type.bits < 32]


def program(body, types):
    """A module whose function applies `body` to a Scalar of each type."""
    module, block = Module.empty(), Block(types)
    build = Builder(block)
    returned = body(*(Scalar(build, value) for value in block.arguments))
    values = [returned.value] if isinstance(returned, Scalar) else list(returned)
    build.op("func.return", values)
    signature = FunctionType(tuple(types), tuple(value.type for value in values))
    Builder(module.body.block).op("func.func", sym_name="main", function_type=signature, body=Region(block))
    verify(module)
    return module


def one_op(name, result=None, **fields):
    """A body of one op. `result` is the element type that a cast gives."""

    def body(*operands):
        typed = {"type": operands[0].type.with_element(result)} if result else {}
        return operands[0].build.op(name, *(x.value for x in operands), **typed, **fields).results

    return body


def run(body, *arrays, elements=None, pipeline="", scalars=False):
    """The results of `body` after `pipeline`. With `scalars`, the ops take one element at a time."""
    elements = elements or [type_of(array.dtype) for array in arrays]
    module = program(body, elements if scalars else [tensor(a.shape, t) for a, t in zip(arrays, elements)])
    PassManager().run(module, pipeline)
    (function,) = module.functions
    if scalars:
        points = [Frame().call(function, [np.asarray(x) for x in point]) for point in zip(*arrays)]
        results = [np.array(column) for column in zip(*points)]
    else:
        results = Frame().call(function, arrays)
    return results[0] if len(results) == 1 else results


def op_names(source, pipeline):
    module = pyre.parse(source) if isinstance(source, str) else source
    PassManager().run(module, pipeline)
    return {op.name for op in module.walk()}


def combinations(values, count=2):
    return [np.array(column, values.dtype) for column in zip(*itertools.product(values, repeat=count))]


def awkward_integers(type):
    top = 1 << type.bits - 1
    numbers = [0, 1, 2, 3, 7, -1, -2, -7, top, top - 1, top + 1, top // 3, type.bits - 1, type.bits, 0x5A5A5A5A5A5A5A5B]
    return numerics.wrap(np.array([n % (1 << 64) for n in numbers], np.uint64), type)


def special_floats(type):
    info = ml_dtypes.finfo(type.dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 3, np.inf, np.nan, *map(float, (info.max, info.tiny, info.smallest_subnormal))]
    with np.errstate(all="ignore"):
        return np.array([*sizes, *(-size for size in sizes)]).astype(type.dtype)


def random_bits(type, count, seed=0):
    """Every value of a type that has at most `count`, and else that many with uniform bits."""
    holder = f"u{type.dtype.itemsize}"
    if 1 << type.bits <= count:
        return np.arange(1 << type.bits).astype(holder).view(type.dtype)
    return np.random.default_rng(seed).integers(0, 1 << type.bits, count, holder).view(type.dtype)


def assert_same(got, want, *inputs):
    """Equal, with the signs of zeros. Any NaN equals any other."""
    assert got.dtype == want.dtype
    with np.errstate(all="ignore"):
        a, b = numerics.native(got), numerics.native(want)
        wrong = ((a != b) | (np.signbit(a) != np.signbit(b))) & ~((a != a) & (b != b))
    assert not wrong.any(), [f"{[x[i] for x in inputs]}: {got[i]}, not {want[i]}" for i in np.flatnonzero(wrong)[:5]]
