"""Code that serves several kernels, or tiles of several heights."""

import numpy as np

from common import symbolic_executable
from pyre_stablehlo import tensors as t


def compiled(function, *shapes, **options):
    module = t.ModuleBuilder("model")
    main = module.function()
    main.returns(function(*(main.argument(None, "f4", shape) for shape in shapes)))
    return symbolic_executable(module.finish(), **options)


def whole(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype("f4")


def test_kernels_that_differ_in_their_symbols_share_their_code():
    run = compiled(lambda x, y: [x.max(1), y.max(1)], ["m", "n"], ["p", "q"], profile=True, threads=2)
    x, y = whole(3, 70), whole(900, 501)
    for got, source in zip(run(x, y), (x, y)):
        np.testing.assert_array_equal(got, source.max(1))
    assert {kernel.launches for kernel in run.program.profile("main")} == {2}


def test_tiles_of_each_height_share_an_epilogue():
    w, bias = whole(64, 100), whole(100)
    run = compiled(lambda x, y: [((x @ t.constant(x.build, w, "f4") + bias) * y).maximum(0)], ["n", 64], ["n", 100])
    for rows in range(20):
        x, y = whole(rows, 64), whole(rows, 100)
        np.testing.assert_array_equal(run(x, y), np.maximum((x @ w + bias) * y, 0))


def test_a_long_program_goes_to_llvm_in_more_parts_than_there_are_workers(monkeypatch):
    monkeypatch.setattr("pyre_llvm.ir.unit._LONGEST_JOB", 10)
    monkeypatch.setattr("pyre_llvm.objects.workers._MOST", 2)
    run = compiled(lambda x: [x + 1, x * 2, x - 3, abs(x), x.sum(0)], ["n", 5])
    x = whole(7, 5)
    for got, want in zip(run(x), [x + 1, x * 2, x - 3, abs(x), x.sum(0)], strict=True):
        np.testing.assert_array_equal(got, want)
