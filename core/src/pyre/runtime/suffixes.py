from pyre.storage.suffixes import suffix_of as suffix_of
