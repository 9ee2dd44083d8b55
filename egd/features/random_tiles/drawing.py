"""How random tilings are drawn from the columns of a sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._types import Floats, Integers

_MOST_COLUMNS = 4  # in one tiling
_RESOLUTIONS = 0.5, 1.0, 2.0, 4.0
_BINS = 16  # for a number, to judge what it says about the target
_MOST_CLASSES = 32
_PARTNERS = 3  # the best columns, together with each of which every other is judged too
_FLOOR = 0.05  # shared by all columns, since one that says nothing alone may matter with others


class Column(NamedTuple):
    """One axis that tilings can cut."""

    key: str | int  # its name, or its position in a vector
    kind: str  # "number", "category", or the part of a date, such as "hour"
    centre: float
    scale: float  # 0 if it never varied

    @classmethod
    def of(cls, key: str | int, kind: str, cells: Floats) -> "Column":
        """Measure a column by medians, which one wild cell cannot move."""
        present = cells[~np.isnan(cells) & (kind != "category")]
        centre = _median(present)
        with np.errstate(over="ignore"):
            distances = np.minimum(abs(present[present != centre] - centre), _checks.LIMIT)
        return cls(key, kind, centre, _median(distances))


def draw_cuts(weights: Floats, tilings: int, rng: np.random.Generator) -> list[list[float]]:
    """List each tiling's cuts: a column, the tiling, a resolution, an offset and a stride."""
    cuts, chances = [], weights + _FLOOR / max(len(weights), 1)
    for tiling in range(tilings):
        resolution = _RESOLUTIONS[tiling // _MOST_COLUMNS % len(_RESOLUTIONS)]
        # The first to finish a race are a draw without replacement.
        order = np.argsort(rng.exponential(size=len(chances)) / chances)
        for column in order[: tiling % _MOST_COLUMNS + 1].tolist():
            cuts.append([column, tiling, resolution, rng.random(), int(rng.integers(2**32)) | 1])
    return cuts


def as_targets(y: ArrayLike, length: int) -> Floats:
    """Return a row of mean 0 for each output of ``y``, or for each of its commonest classes."""
    given = np.asarray(y)
    if given.ndim not in (1, 2):
        raise ValueError(f"y must have one target for each row of X, got shape {given.shape}")
    _checks.same_length("y", len(given), length)
    is_text = given.dtype.kind in "OUST" and any(isinstance(v, str | bytes) for v in given.flat)
    given = (given.astype(str) if is_text else _checks.floats(given, "y")).reshape(length, -1)
    classes, counts = np.unique(given, return_counts=True)
    if is_text or (given.shape[1] == 1 and len(classes) <= _MOST_CLASSES):
        targets = given[:, 0] == classes[np.argsort(-counts, kind="stable")[:_MOST_CLASSES], None]
    else:  # each output has the same say, whatever its units
        targets = (given / np.maximum(abs(given).max(axis=0), 1 / _checks.LIMIT)).T
        targets /= np.maximum(targets.std(axis=1, keepdims=True), 1e-15)
    return targets - targets.mean(axis=1, keepdims=True)


def bins_of(column: Column, cells: Floats) -> Integers:
    """Return each cell's bin. Gaps have one of their own."""
    edges = np.sort(cells)
    if column.kind == "number":
        edges = edges[np.arange(1, _BINS) * len(edges) // _BINS]
    return np.where(np.isnan(cells), 0, 1 + np.searchsorted(np.unique(edges), cells))


def relevances(bins: Sequence[Integers], targets: Floats) -> Floats:
    """Weigh each column by what its bins explain, alone or within the bins of a partner."""
    shares = [_shares(bins, np.zeros(targets.shape[1], int), targets)]
    shares += [_shares(bins, bins[c], targets) for c in np.argsort(shares[0])[-_PARTNERS:]]
    return np.max(shares, axis=0).clip(0) ** 0.5


def _shares(bins: Sequence[Integers], partner: Integers, targets: Floats) -> Floats:
    """Return the share of the targets' variance that each column adds to a partner's."""
    length, groups, shares = len(partner), np.bincount(partner), []
    rest = [own - (np.bincount(partner, own) / groups.clip(1))[partner] for own in targets]
    noise = np.square(rest).sum() / max(length - np.count_nonzero(groups), 1)
    for own in bins:
        pairs = (own * len(groups) + partner) % (4 * length)  # two identifiers have too many
        counts = np.bincount(pairs)
        explained = sum((np.bincount(pairs, row) ** 2 / counts.clip(1)).sum() for row in rest)
        # Bins explain some by chance: this is its mean and three standard deviations.
        freedom = max(int(np.count_nonzero(counts) - np.count_nonzero(groups)), 0)
        shares.append(explained - noise * (freedom + 3 * np.sqrt(2 * freedom)))
    return np.array(shares) / (np.square(targets).sum() or 1.0)


def _median(values: Floats) -> float:
    """Return the lower median, which is one of the values and so cannot overflow; or 0."""
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else 0.0
