"""Constructor arguments that can be read back, but not changed."""

from typing import Any

import numpy as np


def argument(name: str, doc: str) -> Any:
    """Return a property that reads one of a learner's ``_settings()``.

    A user's subclass may assign it before it calls ``__init__``, or assign the value that it has.
    """

    def read(learner: Any) -> Any:
        own = vars(learner)
        return own[name] if name in own else learner._settings()[name]

    def assign(learner: Any, value: Any) -> None:
        if "_lock" not in vars(learner):
            vars(learner)[name] = value
        elif value is not (setting := read(learner)) and not np.array_equal(value, setting):
            raise AttributeError(f"{name} cannot be changed: build a learner with {name}=...")

    return property(read, assign, doc=doc)
