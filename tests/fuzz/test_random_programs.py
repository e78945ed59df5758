"""A short run of the random programs, and checks that a fault would be noticed."""

import ctypes

import numpy as np
import pytest

from fuzz.guards import Fences, in_child
from fuzz.trials import assert_right, assert_right_each_time, draw_symbolic_trial, draw_trial
from pyre_llvm.ir import instructions


@pytest.mark.parametrize("seed", range(42))
def test_the_host_agrees_with_the_interpreter(seed):
    assert_right(*draw_trial(seed))


@pytest.mark.parametrize("seed", range(35))
def test_one_compile_is_right_at_each_shape(seed):
    assert_right_each_time(*draw_symbolic_trial(seed))


def test_a_seed_gives_one_program():
    assert draw_trial(7)[0] == draw_trial(7)[0] != draw_trial(8)[0]


def test_a_wrong_instruction_is_noticed(monkeypatch):
    monkeypatch.setitem(instructions.RULES, "arith.addf", instructions.RULES["arith.subf"])
    with pytest.raises(AssertionError, match="elements differ"):
        for seed in range(56):
            assert_right(*draw_trial(seed))


@pytest.mark.parametrize(("low", "offset"), [(False, 12), (True, -1)])
def test_a_load_beside_an_input_is_noticed(low, offset):
    array = Fences(low).input(np.zeros(3, np.float32))
    with pytest.raises(AssertionError, match="SIGSEGV"):
        in_child(lambda: ctypes.string_at(array.ctypes.data + offset, 1))


def test_a_store_to_an_input_is_noticed():
    array = Fences(low=False).input(np.zeros(3, np.float32))
    with pytest.raises(AssertionError, match="SIGSEGV"):
        in_child(lambda: array.fill(1))


def test_a_store_beside_a_buffer_is_noticed():
    with pytest.raises(AssertionError, match="stores beside 10 bytes"), Fences(low=True).installed() as fences:
        ctypes.memset(fences.allocate(10, 1).ctypes.data, 0, 11)
