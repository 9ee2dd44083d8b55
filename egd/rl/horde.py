"""Many TD predictions from one set of features."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._arguments import argument
from egd._intrinsics import flush_denormals, restore_denormals
from egd._compile.parcel import Parcel, opened
from egd.features.reader import fill
from egd.rl import batches
from egd.rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, TRUNCATED, Critic
from egd.rl.learner import CriticLearner
from egd.rl.settings import Correction, Trace
from egd.rl.traces import Traces
from egd.rl.traces.dense import DenseTraces
from egd.rl.traces.shared import BYTES_A_PREDICTION, SharedTraces
from egd._steps import choose
from egd.updaters.base import Updater
from egd.updaters.eg import EG
from egd.updaters.elementwise import Elementwise


class _Contents(NamedTuple):
    critic: Critic


class Horde(CriticLearner):
    """Many `TD` learners that see the same states, and share each pass over the features.

    Each prediction has its own cumulant, in place of a reward, and may have its own discount,
    trace decay, importance ratio and terminations. The weights have shape
    ``(n_predictions, n_features)``, and each row is what a separate `TD` would have learned.

    Parameters
    ----------
    features : int or callable
        As for `TD`.
    n_predictions : int
        The number of predictions.
    updater : Updater
        The update rule. One of your own is handed all the rows at once.
    gamma, lam : float or array_like
        The discount and the trace decay, in [0, 1]: one value, or one for each prediction.
    trace, correction : str, optional
        As for `TD`.
    average_reward : bool
        As for `TD`. `reward_rate` then has an entry for each prediction.
    initial_value : float or array_like
        As for `TD`: one value, or one for each prediction.

    References
    ----------
    Sutton and others (2011), Horde: a scalable real-time architecture for learning knowledge from
    unsupervised sensorimotor interaction.

    Examples
    --------
    >>> import egd
    >>> horde = egd.Horde(egd.OneHot(1), 3, egd.GD(0.1), gamma=[0.0, 0.5, 0.9])
    >>> errors = horde.learn_many([0] * 1000, [[1.0, 1.0, 1.0]] * 1000, [0] * 1000)
    >>> horde.predict(0).round(1)
    array([ 1.,  2., 10.])
    """

    _positional = 3
    _n_predictions: int

    correction = argument("correction", "The off-policy correction, or None.")

    def __init__(
        self,
        features: Any,
        n_predictions: int,
        updater: Updater = EG(),
        *,
        gamma: ArrayLike = 1.0,
        lam: ArrayLike = 0.9,
        trace: Trace | None = None,
        correction: Correction | None = None,
        average_reward: bool = False,
        initial_value: ArrayLike = 0.0,
    ) -> None:
        self._n_predictions = count = _checks.integer(n_predictions, "n_predictions", 1)
        _checks.fits_in_memory(count, BYTES_A_PREDICTION, "the table of predictions", "use fewer")
        super().__init__(
            features,
            (count,),
            updater,
            gamma=gamma,
            lam=lam,
            trace=trace,
            correction=correction,
            average_reward=average_reward,
            initial_value=initial_value,
        )

    @property
    def n_predictions(self) -> int:
        """The number of predictions."""
        return self._n_predictions

    def learn(
        self,
        state: Any,
        cumulants: ArrayLike,
        next_state: Any,
        *,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        gamma: ArrayLike | None = None,
        rho: ArrayLike = 1.0,
    ) -> np.ndarray:
        """Learn from one transition.

        Parameters
        ----------
        state, next_state
            The transition. If every prediction is ``terminated``, ``next_state`` is not read.
        cumulants : array_like
            What each prediction sums, as `TD` sums rewards.
        terminated, truncated, gamma, rho
            As in `TD.learn`: each is one value, or one for each prediction.

        Returns
        -------
        ndarray
            The TD errors.

        Raises
        ------
        DivergenceError
            If a prediction would overflow. It is named, none moves, and all traces are cleared.
        """
        ending, ended = CONTINUING, False
        if terminated is not False or truncated is not False:
            stopped, cut = (
                self._flags(terminated, "terminated"),
                self._flags(truncated, "truncated"),
            )
            ending = np.where(stopped, TERMINATED, np.where(cut, TRUNCATED, CONTINUING))  # type: ignore[assignment]
            ended = bool(np.all(stopped))
        gamma = (
            OWN_GAMMA if gamma is None else self._undiscounted(self._numbers(gamma, "gamma", 0, 1))
        )
        rho = self._numbers(rho, "rho", 0)
        with self._lock:
            now, rewards = self._critic.now, self._cumulants(cumulants)
            now["reward"], now["ending"], now["gamma"], now["rho"] = rewards, ending, gamma, rho
            off_path = self._take(_transition, state, next_state, ended)
            self._reader.target_names.remember(cumulants)
            if off_path:
                self._critic.path.warn()
            return now["td_error"].copy()

    def learn_many(
        self,
        states: Any,
        cumulants: ArrayLike,
        next_states: Any,
        *,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        gamma: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        output: Literal["error", "prediction"] = "error",
    ) -> np.ndarray:
        """Learn from transitions in order, as a loop over `learn` would, in compiled code.

        Parameters
        ----------
        states, cumulants, next_states
            One row for each transition.
        terminated, truncated, gamma, rho : array_like, optional
            Each is one value, one for each row, one for each prediction, or a matrix like
            ``cumulants``. With as many rows as predictions, a vector has one for each row; as
            that is doubtful for ``gamma``, give it the shape ``(rows, 1)`` or ``(1, rows)``.
        output : {"error", "prediction"}
            What to return.

        Returns
        -------
        ndarray of shape (rows, n_predictions)
            The TD errors, or each state's predictions before its step.
        """
        given = {"terminated": terminated, "truncated": truncated, "gamma": gamma, "rho": rho}
        named = "cumulants", cumulants
        return batches.learn_many(self, states, named, next_states, given, output)

    def predict(self, state: Any) -> np.ndarray:
        """Return every prediction for a state."""
        return self._values(state)

    def predict_many(self, states: Any) -> np.ndarray:
        """Return one row of predictions for each of a batch of states."""
        return self._many_values(states)

    def _cumulants(self, value: Any) -> np.ndarray:
        count = self._n_predictions
        if count > 1 and type(value) is not np.ndarray:
            value = self._reader.target_names.align(value, "cumulants")
        array = _checks.floats(value, "cumulants")
        if array.shape != (count,) and (array.ndim or count > 1):
            raise ValueError(f"cumulants must have shape ({count},), got {array.shape}")
        return array

    def _numbers(self, value: Any, name: str, *bounds: float) -> Any:
        if type(value) is float or (array := _checks.floats(value, name)).ndim == 0:
            return _checks.number(value, name, *bounds)
        if array.shape != (self._n_predictions,):
            raise ValueError(
                f"{name} must be one value, or one for each of {self._n_predictions} predictions, "
                f"got shape {array.shape}"
            )
        for p in (array.argmin(), array.argmax()):
            _checks.number(array[p], f"{name} of prediction {p}", *bounds)
        return array

    def _flags(self, value: Any, name: str) -> Any:
        if not np.isin(_checks.real_array(value, name), (0, 1)).all():
            raise ValueError(f"{name} must be True or False, got {value!r}")
        return self._numbers(value, name) == 1

    def _shown(self, values: np.ndarray) -> np.ndarray:
        values = values.copy()
        values.flags.writeable = False
        return values

    def _contents(self) -> _Contents:
        return _Contents(self._critic)

    def _which(self, index: Any) -> str:
        return f" (prediction {index})"

    def _diverged(self, where: str = "") -> Exception:
        return super()._diverged(f" of prediction {self._critic.furthest()}{where}")

    def _per_weight(self, updater: Updater) -> bool:
        return choose.adapts(updater)

    def _new_traces(self, size: int) -> Traces:
        count, n_features = self._table.shapes[0]
        if self._correction == "tdrc" or not isinstance(self._table.rule, Elementwise):
            return DenseTraces.of(count, n_features)
        self._table.order = "F"  # every weight starts alike, so none has to move
        return SharedTraces.of(count, n_features)

    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"features": None, "n_predictions": self._n_predictions}
        settings |= super()._settings() | self._prediction_settings()
        for name in settings.keys() & {"gamma", "lam", "initial_value"}:
            values = settings[name].tolist()
            settings[name] = values if len(set(values)) > 1 else values[0]
        return settings


def _transition(
    learner: Parcel, reader: Parcel, state: np.ndarray, next_state: np.ndarray
) -> float:
    critic, (encoder, here, there) = opened(learner).critic, opened(reader)
    mode, outcome = flush_denormals(), np.nan
    filled = fill(encoder, state, here) and fill(encoder, next_state, there)
    if filled and critic.learn_state_values(here.held(), there.held()):
        outcome = 1.0 if critic.path.follow(here.held(), there.held(), critic.now) else 0.0
    restore_denormals(mode)
    return outcome
