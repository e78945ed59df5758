"""What a plugin's command is written with."""

from pyre.cli.common import File, Output, reading, write_output
from pyre.cli.outputs import check_output

__all__ = ["File", "Output", "check_output", "reading", "write_output"]
