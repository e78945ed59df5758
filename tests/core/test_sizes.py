"""Symbolic sizes mean what the same arithmetic means on numbers, and prove only what is true."""

import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyre
from pyre.diagnostics import Undecided
from pyre.ir import sizes
from pyre.ir.sizes import Symbol

SYMBOLS = [Symbol("a"), Symbol("b", 1), Symbol("c", 2, 9, 5)]
a, b, c = (symbol.size for symbol in SYMBOLS)

# Each works on numbers and on symbolic sizes alike.
BINARY = [operator.add, operator.sub, operator.mul, sizes.largest, sizes.smallest]
DIVISIONS = [operator.floordiv, operator.mod, sizes.ceiling]
DIVISORS = st.sampled_from([2, 3, 4, 6, 16, "b", "c"])


def branches(trees):
    return (
        st.tuples(st.sampled_from(BINARY), trees, trees)
        | st.tuples(st.sampled_from(DIVISIONS), trees, DIVISORS)
        | st.tuples(st.sampled_from([sizes.natural, sizes.zero, abs]), trees)
    )


TREES = st.recursive(st.sampled_from("abc") | st.integers(-4, 9), branches, max_leaves=6)
POINTS = st.lists(
    st.fixed_dictionaries({s.name: st.integers(s.least, min(s.most, 40)) for s in SYMBOLS}), min_size=4, max_size=4
)


def computed(tree, values=None):
    if isinstance(tree, tuple):
        return tree[0](*(computed(operand, values) for operand in tree[1:]))
    return (values or {"a": a, "b": b, "c": c}).get(tree, tree)


@given(TREES, POINTS)
def test_a_size_has_the_value_of_its_arithmetic_and_stays_within_its_limits(tree, points):
    size = computed(tree)
    low, high = sizes.limits(size)
    for point in points:
        assert low <= sizes.evaluate(size, point) == computed(tree, point) <= high


@given(TREES, TREES, POINTS)
def test_what_is_proved_is_true(left, right, points):
    x, y = computed(left), computed(right)
    whole = sizes.quotient(x * c + y * c, c)
    for point in points:
        p, q = computed(left, point), computed(right, point)
        assert p <= q or not sizes.at_most(x, y)
        assert sizes.evaluate(whole, point) == p + q


@given(TREES, POINTS)
def test_a_symbol_can_be_replaced(tree, points):
    replaced = sizes.substitute(computed(tree), {SYMBOLS[0]: 2 * b + c})
    for point in points:
        assert sizes.evaluate(replaced, point) == computed(tree, point | {"a": 2 * point["b"] + point["c"]})


@given(TREES)
def test_a_size_survives_pickling(tree):
    assert pickle.loads(pickle.dumps(computed(tree))) == computed(tree)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ((a + 1) * (a - 1), a * a - 1),
        (a + b - a - b, 0),
        ((6 * a + 4) // 2, 3 * a + 2),
        (a // 2 // 3, a // 6),
        (a * b // b, a),
        ((a * c + 1) % c, 1),
        (c // 16, 0),
        (sizes.largest(a, a + b), a + b),
        (sizes.smallest(c, 9), c),
        (sizes.largest(a + 1, b + 1), sizes.largest(a, b) + 1),
        (sizes.broadcast(1, a, a), a),
        (sizes.broadcast(a, c), c),
        (sizes.broadcast(a, sizes.smallest(a, 512)), a),
        (sizes.common_factor(4 * a * b, 6 * b), 2 * b),
    ],
    ids=str,
)
def test_equal_sizes_are_written_alike(found, expected):
    assert found == expected


def test_an_ordering_that_always_holds_is_answered():
    assert a < a + b
    assert a // 4 * 4 <= a <= sizes.ceiling(a, 4) * 4
    assert not c > 9


@pytest.mark.parametrize("ask", [lambda: a < b, lambda: a > 0, lambda: range(a), lambda: a / 2, lambda: float(b)])
def test_what_only_the_run_knows_is_never_guessed(ask):
    with pytest.raises(Undecided, match="while compiling"):
        ask()


def test_conditions_that_only_the_run_can_decide_are_collected():
    with sizes.assumptions() as found:
        assert sizes.agree(a, b)
        assert sizes.fits(c, 9)
        assert not sizes.fits(10, c)
        assert not sizes.agree(a, a + 1)
    assert found == [sizes.zero(a - b)]


@pytest.mark.parametrize("target", ["interpreter", "x86"])
@pytest.mark.parametrize(
    ("types", "fitting", "unfit"),
    [(("n", "n"), (3, 3), (3, 1)), (("n", "2 * n"), (3, 6), (3, 7)), (("n", "m"), (3, 2), (2, 3))],
)
def test_named_sizes_are_checked_at_the_call(target, types, fitting, unfit):
    x, y = (f"tensor<{{{size}}}xf32>" for size in types)
    part = f"tensor<{{{types[1] if types[1] == 'm' else 'n'}}}xf32>"
    text = f"""func.func @main(%x: {x}, %y: {y}) -> {part} {{
      %r = tensor.extract_slice %x[0] [{part[7:-5]}] [1] : {x} to {part}
      return %r : {part}
    }}"""
    executable = pyre.compile(text, target)
    assert executable(*(np.ones(n, np.float32) for n in fitting)).shape == (min(fitting),)
    with pytest.raises(pyre.Error, match=r"\bn\b"):
        executable(*(np.ones(n, np.float32) for n in unfit))
