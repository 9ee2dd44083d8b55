"""The public view of a table of weights."""

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._updaters.rule import LIMIT
from egd._updaters.table import Table, spans_of


class Weights:
    """An array of weights, with all the state that its updater needs.

    Get one from `Updater.init` or from a learner's ``weights``. The arrays that it returns are
    read-only float64 snapshots, and reading one never changes a later result.

    Examples
    --------
    >>> import egd
    >>> weights = egd.EG(0.1, magnitude=2.0).init(1)
    >>> weights.value = [3.0]
    >>> weights.positive, weights.negative
    (array([4.]), array([1.]))
    """

    __slots__ = ("_layer", "_table")

    def __init__(self, _table: Table, _layer: int = 0) -> None:
        if not isinstance(_table, Table):
            raise TypeError("Weights come from updater.init(shape), or from a learner")
        self._table = _table
        self._layer = _layer

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the arrays."""
        return self._table.shapes[self._layer]

    @property
    def value(self) -> np.ndarray:
        """The weights, ``positive - negative``. Assign to it to set them."""
        with self._table.lock, np.errstate(under="ignore"):
            return self._snapshot(self._table.values(self._layer))

    @value.setter
    def value(self, value: ArrayLike) -> None:
        array = _checks.floats(value, "value")
        if array.ndim and array.shape != self.shape:
            raise ValueError(f"value must have shape {self.shape}, got {array.shape}")
        if np.abs(array).max() >= LIMIT:
            raise ValueError(f"value must be below {LIMIT} in size, got {np.abs(array).max()}")
        array = np.broadcast_to(array, self.shape)
        with self._table.lock:
            self._table.assign(self._layer, array)

    @property
    def positive(self) -> np.ndarray:
        """The positive halves, ``w+``. For an additive updater, ``max(value, 0)``."""
        return self._snapshot(self._halves()[0])

    @property
    def negative(self) -> np.ndarray:
        """The negative halves, ``w-``. For an additive updater, ``max(-value, 0)``."""
        return self._snapshot(self._halves()[1])

    @property
    def _span(self) -> slice:
        return spans_of(self._table.shapes)[self._layer]

    def _halves(self) -> tuple[np.ndarray, np.ndarray]:
        with self._table.lock, np.errstate(under="ignore"):
            return self._table.current().halves(self._span)

    def _snapshot(self, flat: np.ndarray) -> np.ndarray:
        flat.flags.writeable = False
        return flat.reshape(self.shape, order=self._table.order)

    def __repr__(self) -> str:
        return f"<Weights of shape {self.shape} for {self._table.updater!r}>"
