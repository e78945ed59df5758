"""The way from a module or a file to an executable, which `pyre.compile`, `pyre.load` and every command take."""
