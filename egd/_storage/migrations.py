"""Bringing a checkpoint of an earlier format up to the present one."""

from typing import Any

from egd._state import Arrays
from egd._storage import format1

# For each version, the pure function that returns its header and arrays in the next one.
_MIGRATIONS = {1: format1.migrate}


def upgrade(version: int, header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    for old in range(version, len(_MIGRATIONS) + 1):
        header, arrays = _MIGRATIONS[old](header, arrays)
    return header, arrays
