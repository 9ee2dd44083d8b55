"""The checkpoint file: a versioned ``.npz``, written atomically and read without trusting it."""

import contextlib
import io
import json
import math
import os
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from egd._types import Arrays
from egd.storage.files import replacing

Header = dict[str, Any]  # as JSON holds it
File = str | os.PathLike[str] | IO[bytes]

VERSION = 4
_VERSION_NAME, _HEADER_NAME = "egd_format_version", "header"
_ZIP_MAGIC = b"PK\x03\x04"
_DEFLATE_LIMIT = 1032  # no data shrinks by more

# What zipfile, NumPy's header parser, json and the constructors raise for nonsense.
_SYMPTOMS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, tokenize.TokenError, SyntaxError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RuntimeError),
)


def checked(path: File, verb: str) -> tuple[str | IO[bytes], str]:
    """Return a path or a binary file that can ``"read"`` or ``"write"``, and its name."""
    if isinstance(path, str | bytes | os.PathLike):
        return os.fsdecode(path), os.fsdecode(path)
    if not hasattr(path, verb) or isinstance(path, io.TextIOBase):
        raise TypeError(
            f"path must be a str, a Path or a file opened with '{verb[0]}b', got {path!r}"
        )
    return path, name if isinstance(name := getattr(path, "name", None), str) else "the file"


def can_hold(name: str, array: np.ndarray) -> bool:
    return not array.dtype.hasobject and name.isprintable() and "\\" not in name


def write(target: str | IO[bytes], header: Header, arrays: Arrays) -> None:
    if isinstance(target, str):
        with replacing(target) as file:
            _write(file, header, arrays)
    else:  # whole, since a zip is written with seeks, which a pipe or a compressed file lacks
        _write(buffer := io.BytesIO(), header, arrays)
        buffer.seek(0)
        shutil.copyfileobj(buffer, target)


def _write(file: IO[bytes], header: Header, arrays: Arrays) -> None:
    for name, array in arrays.items():
        if not can_hold(name, array):
            raise TypeError(
                f"{name} cannot be saved: an updater's state must map plain strings to arrays or "
                "numbers. Change it, or use pickle"
            )
    text = json.dumps(
        header | {"arrays": list(arrays), "bytes": sum(a.nbytes for a in arrays.values())}
    )
    members = {_VERSION_NAME: np.array(VERSION), _HEADER_NAME: np.array(text), **arrays}
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            # Untouched weights are alike and shrink to nothing. Learned ones would only take long.
            flat = array.reshape(-1)
            alike = np.count_nonzero(flat[1:] == flat[:-1]) > len(flat) / 2
            archive.compression = zipfile.ZIP_DEFLATED if alike else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextlib.contextmanager
def blaming(path: str, fault: str = "corrupt") -> Iterator[None]:
    """Report whatever goes wrong as a fault of the file."""
    try:
        yield
    except _SYMPTOMS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        if "fit in memory" in str(cause):  # which a good file from a larger machine may not
            fault = f"too large to load here, by the sizes that it declares, or else {fault}"
        raise ValueError(f"{path} is {fault}: {cause}") from error


def read(source: str | IO[bytes], path: str) -> tuple[int, Header, Arrays]:
    """Return the format's version, the header and the read-only arrays. Errors name ``path``."""
    with open(source, "rb") if isinstance(source, str) else io.BytesIO(source.read()) as file:
        if not _ZIP_MAGIC.startswith(file.read(len(_ZIP_MAGIC))):
            raise ValueError(f"{path} is not an egd checkpoint, or any .npz file")
        size = file.seek(0, os.SEEK_END)
        if not size and not isinstance(source, str):
            raise ValueError(f"{path} is truncated: it has nothing to read, or needs seek(0)")
        with blaming(path, "truncated or corrupt, for its table of contents is unreadable"):
            archive = zipfile.ZipFile(file)
        if f"{_VERSION_NAME}.npy" not in archive.namelist():
            raise ValueError(f"{path} is not an egd checkpoint: it has no {_VERSION_NAME}")
        with blaming(path):
            if min(entry.header_offset for entry in archive.infolist()):
                raise ValueError("something precedes its first entry, such as another checkpoint")
            version = _members(archive, [_VERSION_NAME], size)[_VERSION_NAME].item()
            if type(version) is not int or version < 1:
                raise ValueError(f"its format version is {version!r}")
        check_version(version, path)
        with blaming(path):
            header = json.loads(_members(archive, [_HEADER_NAME], size)[_HEADER_NAME].item())
            # So that a damaged member cannot expand beyond what was saved. Format 1 has no count.
            room = min(size + header.get("bytes", 0), size * _DEFLATE_LIMIT)
            return version, header, _members(archive, header["arrays"], room)


def check_version(version: int, path: str) -> None:
    if version > VERSION:
        raise ValueError(
            f"{path} is from a newer egd: its format version is {version}, and this one reads "
            f"up to {VERSION}. Upgrade egd to load it"
        )


def _members(archive: zipfile.ZipFile, names: list[str], room: int) -> Arrays:
    listed = {entry.filename: entry for entry in archive.infolist()}
    entries = {name: listed[f"{name}.npy"] for name in names}
    declared = sum(max(entry.file_size, entry.compress_size) for entry in entries.values())
    if declared > room:
        raise ValueError(f"it declares {declared:,} bytes of arrays but can hold only {room:,}")
    arrays = {}
    for name, entry in entries.items():
        # Other methods than these two would expand in memory before any limit applies.
        known = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not known or not 0 <= entry.header_offset < room:
            raise ValueError(f"the entry for {name!r} is unreadable")
        with archive.open(entry) as member:
            arrays[name] = _parsed(member.read(entry.file_size), name)  # this checks the CRC
    return arrays


def _parsed(data: bytes, name: str) -> np.ndarray:
    """View the bytes of a ``.npy`` file as an array. ``np.load`` would allocate what they say."""
    stream, npy = io.BytesIO(data), np.lib.format
    parse = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
    shape, fortran, dtype = parse[npy.read_magic(stream)](stream)
    if dtype.hasobject:
        raise ValueError(f"the array {name!r} holds pickled objects, which are never loaded")
    held = len(data) - stream.tell()
    if math.prod(shape) * dtype.itemsize != held:
        raise ValueError(f"the array {name!r} declares shape {shape}, but holds {held:,} bytes")
    flat = np.frombuffer(data, dtype, offset=stream.tell())
    native = flat.astype(dtype.newbyteorder("="), copy=False)
    return native.reshape(shape, order="F" if fortran else "C")
