"""Helpers for the tests of several distributions."""

import pyre
from pyre.passes import PassManager


def tensor(shape, element="f32"):
    """A tensor type as text."""
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def transformed(text, pipeline):
    module = pyre.parse(text)
    PassManager().run(module, pipeline)
    return module
