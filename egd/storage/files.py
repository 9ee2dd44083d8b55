"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` once it is whole, and on the disk if durable."""
    target = Path(os.path.realpath(path))  # a symbolic link stays one
    if target.is_dir():
        raise IsADirectoryError(f"path must name a file, but {path} is a directory")
    if target.exists() and not target.is_file():
        raise OSError(f"path must name a regular file, but {path} is not one")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"the directory of {path} does not exist: create it first")
    temporary = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:12]}.tmp")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    if durable:
        # This keeps the new name through a power cut. Not every system can, and the file is saved.
        with contextlib.suppress(OSError):
            directory = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)
