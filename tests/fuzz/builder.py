"""A StableHLO program while it is being drawn.

Its results are meant to be exact. Floats are cut down to small whole numbers before they are summed, so that the order
of a sum does not matter, and what is only accurate within a bound is returned and never used again.
"""

import math
from contextlib import contextmanager
from typing import NamedTuple

import ml_dtypes
import numpy as np

from pyre.ir import finfo, iinfo, type_of
from pyre.ir.sizes import is_symbolic, typical
from stablehlo.drawn import Draw, array, shaped


def dtypes(names):
    return [np.dtype(getattr(ml_dtypes, name, name)) for name in names.split()]


BOOL, I8, I32, F32, F64 = dtypes("bool int8 int32 float32 float64")
INTEGERS = dtypes("int4 uint4 int8 uint8 int16 uint16 int32 uint32 int64 uint64")
FLOATS = dtypes("float8_e4m3fn float8_e5m2 float16 bfloat16 float32 float64")
COMPLEX = dtypes("complex64 complex128")
RECIPES = {}
_SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 128, 200]
_SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 0.5, -2.5, 1e-40, 3e9, -1e30]


class Tensor(NamedTuple):
    """If `bound` is finite, all elements are whole numbers that are no larger."""

    name: str
    shape: tuple
    dtype: np.dtype
    bound: float = math.inf

    @property
    def type(self):
        return shaped(self.shape, self.dtype)

    @property
    def count(self):
        """With symbolic sizes, the most that it is run with."""
        return typical(math.prod(self.shape))

    @property
    def rank(self):
        return len(self.shape)


class Scalar(Tensor):
    """An argument or a result that is no tensor."""

    @property
    def type(self):
        return str(type_of(self.dtype))


def names(tensors):
    return ", ".join(t.name for t in tensors)


def types(tensors):
    return ", ".join(t.type for t in tensors)


def declared(tensors):
    return ", ".join(f"{t.name}: {t.type}" for t in tensors)


def is_exact(dtype, bound):
    """Whether the type holds each whole number up to `bound`."""
    return dtype not in FLOATS + COMPLEX or bound <= 2 / float(finfo(dtype).eps)


class Program(Draw):
    """`room` is about the most elements of a tensor. A `wild` program's results may hang on NaNs and signed zeros."""

    def __init__(self, seed, room):
        super().__init__(seed)
        self.room, self.wild = room, self.chance(0.7)
        self.favourite = self.one_of(F32, BOOL, *INTEGERS, *FLOATS, *COMPLEX * 2)  # so that rare types meet all ops
        self.arguments, self.inputs, self.results, self.approximate = [], [], [], []
        self.pool, self.depth = [], 0  # the tensors that may be used here, and the regions around this place
        self.weights = None  # of the recipes
        self._lines, self._count, self._used = [], 0, set()

    # Choices

    def recipes(self):
        """With their weights."""
        return RECIPES

    def attempt(self, recipe):
        return recipe(self)

    def chance(self, probability):
        return self.rng.random() < probability

    def extent(self, most=math.inf):
        return 0 if self.chance(0.01) else self.one_of(*(n for n in _SIZES if n <= max(most, 1)))

    def extents(self, rank, room=None):
        room, sizes = room or self.room, []
        for _ in range(rank):
            sizes.append(self.extent(room) * (self.int(1, 40) if rank == 1 and room > 2000 else 1))
            room //= max(typical(sizes[-1]), 1)
        return tuple(self.shuffled(sizes))

    def element(self):
        usual = self.one_of(*[F32] * 10, I32, I32, I32, BOOL, *INTEGERS, *FLOATS, *COMPLEX)
        return self.one_of(usual, self.favourite)

    # Ops

    def fresh(self, shape, dtype, bound=math.inf):
        self._count += 1
        exact = is_exact(dtype, bound) and (dtype not in INTEGERS or bound <= iinfo(dtype).max)
        return Tensor(
            f"%v{self._count}",
            tuple(n if is_symbolic(n) else int(n) for n in shape),
            np.dtype(dtype),
            bound if exact else math.inf,
        )

    def apply(self, name, operands, results, rest=""):
        """`rest` has the op's regions and attributes."""
        signature = f"({types(operands)}) -> ({types(results)})"
        self.write(f'{names(results)} = "stablehlo.{name}"({names(operands)}) {rest} : {signature}', *operands)
        return results

    def write(self, line, *used):
        self._lines.append(line)
        self._used.update(used)

    def scalar(self, text, *used):
        """The name of the result of an op that gives no tensor."""
        name = self.fresh((), I32).name
        self.write(f"{name} = {text}", *used)
        return name

    def op(self, name, *operands, shape=None, dtype=None, bound=math.inf, body="", **attributes):
        """An op with one result, which is like its last operand unless `shape` or `dtype` says."""
        like = operands[-1] if operands else None
        result = self.fresh(like.shape if shape is None else shape, dtype or like.dtype, bound)
        listed = ", ".join(f"{k} = {array(v) if isinstance(v, list | tuple) else v}" for k, v in attributes.items())
        return self.apply(name, operands, [result], f"{body and f'({body})'} {{{listed}}}")[0]

    def move(self, name, *operands, shape, **attributes):
        """An op that only moves the elements of its first operand."""
        first = operands[0]
        return self.op(name, *operands, shape=shape, dtype=first.dtype, bound=first.bound, **attributes)

    @contextmanager
    def nested(self):
        """Gives the lines that are written meanwhile, for a region."""
        outer = self._lines, self.pool
        self._lines, self.pool, self.depth = [], list(self.pool), self.depth + 1
        yield self._lines
        (self._lines, self.pool), self.depth = outer, self.depth - 1

    def region(self, likes, body):
        """The text of a region. `body` gets arguments of the types of `likes`, and gives what it returns."""
        arguments = [self.fresh(like.shape, like.dtype) for like in likes]
        with self.nested() as lines:
            returned = body(*arguments)
        self._used.update(returned)
        end = f'"stablehlo.return"({names(returned)}) : ({types(returned)}) -> ()'
        return "\n".join([f"{{ ^bb0({declared(arguments)}):", *lines, end, "}"])

    def constant(self, values, bound=math.inf):
        values = np.asarray(values)
        if values.dtype == BOOL or type_of(values.dtype).bits < 8:
            literal = str(values.astype(int).tolist()) if values.size else ""
        else:
            literal = f'"0x{values.tobytes().hex()}"' if values.size else ""
        value = f"dense<{literal}> : {shaped(values.shape, values.dtype)}"
        return self.op("constant", shape=values.shape, dtype=values.dtype, bound=bound, value=value)

    def argument(self, values, bound=math.inf):
        self.inputs.append(np.asarray(values))
        self.arguments.append(self.fresh(values.shape, values.dtype, bound))
        return self.arguments[-1]

    def splat(self, number, shape, dtype):
        return self.broadcast(self.constant(np.asarray(number).astype(dtype), abs(number)), shape, [])

    def broadcast(self, x, shape, axes):
        return self.move("broadcast_in_dim", x, shape=shape, broadcast_dimensions=list(axes))

    def reshape(self, x, shape):
        return self.move("reshape", x, shape=shape)

    def transpose(self, x, order):
        return self.move("transpose", x, shape=[x.shape[i] for i in order], permutation=list(order))

    def slice(self, x, start, limit, strides=None):
        strides = strides or [1] * x.rank
        shape = [-((first - end) // step) for first, end, step in zip(start, limit, strides)]
        return self.move("slice", x, shape=shape, start_indices=start, limit_indices=limit, strides=strides)

    def compare(self, direction, a, b):
        return self.op(
            "compare", a, b, dtype=BOOL, comparison_direction=f"#stablehlo<comparison_direction {direction}>"
        )

    def convert(self, x, dtype):
        if x.dtype == dtype:
            return x
        wraps = dtype in INTEGERS and iinfo(dtype).min == 0
        return self.op("convert", x, dtype=dtype, bound=math.inf if wraps else 1 if x.dtype == BOOL else x.bound)

    # Operands

    def leaf(self, shape, dtype, small=False):
        """A new argument or constant."""
        make = self.constant if self.chance(0.4) else self.argument
        if dtype == BOOL:
            return make(self.values(shape, dtype, 0, 1), 1)
        if dtype in INTEGERS and not small and self.chance(0.5):
            top = int(iinfo(dtype).max)
            edges = np.array([0, 1, top, top // 2 + 1, (top + 1) % 2**64, 2**64 - 1], np.uint64)
            anything = self.rng.integers(0, 2**64, shape, np.uint64) >> self.rng.integers(0, 64, shape, np.uint64)
            return make(np.where(self.rng.random(shape) < 0.3, self.rng.choice(edges, shape), anything).astype(dtype))
        if dtype in FLOATS and self.wild and not small and self.chance(0.4):
            special, usual = self.rng.choice(_SPECIAL, shape), 10 * self.rng.standard_normal(shape)
            with np.errstate(all="ignore"):
                return make(np.where(self.rng.random(shape) < 0.2, special, usual).astype(dtype))
        values = self.values(shape, dtype, 0 if dtype.name[0] == "u" else -3, 3)
        return make(np.asarray(values + 1j * self.values(shape, dtype)) if dtype in COMPLEX else values, 6)

    def recent(self, suits=lambda x: True):
        """Mostly one of the last tensors that suit, so that ops form chains."""
        found = [x for x in self.pool if suits(x)]
        return found[-min(int(self.rng.geometric(0.55)), len(found))] if found else None

    def any(self, least=0):
        """A tensor of at least this rank."""
        x = self.recent(lambda x: x.rank >= least and x.count <= 2 * self.room) if self.chance(0.92) else None
        if x is None:
            self.pool.append(
                x := self.leaf(self.extents(max(least, self.one_of(0, 1, 2, 2, 2, 3, 3, 4))), self.element())
            )
        return x

    def like(self, shape, dtype, small=False):
        """A tensor of this type: an earlier one, as it is or made to fit, or a new one."""
        shape, count, way = tuple(shape), math.prod(shape), self.rng.random()
        if way < 0.55 and (x := self.recent(lambda x: x.shape == shape)):
            return self.convert(x, dtype)
        if way < 0.65 and (x := self.recent(lambda x: x.count >= count)):
            start = self.one_of(0, self.int(0, x.count - count))
            return self.convert(
                self.reshape(self.slice(self.reshape(x, [x.count]), [start], [start + count]), shape), dtype
            )
        if 0.65 < way < 0.8 and shape:
            axes = self.shuffled(range(len(shape)))[: self.int(0, len(shape))]
            axes = axes if self.chance(0.4) else sorted(axes)
            return self.broadcast(self.like([shape[axis] for axis in axes], dtype, small), shape, axes)
        return self.leaf(shape, dtype, small)

    def tame(self, x, most=6):
        """`x` with whole elements up to `most`, if it has floats."""
        if x.dtype not in FLOATS + COMPLEX or x.bound <= most:
            return x
        whole = self.convert(x, I8)
        small = self.op("remainder", whole, self.splat(4, x.shape, I8), bound=3)
        return self.convert(small, x.dtype)

    def small(self, shape, dtype):
        return self.tame(self.like(shape, dtype, small=True))

    def expose(self, x):
        """Return a tensor that is right only within its type's tolerance."""
        if not self.depth:
            self.approximate.append(x)

    def finish(self):
        """The text. It returns what nothing else uses, and now and then an argument or a result again."""
        self.results = [x for x in dict.fromkeys(self.pool) if x not in self._used or self.chance(0.08)]
        while self.chance(0.12) or not self.results:
            self.results.append(self.one_of(*self.results, *self.arguments, self.any()))
        if self.chance(0.3):
            self.results += [self.element_of(x) for x in self.results * self.int(1, 2) if x.count]
        arguments = [self.as_scalar(x) if x.rank == 0 and self.chance(0.5) else x for x in self.arguments]
        returned = self.results + self.approximate
        head = f"func.func @main({declared(arguments)}) -> ({types(returned)}) {{"
        return "\n".join([head, *self._lines, f"return {names(returned)} : {types(returned)}", "}", ""])

    def element_of(self, x):
        at = ", ".join(self.scalar(f"arith.constant {self.int(0, n - 1)} : index") for n in x.shape)
        return Scalar(self.scalar(f"tensor.extract {x.name}[{at}] : {x.type}"), (), x.dtype)

    def as_scalar(self, argument):
        """What the function takes in the place of a tensor of rank 0."""
        scalar = Scalar(*self.fresh((), argument.dtype))
        self._lines.insert(0, f"{argument.name} = tensor.from_elements {scalar.name} : {argument.type}")
        return scalar
