from pyre.storage.headers import check_form as check_form
from pyre.storage.headers import check_keys as check_keys
from pyre.storage.headers import damaged as damaged
