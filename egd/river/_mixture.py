"""An ensemble of river regressors, mixed by `egd.Mixture`."""

import hashlib
import inspect
import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from river import base, linear_model, preprocessing

from egd import _checks, _state
from egd._types import Floats, Settings
from egd.mixture import Mixture

Row: TypeAlias = Mapping[Any, object]
_MOST_WAITING = 10_000  # forecasts that are kept for their labels, beyond the delay


class MixtureRegressor(base.Ensemble[base.Regressor], base.Regressor):
    """Mix any regressors by `egd.Mixture`, which needs no learning rate.

    The models are judged on what they forecast when `predict_one` was called, however late the
    label comes. A model that predicts None, NaN or infinity sits that row out, and still learns
    from it. Models may be added or removed as in a list.

    Parameters
    ----------
    models : sequence of regressors
        Two or more.
    loss, quantile, delay
        As for `egd.Mixture`. If equal rows wait for their labels, ``delay`` tells them apart.

    Examples
    --------
    >>> import egd.river
    >>> from river import dummy, stats
    >>> mean = dummy.StatisticRegressor(stats.Mean())
    >>> model = egd.river.MixtureRegressor([mean, egd.river.EGRegressor()])
    >>> for k in range(500):
    ...     model.learn_one({"k": k % 10}, 3.0 * (k % 10))
    >>> model.mixture.shares[1] > 0.95
    True
    """

    __module__ = "egd.river"

    def __init__(
        self,
        models: Iterable[base.Regressor],
        *,
        loss: Literal["squared", "quantile"] = "squared",
        quantile: float = 0.5,
        delay: int = 1,
    ) -> None:
        super().__init__(iter(models))
        # River sizes a model by following its references, but does not look inside an array.
        self._box = np.array([Mixture(len(self), loss=loss, quantile=quantile, delay=delay)])
        self._mixed = list(self)  # the models that its experts stand for
        # For the digest of each row that awaits a label: when it was forecast, and how.
        self._waiting: OrderedDict[bytes, list[tuple[int, Floats]]] = OrderedDict()

    def __setstate__(self, state: Settings) -> None:
        vars(self).update({"_mixed": list(state["data"]), "_waiting": OrderedDict()} | state)

    @property
    def mixture(self) -> Mixture:
        """The `egd.Mixture` underneath. Its experts are the positions in ``models``."""
        if list(map(id, self)) != list(map(id, self._mixed)):
            places = {id(model): k for k, model in enumerate(self._mixed)}
            self._box[0] = self._box[0]._rearranged([places.get(id(model)) for model in self])
            self._mixed, self._waiting = list(self), OrderedDict()
        return self._box[0]

    @property
    def loss(self) -> str:
        """The mixture's loss."""
        return self.mixture.loss

    @property
    def quantile(self) -> float:
        """The mixture's quantile."""
        return self.mixture.quantile

    @property
    def delay(self) -> int:
        """The mixture's delay."""
        return self.mixture.delay

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in _state.export(self.mixture._parts()).values())

    def learn_one(self, x: Row, y: float, w: float = 1.0) -> None:  # type: ignore[override]
        """Judge the models by what they forecast for ``x``, and then let each learn from it.

        The weight ``w`` counts in the judging, and goes to the models that take one. A row of
        weight 0 is passed over.
        """
        label, weight = _checks.number(y, "y"), _checks.number(w, "w", 0, 1e50)
        mixture, forecasts = self.mixture, self._issued(x)
        if weight:
            mixture._one(self._forecasts(x) if forecasts is None else forecasts, label, weight)
            for model in self:
                weighted = weight != 1 and _takes_weight(model)
                model.learn_one(x, label, **({"w": weight} if weighted else {}))  # type: ignore[arg-type]

    def predict_one(self, x: Row) -> float:  # type: ignore[override]
        """Return the mix of the models' predictions."""
        mixture, forecasts = self.mixture, self._forecasts(x)
        most = _MOST_WAITING + mixture.delay
        queue = self._waiting.setdefault(key := _digest(x), [])
        queue.append((mixture.n_seen, forecasts))
        del queue[: -2 * mixture.delay]
        self._waiting.move_to_end(key)
        if len(self._waiting) > most:
            self._waiting.popitem(last=False)
        return mixture.predict(forecasts)

    def _issued(self, x: Row) -> Floats | None:
        """Take the forecasts that a label answers: the latest a delay old, or else the first."""
        if not (queue := self._waiting.get(key := _digest(x))):
            return None
        due = self.mixture.n_seen + 1 - self.delay
        latest = max((time for time, _ in queue if time <= due), default=0)
        queue[:] = [entry for entry in queue if entry[0] >= latest]
        if len(queue) == 1:
            del self._waiting[key]
        return queue.pop(0)[1]

    def _forecasts(self, x: Row) -> Floats:
        forecasts = (model.predict_one(x) for model in self)  # type: ignore[arg-type]
        finite = [f if f is not None and math.isfinite(f) else np.nan for f in forecasts]
        return np.array(finite, float)

    @classmethod
    def _unit_test_params(cls) -> Iterator[Settings]:
        kinds = linear_model.LinearRegression, linear_model.PARegressor
        yield {"models": [preprocessing.StandardScaler() | kind() for kind in kinds]}


def _digest(x: Row) -> bytes:
    """Name a row by its contents, since river hands `learn_one` a copy of it."""
    return hashlib.blake2b(repr(sorted(map(repr, x.items()))).encode(), digest_size=16).digest()


def _takes_weight(model: base.Regressor) -> bool:
    parameters = inspect.signature(model.learn_one).parameters.values()
    return any(p.name == "w" or p.kind is p.VAR_KEYWORD for p in parameters)
