"""The control learners, which differ only in the value that they bootstrap from."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np

from egd import _checks, _random
from egd._compile.jit import bind
from egd._compile.parcel import Parcel, opened
from egd._features.reader import FILLED, fill
from egd._rl.agent import CONTINUING, EXPECTED, GREEDY, SAMPLED, TERMINATED
from egd._rl.learner import TraceLearner, ending_of
from egd._updaters.base import Updater
from egd._updaters.eg import EG


class Control(TraceLearner):
    """Base of `Sarsa`, `QLearning` and `ExpectedSarsa`."""

    _bootstrap: ClassVar[int]
    _positional = 3
    _n_actions: int
    _rng: np.ndarray
    _seed: int | None

    def __init__(
        self,
        features: Any,
        n_actions: int,
        updater: Updater = EG(),
        *,
        gamma: float = 1.0,
        lam: float = 0.9,
        epsilon: float = 0.0,
        trace: Literal["replacing", "accumulating", "dutch"] = "replacing",
        clear_other_actions: bool = False,
        initial_value: float = 0.0,
        seed: int | None = None,
    ) -> None:
        self._n_actions = _checks.integer(n_actions, "n_actions", 1)
        self._rng, self._seed = _random.stream(seed), _random.plain(seed)
        super().__init__(
            features,
            (self._n_actions,),
            updater,
            gamma=gamma,
            lam=lam,
            trace=trace,
            bootstrap=self._bootstrap,
            epsilon=epsilon,
            initial_value=initial_value,
            clear_other_actions=clear_other_actions,
        )

    @property
    def n_actions(self) -> int:
        """The number of actions, which are numbered from 0."""
        return self._n_actions

    @property
    def epsilon(self) -> float:
        """The chance of a random action. It can be assigned."""
        return self._agent.settings.epsilon

    @epsilon.setter
    def epsilon(self, epsilon: float) -> None:
        self._schedule("epsilon", epsilon)

    def act(self, state: Any, *, explore: bool = True) -> int:
        """Choose an action. Ties are broken uniformly.

        Parameters
        ----------
        state
            The current state.
        explore : bool
            If false, ignore ``epsilon`` and be greedy.

        Returns
        -------
        int
            The action.
        """
        if type(explore) is not bool:
            explore = _checks.flag(explore, "explore")
        return self._choose(state, self._agent.settings.epsilon if explore else 0.0, self._rng)

    def learn(
        self,
        state: Any,
        action: int,
        reward: float,
        next_state: Any,
        next_action: int | None = None,
        *,
        terminated: bool = False,
        truncated: bool = False,
        gamma: float | None = None,
    ) -> float:
        """Learn from one transition.

        Parameters
        ----------
        state, action, reward, next_state
            The transition. After ``terminated``, ``next_state`` is not read.
        next_action : int or None
            The action that will be taken next. It may be None after ``terminated``.
        terminated : bool
            The episode ended: do not bootstrap, and clear the traces afterwards.
        truncated : bool
            The episode was cut short: bootstrap, and clear the traces afterwards.
        gamma : float, optional
            The discount for this bootstrap and for the next call's trace decay.

        Returns
        -------
        float
            The TD error.
        """
        ending = ending_of(terminated, truncated)
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = self._checked_action(action, "action")
        if type(next_action) is not int or not 0 <= next_action < self._n_actions:
            needed = ending != TERMINATED if self._bootstrap == SAMPLED else ending == CONTINUING
            if self._bootstrap == EXPECTED or (next_action is None and not needed):
                next_action = 0
            next_action = self._checked_action(next_action, "next_action")
        return self._learn(state, action, reward, next_state, next_action, ending, gamma)

    def predict(self, state: Any) -> np.ndarray:
        """Return the value of each action in a state."""
        return self._values(state)

    def predict_many(self, states: Any) -> np.ndarray:
        """Return one row of action values for each of a batch of states."""
        return self._many_values(states)

    def _choose(self, state: Any, epsilon: float, rng: np.ndarray) -> int:
        reader = self._reader
        with self._lock:
            x = reader.prepare(state, "state", 0)
            action = self._act(self._parcel, reader.parcel, x, epsilon, rng)
        if action < 0:
            self._check_vector(x, "state")
            raise self._overflowed("state")
        return action

    def _checked_action(self, value: Any, name: str) -> int:
        action = _checks.integer(value, name)
        if not 0 <= action < self._n_actions:
            raise IndexError(f"{name} must be in [0, {self._n_actions}), got {action}")
        return action

    @functools.cached_property
    def _act(self) -> Callable[..., int]:
        return bind(_act, self._parcel, self._reader.parcel, FILLED, 0.0, self._rng)

    def _settings(self) -> dict[str, Any]:
        settings = self._agent.settings
        return {
            "features": self._reader.features,
            "n_actions": self._n_actions,
            **super()._settings(),
            "epsilon": settings.epsilon,
            "clear_other_actions": settings.clear_other_actions,
            "initial_value": settings.initial_value,
            "seed": self._seed,
        }

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"rng": self._rng}


class Sarsa(Control):
    r"""Linear Sarsa(:math:`\lambda`), which learns the action values of its own policy.

    It is `TD` on state-action pairs, with :math:`\delta = r + \gamma Q(s', a') - Q(s, a)`, and
    acts :math:`\epsilon`-greedily. The weights have shape ``(n_actions, n_features)``.

    Parameters
    ----------
    features : int or callable
        The length of the feature vectors that stand for states; or a `TileCoder`, a `OneHot` or
        features of your own, which turn a state into one.
    n_actions : int
        The number of actions.
    updater : Updater
        The update rule.
    gamma, lam, epsilon : float
        The discount, the trace decay and the chance of a random action, in [0, 1].
    trace : {"replacing", "accumulating", "dutch"}
        Whether marking sets a trace to the feature's value or adds to it. ``"dutch"`` is true
        online TD, for `GD` only.
    clear_other_actions : bool
        Clear the traces of the actions not taken, on the active features.
    initial_value : float
        A constant added to every action value. A high one encourages exploration.
    seed : int, optional
        For exploration and ties.

    Examples
    --------
    >>> import egd
    >>> env = egd.envs.MountainCar()
    >>> agent = egd.Sarsa(egd.TileCoder(env.low, env.high), env.n_actions, seed=0)
    >>> history = egd.train(agent, env, 100, seed=0)
    >>> bool(history.steps[-20:].mean() < 100)
    True
    """

    _bootstrap = SAMPLED


class QLearning(Control):
    r"""Watkins's Q(:math:`\lambda`), which learns the greedy policy's values while it explores.

    It has the arguments and methods of `Sarsa`, and bootstraps from :math:`\max_a Q(s', a)`.
    The traces are cut when ``next_action`` is not greedy before the update; a tie is greedy.
    """

    _bootstrap = GREEDY


class ExpectedSarsa(Control):
    r"""Expected Sarsa(:math:`\lambda`), which averages over the next action.

    It has the arguments and methods of `Sarsa`, ignores ``next_action``, and bootstraps from the
    mean of :math:`Q(s', a)` under its :math:`\epsilon`-greedy policy.
    """

    _bootstrap = EXPECTED


def _act(
    learner: Parcel, reader: Parcel, state: np.ndarray, epsilon: float, rng: np.ndarray
) -> int:
    agent, (encoder, here, _) = opened(learner), opened(reader)
    return agent.act(here.held(), epsilon, rng) if fill(encoder, state, here) else -1
