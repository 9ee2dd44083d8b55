"""The library's one exception, and the error for a missing extra."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from egd.rl.history import History


class DivergenceError(ArithmeticError):
    """A step would have overflowed, and was not taken.

    The weights stay finite, as they were before that step. A reinforcement learner also clears
    its traces. A ``KeyboardInterrupt`` from ``learn_many`` or `train` carries the same two
    attributes as this error.

    Attributes
    ----------
    completed : int
        The rows of a batch, or the episodes of a training run, that were finished and kept.
    history : History or None
        From `train`: the finished episodes.
    """

    __module__ = "egd"

    completed: int = 0
    history: "History | None" = None


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module.partition('.')[0]}, which the {extra!r} extra installs: "
            f'pip install "exponentiated-gradient[{extra}]"',
            name=error.name,
        ) from error
