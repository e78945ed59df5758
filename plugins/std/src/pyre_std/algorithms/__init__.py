"""Lowerings that need an algorithm, and that every dialect shares."""

from pyre_std.algorithms.convolution import Axis, Convolution
from pyre_std.algorithms.fourier import fourier_transform, real_signal, real_spectrum
from pyre_std.algorithms.searching import first_extreme

__all__ = ["Axis", "Convolution", "first_extreme", "fourier_transform", "real_signal", "real_spectrum"]
