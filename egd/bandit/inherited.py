"""The weights of a bandit from an older checkpoint, which hand over to the filters by degrees."""

import numpy as np

from egd import _checks
from egd._types import Arrays, Floats, Integers
from egd.bandit.entries import Entries


class Inherited:
    """It holds nothing in a new bandit, and nothing once the handover has taken its ``rounds``."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}

    def blend(
        self, context: Entries, labels: Integers, seen: float, rewards: Floats, widths: Floats
    ) -> None:
        """Move the old actions' ``rewards`` towards the old predictions, and narrow ``widths``."""
        columns, weights = self.arrays["columns"], self.arrays["weights"]
        row, old = slice(*context.bounds[:2]), labels < len(weights)
        indices, values = context.indices[row], context.values[row]
        places = np.searchsorted(columns[:-1], indices)
        x = np.append(values * (columns[places] == indices), 1.0)
        predictions = weights[np.ix_(labels[old], np.append(places, -1))] @ x
        share = seen / self.arrays["rounds"][0]
        rewards[old] = share * rewards[old] + (1 - share) * predictions
        widths[old] *= max(share, 1 / self.arrays["rounds"][0])

    def expire(self, seen: float) -> None:
        if self.arrays and seen >= self.arrays["rounds"][0]:
            self.arrays = {}

    def export(self) -> Arrays:
        return self.arrays

    def restore(self, arrays: Arrays) -> None:
        """``weights`` has a column for each of the sorted ``columns``, the intercept's last."""
        if arrays:
            names = "columns", "weights", "rounds"
            self.arrays = {name: _checks.floats(arrays[name], name).copy() for name in names}
            columns, weights, rounds = self.arrays.values()
            fits = weights.ndim == 2 and weights.shape[1:] == columns.shape != (0,)
            if not (fits and rounds.shape == (1,) and rounds[0] > 0):
                raise ValueError("its inherited weights do not fit their columns and rounds")
