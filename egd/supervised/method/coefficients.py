"""A linear model as plain numbers: what the method shows, starts from, and merges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from egd import _state
from egd._jit import kernel
from egd._types import Flags, Floats, Integers
from egd.features.rows import Rows


class Coefficients(NamedTuple):
    """The weights of some features, in raw units. A matrix has a row for each score.

    A score is ``intercept``, plus ``weights * x`` for each entry of the row, plus ``presence`` for
    each entry that is a named number. An ``x`` counts as at most ``reach`` from ``usual``.
    """

    features: Integers  # distinct and sorted
    weights: Floats
    intercept: Floats
    presence: Floats
    numbers: Flags  # which features are named numbers
    usual: Floats  # the value that a feature is centred on, or 0
    spread: Floats  # its scale about that, or 0 if it has never varied
    reach: Floats
    share: Floats  # of the rows that a named number is in, or 1
    evidence: Floats  # about how many rows each weight rests on

    @classmethod
    def of(cls, features: Integers, weights: Floats, intercept: Floats) -> "Coefficients":
        """Return a plain linear model, of which nothing else is known."""
        none, numbers = np.zeros(weights.shape), np.zeros(len(features), bool)
        return cls(
            features,
            weights,
            intercept,
            presence=none.copy(),
            numbers=numbers,
            usual=none.copy(),
            spread=none.copy(),
            reach=none + np.inf,
            share=none + 1.0,
            evidence=1.0 * (weights != 0),
        )

    def on(self, features: Integers) -> "Coefficients":
        """Return the same model for other sorted features. A new one has the weight 0."""
        _, ours, theirs = np.intersect1d(self.features, features, True, return_indices=True)
        other = self.of(features, np.zeros((len(self.weights), len(features))), self.intercept)
        for name in set(self._fields) - {"features", "intercept"}:
            getattr(other, name)[..., theirs] = getattr(self, name)[..., ours]
        return other

    def plus(self, given: "Coefficients", rows: Floats) -> "Coefficients":
        """Return this model with another added to the scores for which ``rows`` is 1."""
        features = np.union1d(self.features, given.features)
        found, given = self.on(features), given.on(features)
        for own, other in (found.weights, given.weights), (found.presence, given.presence):
            own += other * rows[:, None]
            own[np.abs(own) < 1e-6 * np.abs(other)] = 0.0  # a penalty's zero, but for rounding
        found.evidence[:] += given.evidence * rows[:, None]
        found.reach[rows > 0] = np.inf
        unseen = (found.spread == 0) & (found.usual == 0) & ~found.numbers
        for name in "usual", "spread", "share":
            np.copyto(getattr(found, name), getattr(given, name), where=unseen)
        intercept = found.intercept + given.intercept * rows
        return found._replace(intercept=intercept, numbers=found.numbers | given.numbers)

    def with_blank_scores(self, before: int, after: int) -> "Coefficients":
        """Return this model with more scores, whose weights are 0."""
        sizes, zeros = [(before, after), (0, 0)], {"weights", "intercept", "presence", "evidence"}
        return self._replace(
            **{
                name: np.pad(array, sizes[: array.ndim], "constant" if name in zeros else "edge")
                for name, array in self._asdict().items()
                if name not in ("features", "numbers")
            }
        )


class Given(NamedTuple):
    """Weights from elsewhere, as kernels take them. They stand in for the base."""

    places: Integers  # the row of each feature, or 0
    weights: Floats  # (row, weight or presence, score); the last row is the intercept's

    @classmethod
    def of(cls, known: Coefficients | None, n_features: int) -> "Given":
        if known is None:
            return cls(np.zeros(0, np.int32), np.zeros((0, 2, 0)))
        places = _state.zeros(n_features, np.int32)
        places[known.features] = 1 + np.arange(len(known.features))
        weights = _state.zeros((len(known.features) + 2, 2, len(known.intercept)))
        weights[1:-1, 0], weights[1:-1, 1] = known.weights.T, known.presence.T
        weights[-1, 0] = known.intercept
        return cls(places, weights)


@kernel
def score_given(given: Given, rows: Rows, scores: Floats) -> None:
    for t in range(len(scores)):
        start = rows.bounds[t]
        for k in range(scores.shape[1]):
            score = given.weights[-1, 0, k]
            for e in range(start, rows.bounds[t + 1]):
                place = given.places[e - start if rows.is_dense else rows.indices[e]]
                score += given.weights[place, 0, k] * rows.values[e]
                if len(rows.numbers) and rows.numbers[e]:
                    score += given.weights[place, 1, k]
            scores[t, k] = score


def merged(models: Sequence[Coefficients], rows: Floats) -> Coefficients:
    """Average models by the evidence for each weight.

    ``rows[m, k]`` is how many rows model ``m`` learned for score ``k``, or 0 if it lacks the class.
    """
    features = np.unique(np.concatenate([model.features for model in models]))
    models = [model.on(features) for model in models]

    def stacked(name: str) -> Floats:
        return np.array([np.atleast_2d(getattr(model, name)) for model in models], float)

    weights, usual, numbers = stacked("weights"), stacked("usual"), stacked("numbers") > 0
    evidence = stacked("evidence") * (rows > 0)[:, :, None]
    # A weight is averaged as a slope about its usual value, which may be far from 0.
    steps = np.where(numbers, stacked("presence") + weights * usual, 0.0)
    levels = np.array([model.intercept for model in models]) + (~numbers * weights * usual).sum(2)
    seen = np.where(numbers.any(axis=0), numbers * stacked("share"), 1.0)
    known = seen * rows[:, :, None]
    centres, slopes = _mean(usual, known), _mean(weights, evidence)
    named = np.asarray(numbers.any(axis=(0, 1)))
    presence = named * (_mean(steps, known) - slopes * centres)
    offsets = np.where(named, 0.0, slopes * centres)
    model = Coefficients.of(features, slopes, _mean(levels, rows) - offsets.sum(axis=1))
    return model._replace(
        presence=presence,
        numbers=named,
        usual=centres,
        spread=stacked("spread").max(axis=0),
        share=_mean(seen, rows[:, :, None]),
        evidence=evidence.sum(axis=0),
    )


def _mean(values: Floats, weights: Floats) -> Floats:
    """Return a weighted mean along the first axis, or 0 where there is no weight."""
    total = weights.sum(axis=0)
    return (values * (weights / np.where(total > 0, total, 1.0))).sum(axis=0)
