"""The public view of a table of weights."""

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._checks import LIMIT
from egd._types import Floats, Integers
from egd.updaters.shapes import spans_of
from egd.updaters.weight_table import WeightTable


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

    def __init__(self, _table: WeightTable, _layer: int = 0) -> None:
        if not isinstance(_table, WeightTable):
            raise TypeError("Weights come from updater.init(shape), or from a learner")
        self._table = _table
        self._layer = _layer

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the arrays."""
        return self._table.shapes[self._layer]

    @property
    def value(self) -> Floats:
        """The weights, ``positive - negative``. Assign to it to set them."""
        return self._snapshot(np.subtract(*self._halves()))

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
    def positive(self) -> Floats:
        """The positive halves, ``w+``. For an additive updater, ``max(value, 0)``."""
        return self._snapshot(self._halves()[0])

    @property
    def negative(self) -> Floats:
        """The negative halves, ``w-``. For an additive updater, ``max(-value, 0)``."""
        return self._snapshot(self._halves()[1])

    @property
    def _span(self) -> slice:
        return spans_of(self._table.shapes)[self._layer]

    def _halves(self) -> tuple[Floats, Floats]:
        with self._table.lock, np.errstate(under="ignore"):
            return self._table.current().split(self._span)

    def _snapshot(self, flat: Floats) -> Floats:
        flat.flags.writeable = False
        return flat.reshape(self.shape, order=self._table.order)

    def _flat_gradient(
        self, gradient: ArrayLike, indices: ArrayLike | None
    ) -> tuple[Floats, Integers]:
        """Return a gradient's entries, and their distinct positions in the table."""
        array, span, shape = _checks.floats(gradient, "gradient"), self._span, self.shape
        if indices is None:
            if array.shape != shape:
                raise ValueError(f"gradient must have shape {shape}, got {array.shape}")
            return array.ravel(self._table.order), np.arange(span.start, span.stop)
        positions, size = _checks.integers(indices, "indices"), span.stop - span.start
        if positions.shape != array.shape:
            raise ValueError(
                f"indices and gradient must have one shape, got {positions.shape} and {array.shape}"
            )
        outside = positions[(positions < 0) | (positions >= size)]
        if outside.size:
            raise IndexError(f"indices must be in [0, {size}), got {outside[0]}")
        distinct, inverse = np.unique(positions.ravel(), return_inverse=True)
        summed = np.bincount(inverse, array.ravel(), len(distinct))
        if self._table.order == "F":
            distinct = np.ravel_multi_index(np.unravel_index(distinct, shape), shape, order="F")
        return summed.astype(np.float64), distinct + span.start

    def __repr__(self) -> str:
        return f"<Weights of shape {self.shape} for {self._table.updater!r}>"
