"""Constructor arguments that can be read back, but not changed."""

from typing import Any


def argument(name: str, doc: str) -> Any:  # noqa: ANN401
    """Return a property that reads one of a learner's ``_settings()``."""

    def refuse(learner: object, value: object) -> None:
        raise AttributeError(f"{name} cannot be changed: build a learner with {name}=...")

    return property(lambda learner: learner._settings()[name], refuse, doc=doc)
