"""Helpers for the tests of several distributions."""

import unittest

import pyre
from pyre.passes import PassManager


def tensor(shape, element="f32"):
    """A tensor type as text."""
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def transformed(text, pipeline):
    module = pyre.parse(text)
    PassManager().run(module, pipeline)
    return module


def symbolic_executable(source, target="host", **options):
    """Compiled once for all shapes: it fails where Pyre would compile at the call instead."""
    with unittest.TestCase().assertNoLogs("pyre", "WARNING"):
        return pyre.compile(source, target, cache=False, **options)
