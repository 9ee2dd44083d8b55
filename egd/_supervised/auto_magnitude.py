"""``magnitude="auto"``: how large, and how sparse, the weights on standardised inputs are."""

import math

import numpy as np

from egd._compile.intrinsics import at
from egd._compile.jit import kernel, reduction
from egd._features.rows import Row
from egd._supervised.auto_columns import HUGE, TINY, Columns
from egd._supervised.auto_pace import blend
from egd._updaters.rule import Rule

_ACTIVE, _SUM, _SQUARES, _BULK = range(4)


def new_profile() -> np.ndarray:
    """Return running sums, over the active weights of one output, of 1, size and size squared."""
    return np.zeros(4)


@reduction
def _sums(rule: Rule, columns: Columns, start: int, row: Row) -> tuple[float, float, float]:
    active = total = squares = 0.0
    for k in range(len(row.values)):
        j = at(row.column(k))
        # A constant column is not counted, and one that is nearly so hardly is.
        presence = min(4.0 * abs(row.values[k] - columns.centre[j]) * columns.inverse[j], 1.0)
        size = min(abs(rule.value(start + row.column(k))) * columns.scale[j], 1e140)
        active += presence
        total += presence * size
        squares += presence * size * size
    return active, total, squares


@kernel
def measure(
    profile: np.ndarray, rule: Rule, columns: Columns, starts: range, row: Row, newest: float
) -> None:
    """Add the weights that a row activates, in the outputs that begin at ``starts``."""
    active = total = squares = 0.0
    for start in starts:
        active, one_total, one_squares = _sums(rule, columns, start, row)
        total += one_total / len(starts)
        squares += one_squares / len(starts)
    rate = max(min(active / 50.0, 1.0), newest)  # enough rows to see about 50 weights
    blend(profile, _ACTIVE, active, rate)
    blend(profile, _SUM, total, rate)
    blend(profile, _SQUARES, squares, rate)
    power = profile[_ACTIVE] * profile[_SQUARES]
    # 1 if the weights are all of one size, 2/pi if they are normal, and near 0 if they are sparse.
    density = min(profile[_SUM] ** 2 / power, 1.0) if power > 1e-290 else 1.0
    profile[_BULK] = profile[_SUM] * (0.4 + 2.3 * density * math.sqrt(density))


@kernel
def level_and_bulk(profile: np.ndarray, error: float) -> tuple[float, float]:
    """Return the magnitude and the size of an unremarkable weight, given that of the errors."""
    each = 1.0 / max(profile[_ACTIVE], 0.1)
    level = (2.5 * profile[_BULK] + 0.4 * error) * each
    bulk = (profile[_BULK] + 0.08 * error) * each
    return min(max(level, TINY), HUGE), max(bulk, TINY)


@kernel
def emphasis(prominence: float) -> float:
    """Return the factor on the log-step of a weight that is so many times an unremarkable one.

    EG alone is slow to tell a large weight from the rest if its magnitude is large, and favours
    weights that are large by chance if it is small. This hastens the few, and not the bulk.
    """
    return min(max(1.4 * prominence - 0.7, 1.0), 5.8)
