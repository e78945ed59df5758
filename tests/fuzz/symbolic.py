"""Random programs with symbolic sizes. Each is compiled once, and run at several shapes.

They are made of the same recipes as the static ones. One that needs a number for a symbolic size is taken back.
"""

import math

import numpy as np

from fuzz import contractions, recipes
from fuzz.builder import BOOL, F32, I32, INTEGERS, Program
from pyre.diagnostics import Undecided
from pyre.ir import sizes
from pyre.ir.sizes import Symbol, is_symbolic, largest

_MOSTS = [3, 5, 9, 20, 40, 70, 150, 450, 3000]


class SymbolicProgram(Program):
    """A symbol's typical value is here the largest that it is run with. `inputs` stays empty: see `inputs_at`."""

    def __init__(self, seed, room):
        super().__init__(seed, room)
        mosts = [self.one_of(*(n for n in _MOSTS if n * n <= 20 * room or (n == 3000 and room > 5000))) for _ in "abc"]
        self.symbols = [Symbol(name, self.one_of(0, 1, 1), typical=most) for name, most in zip("abc", mosts)]
        self._makers = []
        for symbol in self.symbols:
            self.write(f'size.require {{natural({symbol} - {symbol.least})}}, "too small"')
            self.leaf([symbol.size], BOOL)

    def inputs_at(self, values):
        return [make(values) for make in self._makers]

    def some_values(self):
        def value(symbol):
            return self.one_of(symbol.least, 1, symbol.typical, *self.ints(4, symbol.least, symbol.typical))

        return {symbol.name: value(symbol) for symbol in self.symbols}

    def attempt(self, recipe):
        saved = self._lines, len(self._lines), self.pool, len(self.pool), self.depth, len(self.approximate)
        try:
            return recipe(self)
        except (Undecided, TypeError):
            self._lines, count, self.pool, pooled, self.depth, exposed = saved
            del self._lines[count:], self.pool[pooled:], self.approximate[exposed:]
            return []

    def recipes(self):
        static = {recipes.reshape, recipes.cut, recipes.pad, recipes.any_attributes, contractions.window_on_an_argument}
        return {recipe: weight for recipe, weight in recipes.RECIPES.items() if recipe not in static} | RECIPES

    def extent(self, most=math.inf):
        a, b = (symbol.size for symbol in self.shuffled(self.symbols)[:2])
        size = self.one_of(*[a] * 8, a + 1, 2 * a, 16 * a, a + b, a * b, (a + 1) // 2)
        return (
            size
            if sizes.typical(size) <= sizes.typical(most) and self.chance(0.6)
            else super().extent(sizes.typical(most))
        )

    def argument(self, values, bound=math.inf):
        self._makers.append(lambda _: np.asarray(values))
        self.arguments.append(self.fresh(values.shape, values.dtype, bound))
        return self.arguments[-1]

    def leaf(self, shape, dtype, small=False):
        if not is_symbolic(*shape):
            return super().leaf(shape, dtype, small)
        return self.varying(shape, dtype, *((0, 1) if dtype == BOOL else (0 if dtype.name[0] == "u" else -3, 3)))

    def varying(self, shape, dtype, low, high):
        self._makers.append(lambda values: self.values([sizes.evaluate(n, values) for n in shape], dtype, low, high))
        self.arguments.append(self.fresh(shape, dtype, max(-low, high)))
        return self.arguments[-1]

    def like(self, shape, dtype, small=False):
        if not is_symbolic(*shape) and not any(is_symbolic(*x.shape) for x in self.pool):
            return super().like(shape, dtype, small)
        if self.chance(0.55) and (x := self.recent(lambda x: x.shape == tuple(shape))):
            return self.convert(x, dtype)
        if shape and self.chance(0.4):
            axes = sorted(self.shuffled(range(len(shape)))[: self.int(0, len(shape))])
            return self.broadcast(self.like([shape[axis] for axis in axes], dtype, small), shape, axes)
        return self.leaf(shape, dtype, small)

    def element_of(self, x):
        return x if is_symbolic(*x.shape) else super().element_of(x)


def reshape(p):
    """Merges two neighbours, takes a factor out of one, or lets two trade places."""
    x = p.any(1)
    at, shape = p.int(0, x.rank - 1), list(x.shape)
    if at and p.chance(0.6):
        shape[at - 1 : at + 1] = p.one_of(
            [shape[at - 1] * shape[at]], [shape[at - 1] * shape[at]], [shape[at], shape[at - 1]]
        )
    elif shape[at] and x.rank < 6:
        factors = [n for n in (1, 2, 3, 4, 16, *(s.size for s in p.symbols)) if sizes.quotient(shape[at], n)]
        factor = p.one_of(*factors)
        shape[at : at + 1] = p.shuffled([factor, shape[at] // factor])
    return p.reshape(x, shape)


def cut(p):
    x = p.any(1)
    start = [p.one_of(0, 0, n // 2, sizes.smallest(n, 2), largest(n - 3, 0)) for n in x.shape]
    limit = [p.one_of(n, n, largest(n - 1, a), sizes.smallest(a + 7, n)) for a, n in zip(start, x.shape)]
    return p.slice(x, start, limit, [p.one_of(1, 1, 1, 2, 3) for _ in start])


def pad(p):
    x = p.any(1)
    axis, amounts = p.int(0, x.rank - 1), [0, 1, 2, p.one_of(*p.symbols).size]
    n, gap = x.shape[axis], int(p.chance(0.2))
    low, high = p.one_of(*amounts, -(n // 2)), p.one_of(*amounts)
    shape = [*x.shape[:axis], low + n + largest(n - 1, 0) * gap + high, *x.shape[axis + 1 :]]
    lists = ([amount * (i == axis) for i in range(x.rank)] for amount in (low, high, gap))
    edges, value = dict(zip(["edge_padding_low", "edge_padding_high", "interior_padding"], lists)), p.like((), x.dtype)
    return p.op("pad", x, value, shape=shape, bound=max(x.bound, value.bound), **edges)


def update(p):
    x = p.any(1)
    box = [p.one_of(n, n // 2, sizes.smallest(n, 1)) for n in x.shape]
    starts = [[p.argument(p.values((), I32, -1, 9)) for _ in box] for _ in range(2)]
    piece = recipes.binary(p, p.move("dynamic_slice", x, *starts[0], shape=box, slice_sizes=box))
    return p.one_of(piece, p.op("dynamic_update_slice", x, piece, *starts[1], shape=x.shape, dtype=x.dtype))


def take(p):
    x = p.tame(p.recent(lambda x: x.rank and all(sizes.at_most(1, n) for n in x.shape)) or p.leaf([7, 20], F32))
    axis, count = p.int(0, x.rank - 1), p.extent(70)
    others, shape = [i for i in range(x.rank) if i != axis], [*x.shape[:axis], count, *x.shape[axis + 1 :]]
    indices = p.varying([count], p.one_of(I32, INTEGERS[-2]), -1, 12)
    numbers = f"offset_dims = {others}, collapsed_slice_dims = [{axis}], start_index_map = [{axis}]"
    numbers, box = f"#stablehlo.gather<{numbers}, index_vector_dim = 1>", [*x.shape[:axis], 1, *x.shape[axis + 1 :]]
    return p.move("gather", x, indices, shape=shape, dimension_numbers=numbers, slice_sizes=box)


def image_layers(p):
    letters, (dtype, wide) = p.one_of("b01f", "b01f", "bf01"), contractions._factor_types(p)
    extents = [p.one_of(1, 2, p.extent(5)), p.one_of(1, 3, 16, 18, 32), p.extent(20), p.extent(40)]
    x = p.like([dict(zip("bf01", extents))[letter] for letter in letters], dtype, small=True)
    for _ in range(p.int(1, 2)):
        layer = contractions._pool if p.chance(0.3) else lambda *given: contractions._convolve(*given, dtype, wide)
        x = contractions._epilogue(p, layer(p, x, letters))
    return x


def dense_layers(p):
    """Symbolic rows, on constant weights."""
    (dtype, wide), widths = contractions._factor_types(p), (6, 16, 48, 64, 70, 128)
    x = p.leaf([*[p.extent(5)] * p.int(0, 1), p.extent(150), p.one_of(*widths)], dtype, small=True)
    for _ in range(p.int(1, 3)):
        factors = contractions._factors(p, x, [x.shape[-1], p.one_of(*widths)], dtype, wide)
        x = contractions._epilogue(p, contractions._dot(p, *factors, ([], []), ([x.rank - 1], [0]), wide))
    return x


def attention(p):
    batch, depth, (queries, keys) = [p.extent(5), p.one_of(1, 4)], p.one_of(8, 32), (p.extent(150) for _ in "qk")
    q, k, v = (p.small([*batch, count, depth], F32) for count in (queries, keys, keys))
    scores = contractions._dot(p, q, k, ([0, 1], [0, 1]), ([3], [3]), F32)
    weights = recipes.softmax(p, p.op("divide", scores, p.splat(16, scores.shape, F32)))
    p.expose(contractions._dot(p, weights, v, ([0, 1], [0, 1]), ([3], [2]), F32))
    return []


RECIPES = {reshape: 5, cut: 3, pad: 2, update: 3, take: 2, image_layers: 3, dense_layers: 3, attention: 2}
