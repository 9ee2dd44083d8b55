"""`merge`: one linear learner from several."""

import copy
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from egd.features.reader import VectorReader
from egd.supervised.steps.base import Shard
from egd.storage.settings import encode_arguments
from egd.supervised.classifier import LinearClassifier
from egd.supervised.linear import Linear
from egd.supervised.linear_table import LinearTable

Learner = TypeVar("Learner", bound=Linear)


def merge(learners: Iterable[Learner]) -> Learner:
    """Combine linear learners that learned from different data. They are not changed.

    Each weight is an average. With an adaptive step size it is weighted by how much each learner
    saw of that feature. Otherwise the learners whose weight has moved count equally.

    Parameters
    ----------
    learners : iterable of LinearRegressor, or of LinearClassifier
        With the same settings. With ``classes=None`` they may have met different classes, and
        named columns may differ in their order.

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
    first = max(copies, key=lambda learner: len(learner._reader.names.known))  # any with names
    merged = copy.deepcopy(first)
    table, tables = merged._table, [learner._table for learner in copies]
    orders = [_order(first, learner) for learner in copies]
    used = [
        np.argsort(order)[own.parts.layout.columns()]
        for own, order in zip(tables, orders, strict=True)
    ]
    columns = np.unique(np.concatenate(used))
    values = np.array([own.read(order[columns]) for own, order in zip(tables, orders, strict=True)])
    shards = [
        Shard(own.parts.step, order, own.parts.layout.positions(table.outputs, order[columns]))
        for own, order in zip(tables, orders, strict=True)
    ]
    evidence = _evidence(table, shards, columns, values) * known
    shares = np.where(evidence.any(axis=0), evidence, known)
    table.write((shares / shares.sum(axis=0) * values).sum(axis=0), columns)
    positions = table.parts.layout.positions(table.outputs, columns)
    table.parts.step.absorb(shards, positions, evidence.sum(axis=0))
    table.seen[0] = sum(learner.n_seen for learner in copies)
    if table.parts.average is not None:
        table.parts.average.settle(table.seen)
    merged._reader.absorb([learner._reader for learner in copies if learner is not first])
    return merged


def _order(first: Linear, learner: Linear) -> np.ndarray:
    """Return a learner's column for each of the first's."""
    order, names = np.arange(first._table.task.layout.width), learner._reader.names.known
    if names and names != first._reader.names.known:
        if not isinstance(first._reader, VectorReader) or len(set(names)) < len(names):
            raise ValueError(
                f"learners must have their columns in one order, got {names!r} against "
                f"{first._reader.names.known!r}"
            )
        places = {name: place for place, name in enumerate(names)}
        order[: len(names)] = [places[name] for name in first._reader.names.known]
    return order


def _check_match(learners: list[Linear]) -> None:
    wanted: dict[str, Any] = {}
    for position, learner in enumerate(learners):
        settings = {k: v for k, v in learner._settings().items() if k != "_found"}
        parts = {name: settings[name] for name in ("features", "updater")}
        found = {"class": learner._built_in().__name__} | settings | encode_arguments(parts)
        if learner._reader.names.known:
            found["column names"] = sorted(learner._reader.names.known, key=repr)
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


def _evidence(
    table: LinearTable, shards: list[Shard], columns: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return how much each learner saw of each weight, as far as that is known."""
    counts = [shard.method.evidence(shard, columns) for shard in shards]
    if counts[0] is not None:
        return np.array(counts)
    if not table.rule.geometry().free:  # unequal shares could break a fixed total
        return np.ones(values.shape)
    return (values != 0) | (table.task.l1 > 0)
