"""The classes that a checkpoint may name. No name in a file is ever imported."""

from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

CLASSES: dict[str, Any] = {}


def register(kind: Class) -> Class:
    """Let checkpoints hold instances of exactly this class.

    Unless it is a learner or a dataclass, it has ``_saved()``, which returns a dict of what
    `settings.encode` takes, and a class method ``_from_saved(saved)``.
    """
    CLASSES[kind.__name__] = kind
    return kind


def built_in(kind: type) -> type[Any]:
    """Return the library's own class, which a user's subclass derives from."""
    return next(base for base in kind.__mro__ if base.__module__.partition(".")[0] == "egd")


def is_registered(value: object) -> bool:
    return CLASSES.get(type(value).__name__) is type(value)
