from pyre.target.convention import donated_state as donated_state
from pyre.target.convention import donations as donations
