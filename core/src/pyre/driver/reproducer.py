"""Saves the program behind an internal error, with the command that shows the error again."""

from __future__ import annotations

import hashlib
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from pyre.diagnostics import InternalError, Source
from pyre.driver.importing import Imported
from pyre.storage import cache
from pyre.storage.files import replacing

_KEPT = 10
_inside = ContextVar("inside", default=False)


@contextmanager
def reproducing(
    program: Source, command: str, arguments: Sequence[str], *, save: bool = True, file: str | None = None
) -> Iterator[None]:
    """`pyre COMMAND FILE ARGUMENTS` does to `program` what the `with` block does.

    Without `save`, nothing is written, and the command names the `file` that the program came from, if any.
    Only the outermost block acts, since it knows what the user asked for.
    """
    outermost, token = not _inside.get(), _inside.set(True)
    try:
        yield
    except InternalError as error:
        if outermost and (save or file):
            with suppress(Exception):  # a failure to save must not hide the error itself
                error.reproducer = shlex.join(["pyre", command, _save(program) if save else str(file), *arguments])
                error.notes.append((f"to see it again, run: {error.reproducer}", None))
        elif outermost:
            error.notes.append(("the cache is off, so the program was not saved for a report", None))
        raise
    finally:
        _inside.reset(token)


def _save(program: Source) -> str:
    from pyre.text.blobs import in_pieces

    def pieces() -> Iterator[bytes]:
        texts = in_pieces(program.module) if isinstance(program, Imported) else [program.text]
        return (text.encode(errors="surrogateescape") for text in texts)

    digest = hashlib.sha256()
    for piece in pieces():
        digest.update(piece)
    folder = cache.directory() / "reproducers"
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    for old in sorted(folder.glob("*.mlir"), key=lambda file: -file.stat().st_mtime_ns)[_KEPT - 1 :]:
        old.unlink(missing_ok=True)
    path = folder / f"{digest.hexdigest()[:12]}.mlir"
    with replacing(path, private=True) as file:
        file.writelines(pieces())
    return str(path)
