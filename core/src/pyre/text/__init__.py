"""MLIR's text format, read and printed."""

from pyre.text.attribute_parser import AttributeParser
from pyre.text.attribute_printer import AttributePrinter
from pyre.text.names import input_names, set_names
from pyre.text.parser import Argument, Draft, Parser, parse_module
from pyre.text.printer import Printer, print_op
from pyre.text.scanner import token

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
