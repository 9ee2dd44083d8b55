"""Bringing a checkpoint of an earlier format up to the present one."""

from egd._state import Arrays
from egd._storage import format1, format2
from egd._storage.archive import Header

# For each version, the pure function that returns its header and arrays in the next one.
_MIGRATIONS = {1: format1.migrate, 2: format2.migrate}


def upgrade(version: int, header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    for old in range(version, len(_MIGRATIONS) + 1):
        header, arrays = _MIGRATIONS[old](header, arrays)
    return header, arrays
