from pyre.passes.shapes import name_sizes as name_sizes
from pyre.passes.shapes import specialize as specialize
from pyre.target.convention import BOUNDS as BOUNDS
