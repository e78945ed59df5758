"""Helpers for the tests of chlo and of the ops that `stablehlo-decompose` rewrites."""

import numpy as np
import pytest

import pyre
from pyre.passes import PassManager
from stablehlo.drawn import type_text

both_ways = pytest.mark.parametrize("way", ["reference", "decomposed"])
every_way = pytest.mark.parametrize("way", ["reference", "decomposed", "host"])


def run(way, source, *inputs):
    """The results by the ops' own semantics, by those of their decompositions, or by compiled code."""
    module = pyre.parse(str(pyre.parse(source)))
    if way == "decomposed":
        PassManager().run(module, "chlo-legalize-to-stablehlo,stablehlo-decompose")
    return pyre.compile(module, "host" if way == "host" else "interpreter", cache=False, seed=0).run("main", inputs)


def one_op(name, operands, results, attributes=""):
    """A function that is one op, from and to these types."""
    names = [f"%a{i}" for i in range(len(operands))]
    returned, types = ", ".join(f"%r#{i}" for i in range(len(results))), ", ".join(results)
    return f"""
    func.func @main({", ".join(f"{name}: {type}" for name, type in zip(names, operands))}) -> ({types}) {{
      {f"%r:{len(results)} = " if results else ""}"{name}"({", ".join(names)}) {{{attributes}}}
        : ({", ".join(operands)}) -> ({types})
      return {returned} {f": {types}" if results else ""}
    }}"""


def apply(way, name, inputs, results, attributes=""):
    """Run one op. `results` are arrays that have the results' types."""
    return run(way, one_op(name, [*map(type_text, inputs)], [*map(type_text, results)], attributes), *inputs)


def normal(shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    array = rng.standard_normal(shape)
    return np.asarray(array + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else array).astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def assert_close(got, want, units=50):
    """Within some rounding errors of the largest element."""
    scale = max(np.abs(want[np.isfinite(want)]).max(initial=0), 1e-30)
    np.testing.assert_allclose(got, want, rtol=0, atol=units * np.finfo(got.dtype).eps * scale)
