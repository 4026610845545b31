"""The one thing that the Python package asks of the operating system: to replace a file whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of the file once it is whole and on disk."""
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            # On Windows the mode is only a read-only flag, which would keep the draft from going.
            if os.name == "posix":
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)  # Before any data is in it.
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    # The new name survives a power cut only once the folder is on disk too. Windows cannot open a
    # folder in this way, and its file system journals the change instead.
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
