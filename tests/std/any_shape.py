"""Compares a program that is compiled once with the interpreter, on many shapes."""

import numpy as np

import pyre
from common import symbolic_executable
from pyre.runtime.arrays import difference


def outcome(executable, inputs):
    try:
        return executable(*inputs)
    except pyre.InternalError:
        raise
    except pyre.Error:
        return None


def assert_agrees(text, *calls, compiled=None):
    """One compile gives what the interpreter does, and refuses the same calls. Returns how many are allowed."""
    compiled, reference, allowed = compiled or symbolic_executable(text), pyre.compile(text, "interpreter"), 0
    for inputs in calls:
        got, wanted = outcome(compiled, inputs), outcome(reference, inputs)
        shapes = [x.shape for x in inputs]
        assert (got is None) == (wanted is None), shapes
        assert wanted is None or not difference(got, wanted), shapes
        allowed += wanted is not None
    return allowed


def variants(inputs):
    """The inputs, and others in which one size is changed: wherever it occurs, or in one place."""
    yield inputs
    for old in sorted({size for x in inputs for size in x.shape}):
        for new in (0, 1, 2, 7, 16, 37):
            yield [np.resize(x, [new if size == old else size for size in x.shape]) for x in inputs]
    for i, x in enumerate(inputs):
        for axis in range(x.ndim):
            for new in (1, 11):
                yield [*inputs[:i], np.resize(x, (*x.shape[:axis], new, *x.shape[axis + 1 :])), *inputs[i + 1 :]]


def assert_lowered_agrees(text, lowered, *calls):
    """It has the same signature, and on the interpreter gives the same results and refuses the same calls."""
    assert pyre.parse(lowered).functions[0].function_type is pyre.parse(text).functions[0].function_type
    assert assert_agrees(text, *calls, compiled=pyre.compile(lowered, "interpreter"))
