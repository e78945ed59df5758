"""The function that gives a call's sizes agrees with their formulas."""

from itertools import product

from pyre.ir import sizes
from pyre_llvm.host.formulas import formulas


def test_each_function_of_sizes():
    n, m = (sizes.Symbol(name).size for name in ("n", "import os"))
    wanted = (
        (n * m - 3 * n + 2, 7, ()),
        (sizes.floor(n - 5, 3), sizes.floor(n + 1, m), sizes.largest(n, 2 * m - 1, 3), sizes.smallest(n, m)),
        (sizes.natural(n - m), sizes.zero(n - 2), sizes.broadcast(n, m)),
    )
    evaluate = formulas(wanted, {"n": (0, 1), "import os": (1, 0)})
    for a, b in product(range(6), repeat=2):
        values = {"n": a, "import os": b}
        want = [tuple(size and sizes.evaluate(size, values) for size in row) for row in wanted]
        assert list(evaluate([(9, a), (b,)])) == want
