from pyre.target.convention import ASSERTIONS as ASSERTIONS
from pyre.target.convention import SEEDED as SEEDED
from pyre.target.convention import SHARED as SHARED
from pyre.target.convention import STATE as STATE
from pyre.target.convention import Hidden as Hidden
from pyre.target.convention import outer_signature as outer_signature
