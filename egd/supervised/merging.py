"""`merge`: one linear learner from several."""

import copy
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from egd._types import Floats, Settings
from egd.features.reader import VectorReader
from egd.storage.settings import encode_arguments
from egd.supervised.classes import Classes
from egd.supervised.classifier import LinearClassifier
from egd.supervised.linear import Linear
from egd.supervised.method import Coefficients, Method, merged
from egd.supervised.table import Order
from egd.updaters.rule import UNSIGNED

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
    copies = [copy.deepcopy(learner) for learner in given]  # which other threads cannot change
    _check_match(copies)
    first = max(copies, key=lambda learner: len(learner._reader.names.known))  # any with names
    models = [_by_columns_of(first, learner) for learner in copies]
    known = np.ones((len(copies), first._row_scores.size))
    if isinstance(first, LinearClassifier):
        models, known = _by_classes(first, copies, models)  # type: ignore[arg-type]
    if isinstance(first._table.model, Method):
        rows = [max(learner.n_seen, 1e-9) for learner in copies]  # it may hold given weights
    else:
        rows = [float(model.evidence.any() or model.intercept.any()) for model in models]
    result = merged(models, known * np.array(rows)[:, None])
    if first._table.rule.kind == UNSIGNED:  # two classes' one score may have been split or negated
        weights, intercept = np.maximum(result.weights, 0), np.maximum(result.intercept, 0)
        result = result._replace(weights=weights, intercept=intercept)
    first._start(result, sum(learner.n_seen for learner in copies))
    first._reader.absorb([learner._reader for learner in copies if learner is not first])
    return first


def _by_columns_of(first: Linear, learner: Linear) -> Coefficients:
    """Return a learner's weights, with its named columns where the first has them."""
    names, wanted = learner._reader.names.known, first._reader.names.known
    if not names or names == wanted:
        return learner._table.coefficients()
    if not isinstance(first._reader, VectorReader) or len(set(names)) < len(names):
        raise ValueError(
            f"learners must have their columns in one order, got {names!r} against {wanted!r}"
        )
    places, columns = {name: place for place, name in enumerate(names)}, np.arange(len(names))
    found, order = learner._table.coefficients(columns), [places[name] for name in wanted]
    kept = "features", "intercept"
    return found._replace(**{k: v[..., order] for k, v in found._asdict().items() if k not in kept})


def _by_classes(
    first: LinearClassifier, learners: Sequence[LinearClassifier], models: list[Coefficients]
) -> tuple[list[Coefficients], Floats]:
    """Give the first all the classes, and each model a score for each. Mark those that it had."""
    each, labels = [learner._classes for learner in learners], first._classes.index
    met = dict.fromkeys(label for classes in each for label in classes.labels)
    union = first._classes.joined(label for label in met if label not in labels)
    orders = [_order(classes, union) for classes in each]
    classes = Classes(union.labels, first._classes.is_open)
    first._take(classes, first._new_model(first.updater, len(orders[0].signs)))
    known = np.array([order.signs != 0 for order in orders], float)
    return [order.of_weights(model) for order, model in zip(orders, models, strict=True)], known


def _order(classes: Classes, union: Classes) -> Order:
    places = classes.places_in(union)
    if len(union) <= 2:
        return Order(np.zeros(1, np.int64), np.array([-1.0 if places[:1].any() else 1.0]))
    sources, signs = np.zeros(len(union), np.int64), np.zeros(len(union))
    if len(classes) > 2:
        sources[places], signs[places] = np.arange(len(places)), 1.0
    else:  # its one score was the difference of two
        signs[places] = [-0.5, 0.5][: len(places)]
    return Order(sources, signs)


def _check_match(learners: Sequence[Linear]) -> None:
    wanted: Settings = {}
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
