"""Format 3 to format 4: td."""

from egd._types import Arrays
from egd.storage.archive import Header


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    return header, arrays
