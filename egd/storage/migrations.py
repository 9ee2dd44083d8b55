"""Bringing a checkpoint of an earlier format up to the present one."""

from egd._types import Arrays
from egd.storage import format1, format2, format3
from egd.storage.archive import Header

# For each version, the pure function that returns its header and arrays in the next one.
_MIGRATIONS = {1: format1.migrate, 2: format2.migrate, 3: format3.migrate}


def upgrade(version: int, header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    for old in range(version, len(_MIGRATIONS) + 1):
        header, arrays = _MIGRATIONS[old](header, arrays)
    return header, arrays
