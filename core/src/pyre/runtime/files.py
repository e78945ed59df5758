from pyre.storage.files import aligned as aligned
from pyre.storage.files import read_file as read_file
from pyre.storage.files import reporting as reporting
