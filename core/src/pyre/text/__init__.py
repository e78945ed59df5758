"""MLIR's text format, read and printed."""

from pyre.text.attribute_parser import AttributeParser
from pyre.text.attribute_printer import AttributePrinter
from pyre.text.names import set_names
from pyre.text.parser import Draft, Parser, parse_module
from pyre.text.printer import Printer, print_op

__all__ = ["AttributeParser", "Draft", "Parser", "Printer", "set_names"]
