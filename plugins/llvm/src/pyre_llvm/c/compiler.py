"""Makes a shared library of an object, with the system's C compiler."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from pyre import Error, system
from pyre.diagnostics import reporting

_COMPILERS = "cc", "gcc", "clang"
_ADVICE = "install one or name it in the variable CC, or write an object with -o NAME.o and link that"


class Compiler:
    """One that takes GCC's flags and builds for a platform. Its `triple` tells MinGW from MSVC."""

    def __init__(self, platform: system.Platform) -> None:
        self._platform, self._abi = platform, system.ABIS[platform.system]
        cross = self._abi.cross_compiler.format(platform.architecture)
        names = _COMPILERS if platform.is_here else [cross] * bool(cross)
        try:
            self._command = system.split_command(os.environ.get("CC", "")) or [*filter(shutil.which, names)][:1]
        except ValueError as error:
            raise Error(f"cannot read the variable CC: {error}") from None
        if not self._command:
            example = f", such as {' or '.join(names)}" if names else ""
            raise Error(f"a shared library needs a C compiler for {platform}{example}, and there is none; {_ADVICE}")
        said = self._run("-dumpmachine").strip()
        if not (own := system.Platform.of(said)) or own[:2] != platform[:2]:
            raise Error(f"a shared library needs a C compiler for {platform}, and {self._command[0]} is for '{said}'")
        self.triple = own.triple

    def _run(self, *arguments: object) -> str:
        command = [*self._command, *map(str, arguments)]
        with reporting("run the C compiler", self._command[0]):
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()[-1000:]
            raise Error(f"the C compiler {self._command[0]} ended with status {done.returncode}: {said}")
        return done.stdout.decode(errors="replace")

    def link(self, code: bytes, name: str) -> bytes:
        """On some systems, a library records its `name`."""
        unversioned = re.sub(r"(?<=\.so)[.\d]+$", "", name.lower())
        suffix, own = Path(unversioned).suffix, self._abi.suffixes
        if suffix not in own and any(suffix in abi.suffixes for abi in system.ABIS.values()):
            raise Error(
                f"{name} would hold a shared library for {self._platform}, which is not what {suffix} says;"
                f" end it in {own[0]}, or choose another system with --triple"
            )
        with reporting("link", name), tempfile.TemporaryDirectory() as folder:
            (source := Path(folder, "code.o")).write_bytes(code)
            (output := Path(folder, "out", name)).parent.mkdir()
            self._run(*(flag.format(name) for flag in self._abi.link_flags), source, "-o", output)
            return output.read_bytes()
