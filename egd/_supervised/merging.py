"""`merge`: one linear learner from several."""

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from egd._steps.fixed import FixedStep
from egd._storage.settings import encode_arguments
from egd._supervised.classifier import LinearClassifier
from egd._supervised.linear import Linear

Learner = TypeVar("Learner", bound=Linear)


def merge(learners: Iterable[Learner]) -> Learner:
    """Combine linear learners that learned from different data. They are not changed.

    Each weight is an average. With ``"auto"`` it is weighted by how much each learner saw of that
    feature. Otherwise the learners whose weight has moved count equally.

    Parameters
    ----------
    learners : iterable of LinearRegressor, or of LinearClassifier
        With the same settings. With ``classes=None`` they may have met different classes.

    Returns
    -------
    learner
        A new one, which can go on learning.

    Examples
    --------
    >>> import egd
    >>> first, second = (egd.LinearRegressor(2, egd.GD(0.5), fit_intercept=False) for _ in "ab")
    >>> _ = first.learn([1, 0], 4.0), second.learn([1, 1], 2.0)
    >>> egd.merge([first, second]).coef
    array([1.5, 1. ])
    """
    given = list(learners) if isinstance(learners, Iterable) else None
    if given is None or not all(isinstance(learner, Linear) for learner in given):
        raise TypeError(
            f"learners must be a sequence of LinearRegressor or LinearClassifier, got {learners!r}"
        )
    if not given:
        raise ValueError("learners is empty: merge needs at least one")
    copies: list[Any] = [copy.deepcopy(learner) for learner in given]
    _check_match(copies)
    known = _align_classes(copies)
    merged = max(copies, key=lambda learner: len(learner._reader.names.known))  # any with names
    shape, steps = merged.weights.shape, [learner._step for learner in copies]
    values = np.array([np.atleast_2d(learner.weights.value) for learner in copies])
    shares = _evidence(copies, values) * known
    shares = np.where(shares.any(axis=0), shares, known)
    merged.weights.value = (shares / shares.sum(axis=0) * values).sum(axis=0).reshape(shape)
    if not isinstance(merged._step, FixedStep):
        merged._renew_step()
        merged._step.absorb(steps)
    return merged


def _check_match(learners: list[Linear]) -> None:
    wanted: dict[str, Any] = {}
    for position, learner in enumerate(learners):
        settings = {k: v for k, v in learner._settings().items() if k != "_found"}
        parts = {name: settings[name] for name in ("features", "updater")}
        found = {"class": learner._built_in().__name__} | settings | encode_arguments(parts)
        if learner._reader.names.known:
            found["column names"] = learner._reader.names.known
        for name, value in found.items():
            if wanted.setdefault(name, value) != value:
                raise ValueError(
                    f"learners must match, but number {position} differs in its {name}: "
                    f"{value!r} against {wanted[name]!r}"
                )


def _align_classes(learners: list[Any]) -> np.ndarray:
    """Give classifiers the same classes, and mark the rows of weights that each had learned."""
    known = np.ones((len(learners), 1, 1))
    if not isinstance(learners[0], LinearClassifier):
        return known
    classes = tuple(dict.fromkeys(c for learner in learners for c in learner.classes))
    if len(classes) > 2:
        known = np.array([[[c in learner.classes] for c in classes] for learner in learners], float)
    for learner in learners:
        if learner.classes != classes:
            learner._adopt_classes(classes)
    return known


def _evidence(learners: list[Any], values: np.ndarray) -> np.ndarray:
    """Return how much each learner saw of each weight, as far as that is known."""
    first = learners[0]
    if not first._table.rule.geometry().free:  # unequal shares could break a fixed total
        return np.ones(values.shape)
    if not isinstance(first._step, FixedStep):
        return np.array([learner._step.evidence() for learner in learners])
    return (values != 0) | (first._strengths["l1"] > 0)
