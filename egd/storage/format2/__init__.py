"""From format 2 to format 3. Names are spelled out, since those of format 2 can never change."""

import copy

from egd._types import Arrays
from egd.storage.archive import Header
from egd.storage.format2 import supervised, tables, td


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Return a format 2 file's header and arrays in format 3. The arguments are not changed.

    Each area may edit the header and the dict that it is handed, but never writes to an array.
    """
    is_supervised = header["learner"] in ("LinearRegressor", "LinearClassifier", "Network")
    area = supervised if is_supervised else td
    return tables.migrate(*area.migrate(copy.deepcopy(header), dict(arrays)))
