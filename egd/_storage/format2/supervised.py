"""The state of `LinearRegressor`, `LinearClassifier` and `Network`."""

from egd._state import Arrays
from egd._storage.archive import Header


def migrate(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    return header, arrays
