"""The state of the TD ``"auto"``."""

from typing import Any

from egd._state import Arrays


def migrate(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    return header | {"method": "auto"}, arrays
