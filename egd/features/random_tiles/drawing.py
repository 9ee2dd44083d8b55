"""How random tilings are drawn from the columns of a sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._types import Floats, Integers

MOST_ROWS = 20_000  # of a sample; more would not change the draw much
_MOST_COLUMNS = 4  # in one tiling
_RESOLUTIONS = np.array([0.5, 1.0, 2.0, 4.0])
_BINS = 16  # for a number, to judge what it says about the target
_MOST_CLASSES = 32
_FLOOR = 0.02  # a column that says nothing alone may still matter with others
_SCALE = 1.0


class Column(NamedTuple):
    """One axis that tilings can cut."""

    key: str | int  # its name, or its position in a vector
    kind: str  # "number", "category", or the part of a date, such as "hour"
    centre: float = 0.0
    scale: float = 0.0  # 0 if it never varied

    @classmethod
    def of(cls, key: str | int, cells: Floats, is_category: bool) -> "Column":
        """Measure a column by medians, which one wild cell cannot move."""
        present = cells[~np.isnan(cells)]
        if is_category or not len(present):
            return cls(key, "category" if is_category else "number")
        centre = _median(present)
        with np.errstate(over="ignore"):
            distances = np.minimum(abs(present[present != centre] - centre), _checks.LIMIT)
        return cls(key, "number", centre, _SCALE * _median(distances) if len(distances) else 0.0)


def draw_cuts(chances: Floats, tilings: int, rng: np.random.Generator) -> Floats:
    """Return a row for each column of each tiling: the two, the resolution and the offset."""
    cuts = []
    for tiling in range(tilings):
        count = min(tiling % _MOST_COLUMNS + 1, len(chances))
        resolution = _RESOLUTIONS[tiling // _MOST_COLUMNS % len(_RESOLUTIONS)]
        # The first to finish a race is a draw without replacement.
        columns = np.argsort(rng.exponential(size=len(chances)) / chances)[:count]
        cuts += [(column, tiling, resolution, rng.random()) for column in columns]
    return np.reshape(cuts, (-1, 4))


def as_targets(y: ArrayLike, length: int) -> Floats:
    """Return a row for each output of ``y``, or for each of its commonest classes."""
    given = np.asarray(y)
    if given.ndim not in (1, 2):
        raise ValueError(f"y must have one target for each row of X, got shape {given.shape}")
    _checks.same_length("y", len(given), length)
    given = given.reshape(length, -1)
    if given.dtype.kind == "O" and not any(isinstance(item, str) for item in given.flat):
        given = _checks.real_array(given, "y")
    if given.dtype.kind in "biuf":
        given = _checks.floats(given, "y")
        if given.shape[1] > 1 or len(np.unique(given)) > _MOST_CLASSES:
            return _standardised(given.T)
    else:
        given = given.astype(str)
    classes, counts = np.unique(given[:, 0], return_counts=True)
    return given[:, 0] == classes[np.argsort(-counts, kind="stable")[:_MOST_CLASSES], None]


def chances_of(columns: Sequence[Column], cells: Floats, targets: Floats) -> Floats:
    """Weigh each column by the share of the targets' variance that its bins explain."""
    targets = targets - targets.mean(axis=1, keepdims=True)
    total, length = np.square(targets).sum(), targets.shape[1]
    shares = np.zeros(len(columns))
    for c, column in enumerate(columns if total else ()):
        bins = _bins(cells[c], column.kind == "number")
        counts = np.bincount(bins)
        sums = np.array([np.bincount(bins, target) for target in targets])
        explained = (np.square(sums) / np.maximum(counts, 1)).sum() / total
        # Bins explain some by chance: this is its mean and two standard deviations.
        freedom = np.count_nonzero(counts) - 1
        shares[c] = explained - (freedom + 2 * np.sqrt(2 * freedom)) / (length - 1)
    return np.maximum(shares, 0.0) ** 0.25 + _FLOOR


def _standardised(outputs: Floats) -> Floats:
    """Give each output the same say, whatever its units."""
    outputs = outputs / np.maximum(abs(outputs).max(axis=1, keepdims=True), 1 / _checks.LIMIT)
    spreads = outputs.std(axis=1, keepdims=True)
    return np.divide(outputs, spreads, out=np.zeros_like(outputs), where=spreads > 0)


def _bins(cells: Floats, is_number: bool) -> Integers:
    """Return each cell's bin. Gaps have one of their own."""
    edges = np.sort(cells)
    if is_number:
        edges = edges[np.arange(1, _BINS) * len(edges) // _BINS]
    return np.where(np.isnan(cells), 0, 1 + np.searchsorted(np.unique(edges), cells))


def _median(values: Floats) -> float:
    """Return the lower median, which is one of the values and so cannot overflow."""
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])
