"""The control learners, which differ only in the value that they bootstrap from."""

from math import inf
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _random
from egd._arguments import argument
from egd._intrinsics import flush_denormals, restore_denormals
from egd._compile.parcel import Parcel, opened
from egd.features.reader import fill
from egd.rl import batches
from egd.rl.actions import masked
from egd.rl.agent import EXPECTED, GREEDY, SAMPLED
from egd.rl.agent_learner import AgentLearner, ending_of
from egd.rl.critic import CONTINUING, TERMINATED, TRUNCATED
from egd.rl.settings import Trace
from egd.updaters.base import Updater
from egd.updaters.eg import EG


class Control(AgentLearner):
    """Base of `Sarsa`, `QLearning` and `ExpectedSarsa`."""

    _bootstrap: ClassVar[int]
    _positional = 3
    _n_actions: int
    _rng: np.ndarray
    _seed: int | None

    clear_other_actions = argument("clear_other_actions", "Whether a step clears their traces.")
    seed = argument("seed", "The seed that was given, if it was an integer.")

    def __init__(
        self,
        features: Any,
        n_actions: int,
        updater: Updater = EG(),
        *,
        gamma: float = 1.0,
        lam: float = 0.9,
        epsilon: float = 0.0,
        trace: Trace | None = None,
        clear_other_actions: bool = False,
        initial_value: float = 0.0,
        average_reward: bool = False,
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
            average_reward=average_reward,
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
        self._set_policy(epsilon=_checks.number(epsilon, "epsilon", 0, 1))

    def act(self, state: Any, mask: ArrayLike | None = None, *, explore: bool = True) -> int:
        """Choose an action. Ties are broken uniformly.

        Parameters
        ----------
        state
            The current state.
        mask : array_like of bool, optional
            Which actions are allowed, whether greedy or exploring.
        explore : bool
            If false, ignore ``epsilon`` and be greedy.

        Returns
        -------
        int
            The action.
        """
        if type(explore) is not bool:
            explore = _checks.flag(explore, "explore")
        return self._choose(
            state, self._agent.settings.epsilon if explore else 0.0, self._rng, mask
        )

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
        next_mask: ArrayLike | None = None,
    ) -> float:
        """Learn from one transition.

        Parameters
        ----------
        state, action, reward, next_state
            The transition. After ``terminated``, ``next_state`` is not read.
        next_action : int or None
            The action that will be taken next. It may be None where it is not used: after
            ``terminated``, in `ExpectedSarsa`, and in `QLearning` with ``lam=0``.
        terminated : bool
            The episode ended: do not bootstrap, and clear the traces afterwards.
        truncated : bool
            The episode was cut short: bootstrap, and clear the traces afterwards.
        gamma : float, optional
            The discount for this bootstrap and for the next call's trace decay.
        next_mask : array_like of bool, optional
            Which actions are allowed in ``next_state``. Only they are bootstrapped from.
            After ``truncated``, a mask that allows none counts as no mask.

        Returns
        -------
        float
            The TD error.
        """
        ending = ending_of(terminated, truncated)
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = self._checked_action(action, "action")
        if type(next_action) is not int or not 0 <= next_action < self._n_actions:
            next_action = self._next_action(next_action, ending)
        if next_mask is None or ending == TERMINATED:
            error = self._learn(state, action, reward, next_state, next_action, ending, gamma, 1.0)
            return error if error != inf else self._off_path()
        allowed = self._agent.allowed
        with masked(allowed, self._lock, next_mask, "next_mask", ending == TRUNCATED):
            if self._bootstrap != EXPECTED and next_action >= 0 and not allowed[next_action]:
                raise ValueError(f"next_action is {next_action}, which next_mask does not allow")
            error = self._learn(state, action, reward, next_state, next_action, ending, gamma, 1.0)
        return error if error != inf else self._off_path()

    def learn_many(
        self,
        states: Any,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: Any,
        next_actions: ArrayLike | None = None,
        *,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
    ) -> np.ndarray:
        """Learn from logged transitions in order, as a loop over `learn` would, in compiled code.

        Traces join each row to the one before it, so shuffled rows need ``lam=0``.

        Parameters
        ----------
        states, actions, rewards, next_states
            One row for each transition. Where ``terminated``, the next state may be anything.
        next_actions : array_like of int, optional
            The actions taken next. An entry that `learn` would not use may be anything.
        terminated, truncated : bool or array_like of bool
            Where episodes end.

        Returns
        -------
        ndarray
            The TD errors.
        """

        def read_actions(endings: np.ndarray) -> np.ndarray:
            every, needed = np.ones(len(endings), bool), self._needs_next_action(endings)
            taken = batches.actions_of(np.asarray(actions), "actions", self._n_actions, every)
            following = batches.actions_of(next_actions, "next_actions", self._n_actions, needed)
            return np.array([taken, following])

        given, named = {"terminated": terminated, "truncated": truncated}, ("rewards", rewards)
        errors = batches.learn_many(self, states, named, next_states, given, "error", read_actions)
        return errors.ravel()

    def predict(self, state: Any) -> np.ndarray:
        """Return the value of each action in a state."""
        return self._values(state)

    def predict_many(self, states: Any) -> np.ndarray:
        """Return one row of action values for each of a batch of states."""
        return self._many_values(states)

    def _choose(self, state: Any, epsilon: float, rng: np.ndarray, mask: Any = None) -> int:
        if mask is not None:
            with masked(self._agent.allowed, self._lock, mask, "mask"):
                return self._choose(state, epsilon, rng)
        reader = self._reader
        with self._lock:
            x = reader.prepare(state, "state", 0)
            action = self._kernels[_act](reader.parcel, x, epsilon, rng)
        if action < 0:
            self._check_vector(x, "state")
            raise self._overflowed("state")
        return action

    def _checked_action(self, value: Any, name: str) -> int:
        action = _checks.integer(value, name)
        if not 0 <= action < self._n_actions:
            raise IndexError(f"{name} must be in [0, {self._n_actions}), got {action}")
        return action

    def _next_action(self, value: Any, ending: int) -> int:
        """Return the next action, or -1 if it is neither given nor needed."""
        if self._bootstrap == EXPECTED or (value is None and not self._needs_next_action(ending)):
            return -1
        return self._checked_action(value, "next_action")

    def _needs_next_action(self, ending: Any) -> Any:
        if self._bootstrap == GREEDY:  # only to know whether to cut the traces
            return (ending == CONTINUING) & (self.lam > 0)
        return (ending != TERMINATED) & (self._bootstrap == SAMPLED)

    def _settings(self) -> dict[str, Any]:
        settings = self._agent.settings
        return {
            "features": self._reader.features,
            "n_actions": self._n_actions,
            **super()._settings(),
            "epsilon": settings.epsilon,
            "clear_other_actions": settings.clear_other_actions,
            "initial_value": self.initial_value,
            "average_reward": self._critic.options.average_reward,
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
        The length of the feature vectors that stand for states; or a coder, such as a
        `TileCoder`, or features of your own, which turn a state into one.
    n_actions : int
        The number of actions.
    updater : Updater
        The update rule.
    gamma, lam, epsilon : float
        The discount, the trace decay and the chance of a random action, in [0, 1].
    trace : {"replacing", "accumulating", "dutch"}, optional
        Whether marking sets a trace to the feature's value or adds to it. ``"dutch"`` is true
        online TD, for `GD` only. The default is replacing, and accumulating for `Fourier`.
    clear_other_actions : bool
        Clear the traces of the actions not taken, on the active features.
    initial_value : float
        A constant added to every action value. A high one encourages exploration.
    average_reward : bool
        Learn differential values, for a task that never ends: `reward_rate` is learned and taken
        off each reward. It needs ``gamma=1``.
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
    mode = flush_denormals()
    action = agent.act(here.held(), epsilon, rng) if fill(encoder, state, here) else -1
    restore_denormals(mode)
    return action
