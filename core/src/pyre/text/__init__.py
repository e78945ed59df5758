"""MLIR's text format, read and printed."""

from pyre.ir.spelling.parser import AttributeParser
from pyre.ir.spelling.printer import AttributePrinter
from pyre.ir.spelling.scanner import token
from pyre.text.names import input_names, set_names
from pyre.text.parser import Argument, Draft, Parser, parse_module
from pyre.text.printer import Printer, print_op

__all__ = [
    "Argument",
    "AttributeParser",
    "AttributePrinter",
    "Draft",
    "Parser",
    "Printer",
    "input_names",
    "set_names",
    "token",
]
