"""Many TD predictions from one set of features."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._arguments import argument
from egd._errors import DivergenceError
from egd._types import Flags, Floats, Input, Inputs, Settings
from egd.features.reader import Features
from egd.rl import batches
from egd.rl.critic import CONTINUING, OWN_GAMMA, TERMINATED
from egd.rl.learner import Correction, CriticLearner, Setting, Trace
from egd.rl.transition import NO_ACTIONS, Transitions
from egd.updaters.base import Updater
from egd.updaters.built_in import EG

_BYTES_A_PREDICTION = 9000  # whatever the features are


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
    _is_horde = _accumulates = True
    _n_predictions: int
    _given: Transitions  # for `learn`, which is a batch of one

    correction = argument("correction", "The off-policy correction, or None.")

    def __init__(
        self,
        features: Features,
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
        _checks.fits_in_memory(count, _BYTES_A_PREDICTION, "the table of predictions", "use fewer")
        endings = np.zeros((1, count), np.int8)
        rewards, gammas, rhos = np.zeros((3, 1, count))
        self._given = Transitions(rewards, gammas, rhos, endings, NO_ACTIONS)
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
        state: Input,
        cumulants: ArrayLike,
        next_state: Input | None,
        *,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        gamma: ArrayLike | None = None,
        rho: ArrayLike = 1.0,
    ) -> Floats:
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
        endings: ArrayLike = CONTINUING
        if terminated is not False or truncated is not False:
            flags = self._flags(terminated, "terminated"), self._flags(truncated, "truncated")
            endings = batches.endings_of(*flags)
        ended = endings is not CONTINUING and bool(np.all(endings == TERMINATED))
        gamma = OWN_GAMMA if gamma is None else self._discount(gamma)
        rho = self._numbers(rho, "rho", 0)
        with self._lock:
            reader, given = self._reader, self._given
            given.rewards[0], given.gammas[0] = self._cumulants(cumulants), gamma
            given.rhos[0], given.endings[0] = rho, endings
            here = reader.read(state, "state")
            there = here if ended else reader.read(next_state, "next_state", 1)  # type: ignore[arg-type]
            errors, done = np.empty((1, self._n_predictions)), np.zeros(1, np.int64)
            self._learn_rows(here, there, given, False, errors, done)
            if not done[0]:
                raise self._diverged()
            reader.remember(state)
            reader.target_names.remember(cumulants)
            self._warn()
        return errors[0]

    def learn_many(
        self,
        states: Inputs,
        cumulants: ArrayLike,
        next_states: Inputs,
        *,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        gamma: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        output: Literal["error", "prediction"] = "error",
    ) -> Floats:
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

    def predict(self, state: Input) -> Floats:
        """Return every prediction for a state."""
        return self._values(state)

    def predict_many(self, states: Inputs) -> Floats:
        """Return one row of predictions for each of a batch of states."""
        return self._many_values(states)

    def _cumulants(self, value: ArrayLike) -> Floats:
        count = self._n_predictions
        if count > 1 and type(value) is not np.ndarray:
            value = self._reader.target_names.align(value, "cumulants")
        array = _checks.floats(value, "cumulants")
        if array.shape != (count,) and (array.ndim or count > 1):
            raise ValueError(f"cumulants must have shape ({count},), got {array.shape}")
        return array

    def _numbers(self, value: ArrayLike, name: str, *bounds: float) -> Setting:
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

    def _flags(self, value: ArrayLike, name: str) -> Flags:
        if not np.isin(_checks.real_array(value, name), (0, 1)).all():
            raise ValueError(f"{name} must be True or False, got {value!r}")
        return self._numbers(value, name) == 1

    def _get(self, name: str) -> Floats:
        values = self._critic.predictions[name].copy()
        values.flags.writeable = False
        return values

    def _diverged(self, where: str = "") -> DivergenceError:
        """Name the prediction that the refused step would have moved furthest."""
        steps, traces = self._critic.predictions["step"], self._critic.traces.largest
        with np.errstate(all="ignore"):
            furthest = np.argmax(np.abs(steps) * np.maximum(traces, 1 / _checks.LIMIT))
        return super()._diverged(f" of prediction {furthest}{where}")

    def _settings(self) -> Settings:
        settings: Settings = {"features": None, "n_predictions": self._n_predictions}
        settings |= super()._settings() | self._prediction_settings()
        for name in settings.keys() & {"gamma", "lam", "initial_value"}:
            values = settings[name].tolist()
            settings[name] = values if len(set(values)) > 1 else values[0]
        return settings
