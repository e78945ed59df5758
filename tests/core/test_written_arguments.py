import pickle

import numpy as np
import pytest

import pyre
from pyre.testing import run_command

TEXT = """func.func @main(%step: T, %total: T {pyre.written}) -> (T, T) {
  %new = arith.addi %step, %total : T
  return %total, %new : T, T
}""".replace("T", "tensor<2xi32>")
STEP = np.array([1, 2], "i4")


@pytest.mark.parametrize("target", ["host", "interpreter"])
def test_a_call_writes_into_the_callers_array(target):
    add, memory = pickle.loads(pickle.dumps(pyre.compile(TEXT, target))), np.full(4, 10, "i4")
    assert add(STEP, total=memory[::2]).tolist() == [10, 10]
    assert memory.tolist() == [11, 10, 12, 10]


def test_run_leaves_its_inputs():
    add, total = pyre.compile(TEXT), np.zeros(2, "i4")
    assert np.array(add.run("main", [STEP, total])).tolist() == [[0, 0]]
    assert np.array(add.run("main", [STEP, total], written=True)).tolist() == [[0, 0], [1, 2]]
    assert not total.any()


def test_the_command_shows_the_new_values():
    outcome = run_command("run", "-", "--check-each", "--input", "2xi32=1,2", "--input", "2xi32=3,4", stdin=TEXT)
    assert "4" in outcome.stdout.splitlines()[1] and "6" in outcome.stdout.splitlines()[1]


@pytest.mark.parametrize("total", [[1, 2], np.broadcast_to(STEP, 2)])
def test_what_cannot_be_written_is_refused(total):
    with pytest.raises(pyre.Error, match="must be a writable array"):
        pyre.compile(TEXT)(STEP, total)
