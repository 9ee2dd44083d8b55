"""The traces, and what a reinforcement learner carries from step to step."""

from typing import Any

from egd._state import Arrays


def migrate(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    return header, arrays
