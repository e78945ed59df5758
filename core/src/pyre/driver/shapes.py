from pyre.passes.shapes import BOUNDS as BOUNDS
from pyre.passes.shapes import name_sizes as name_sizes
from pyre.passes.shapes import specialize as specialize
