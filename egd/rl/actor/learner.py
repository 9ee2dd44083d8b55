"""`ActorCritic`."""

import contextlib
from math import inf, isfinite
from typing import Any, Literal

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _random
from egd._arguments import argument
from egd._intrinsics import flush_denormals, restore_denormals
from egd._compile.parcel import Parcel, opened
from egd._errors import DivergenceError
from egd.features.reader import fill
from egd.rl.actions import Actions, ContinuousActions, NumberedActions, actions_of, masked
from egd.rl.actor.agent import AUTO, Actor, ActorAgent
from egd.rl.actor.policies import Gaussian, Softmax
from egd.rl.agent_learner import ending_of
from egd.rl.control import _act
from egd.rl.critic import OWN_GAMMA, TERMINATED
from egd.rl.learner import CriticLearner, Trace
from egd.updaters.base import Updater
from egd.updaters.eg import EG
from egd.updaters.gd import GD
from egd.updaters.table import Table
from egd.updaters.weights import Weights

_BYTES_A_WEIGHT = 8 + 44 + 24  # itself, its trace, and a read of `actor_weights`
_NO_VECTOR = np.empty(0)  # in place of a continuous action


class ActorCritic(CriticLearner):
    r"""A linear actor-critic, which learns a random policy over numbered or continuous actions.

    The critic is `TD`. The actor is a softmax over numbered actions, or a Gaussian in each
    dimension of a box, and steps along :math:`\delta\,\nabla \ln \pi(a \mid s)` with traces.

    Parameters
    ----------
    features : int or callable
        As for `Sarsa`. The actor and the critic share them.
    actions : int, tuple, Discrete or Box
        The number of actions, or the finite bounds ``(low, high)`` of continuous ones. A
        continuous action is an array of the bounds' shape, or of one entry if they are numbers.
    updater : Updater
        The critic's update rule.
    gamma, lam : float
        The discount and the critic's trace decay, in [0, 1].
    actor_step_size : float or "auto"
        A number gives the textbook update, whose accumulating traces also decay by ``lam``.
    average_reward : bool
        For a task that never ends: `reward_rate` is taken off each reward. It needs ``gamma=1``.
    trace : {"replacing", "accumulating", "dutch"}, optional
        The critic's traces. The default is `TD`'s, but accumulating if ``features`` is a count.
    seed : int, optional
        For the draws of actions.

    References
    ----------
    Sutton and Barto (2018), Reinforcement Learning: An Introduction, sections 13.6 and 13.7.

    Examples
    --------
    Find the best of the actions between 0 and 10:

    >>> import egd
    >>> agent = egd.ActorCritic(egd.OneHot(1), (0, 10), seed=0)
    >>> for _ in range(3000):
    ...     action = agent.act(0)
    ...     _ = agent.learn(0, action, -abs(action[0] - 7), None, terminated=True)
    >>> agent.act(0, explore=False).round()
    array([7.])
    """

    _positional = 3
    _quiet = CriticLearner._quiet | {"actor_step_size"}
    _actions: Actions
    _actor: Actor
    _actor_table: Table
    _agent: ActorAgent
    _rng: np.ndarray
    _seed: int | None
    _vector: np.ndarray | None  # the policy's continuous action, in a user's shape

    seed = argument("seed", "The seed that was given, if it was an integer.")

    def __init__(
        self,
        features: Any,
        actions: Any,
        updater: Updater = EG(),
        *,
        gamma: float = 1.0,
        lam: float = 0.9,
        actor_step_size: float | Literal["auto"] = "auto",
        average_reward: bool = False,
        trace: Trace | None = None,
        seed: int | None = None,
    ) -> None:
        self._actions = actions = actions_of(actions)
        count = _n_outputs(actions)
        self._rng, self._seed = _random.stream(seed), _random.plain(seed)
        if trace is None and isinstance(features, int | np.integer):  # they need not be binary
            trace = "accumulating"
        self._actor = None  # type: ignore[assignment]
        super().__init__(
            features, (), updater, gamma=gamma, lam=lam, trace=trace, average_reward=average_reward
        )
        size, advice = count * self._reader.n_features, "use fewer actions or features"
        _checks.fits_in_memory(size, _BYTES_A_WEIGHT, "the actor's table of weights", advice)
        self._actor_table = table = Table(GD(), ((count, self._reader.n_features),))
        policy: Softmax | Gaussian
        if isinstance(actions, ContinuousActions):
            policy = Gaussian.of(actions)
            self._vector = policy.action.reshape(actions.shape)
        else:
            policy, self._vector = Softmax.of(count), None
        self._actor = Actor.of(policy, table.rule, count)  # type: ignore[arg-type]
        self._actor.settings["has_slopes"] = isinstance(self._table.rule, tuple)
        table.debts, table.lock = self._actor.traces, self._lock
        self._assemble()
        self.actor_step_size = actor_step_size

    @property
    def actions(self) -> int | range | tuple[np.ndarray, np.ndarray]:
        """The number of actions, their range if they do not start at 0, or their two bounds."""
        return self._actions.plain()

    @property
    def actor_step_size(self) -> float | Literal["auto"]:
        """The actor's step size. It can be assigned, and 0 freezes the actor's weights."""
        step_size: float = self._actor.settings["step_size"].item()
        return "auto" if step_size == AUTO else step_size

    @actor_step_size.setter
    def actor_step_size(self, value: float | Literal["auto"]) -> None:
        if isinstance(value, str) and value != "auto":
            raise ValueError(f"actor_step_size must be a number or 'auto', got {value!r}")
        number = AUTO if isinstance(value, str) else _checks.number(value, "actor_step_size", 0)
        with self._lock:
            if (number == AUTO) != self._actor.is_auto():  # their marks have different units
                self.reset_traces()
            self._actor.settings["step_size"] = number

    @property
    def actor_weights(self) -> Weights:
        """The actor's weights, with a row for each output. `weights` are the critic's.

        The outputs are the actions' logits. For continuous actions they are the means, and then
        the logarithms of the standard deviations, in half ranges from the middle of the bounds.
        """
        return Weights(self._actor_table)

    def act(self, state: Any, mask: ArrayLike | None = None, *, explore: bool = True) -> Any:
        """Draw an action from the policy.

        Parameters
        ----------
        state
            The current state.
        mask : array_like of bool, optional
            Which numbered actions are allowed.
        explore : bool
            If false, take the most likely action, or the mean. Ties are broken uniformly.

        Returns
        -------
        int or ndarray
            The action. A continuous one is clipped to the bounds, and is float32 if they are.
        """
        if type(explore) is not bool:
            explore = _checks.flag(explore, "explore")
        return self._choose(state, 1.0 if explore else 0.0, self._rng, mask)

    def learn(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        *,
        terminated: bool = False,
        truncated: bool = False,
        mask: ArrayLike | None = None,
    ) -> float:
        """Learn from one transition, whose action `act` chose.

        Parameters
        ----------
        state, action, reward, next_state
            The transition. After ``terminated``, ``next_state`` is not read.
        terminated : bool
            The episode ended: do not bootstrap, and clear the traces afterwards.
        truncated : bool
            The episode was cut short: bootstrap, and clear the traces afterwards.
        mask : array_like of bool, optional
            The mask that `act` was given for ``state``.

        Returns
        -------
        float
            The TD error.
        """
        ending, actions = ending_of(terminated, truncated), self._actions
        if not (isinstance(reward, float) and isfinite(reward)):
            reward = _checks.number(reward, "reward")
        if isinstance(actions, NumberedActions):
            index, vector = actions.index(action), _NO_VECTOR
        elif type(action) is ndarray and action.shape == actions.shape and action.dtype.kind == "f":
            index, vector = 0, action.astype(np.float64, "C").ravel()  # the kernel checks the rest
        else:
            index, vector = 0, actions.flat(action)
        step = _transition, state, next_state, ending == TERMINATED, index, vector, reward, ending
        try:
            if mask is None:
                error = self._take(*step)
            else:
                with self._masked(mask) as allowed:
                    if not allowed[index]:
                        raise ValueError(f"action is {action}, which mask does not allow")
                    error = self._take(*step)
        except DivergenceError:
            if isinstance(actions, ContinuousActions):
                try:
                    actions.inside(action)
                except ValueError as cause:
                    raise cause from None
            raise
        if error != inf:
            return error
        self._critic.path.warn()
        return self._critic.now["td_error"].item()

    def policy(self, state: Any, mask: ArrayLike | None = None) -> Any:
        """Return the distribution that `act` draws from.

        Parameters
        ----------
        state, mask
            As for `act`.

        Returns
        -------
        ndarray or tuple
            Each numbered action's probability. For continuous actions, the mean and the standard
            deviation in the actions' own shape and units, before a draw is clipped to the bounds.
        """
        reader, described = self._reader, np.empty(_n_outputs(self._actions))
        with self._lock if mask is None else self._masked(mask):
            x = reader.prepare(state, "state", 0)
            if not self._kernels[_describe](reader.parcel, x, described):
                self._check_vector(x, "state")
                raise self._overflowed("state")
        if self._vector is None:
            return described
        return tuple(described.reshape(2, *self._vector.shape))

    def predict(self, state: Any) -> float:
        """Return the value of a state."""
        return self._values(state).item()

    def predict_many(self, states: Any) -> np.ndarray:
        """Return the value of each of a batch of states."""
        return self._many_values(states).ravel()

    def _choose(self, state: Any, epsilon: float, rng: np.ndarray, mask: Any = None) -> Any:
        if mask is not None:
            with self._masked(mask):
                return self._choose(state, epsilon, rng)
        reader, actions = self._reader, self._actions
        with self._lock:
            x = reader.prepare(state, "state", 0)
            index = self._kernels[_act](reader.parcel, x, epsilon, rng)
            if index >= 0 and self._vector is not None:
                return self._vector.astype(actions.dtype)  # type: ignore[union-attr]
        if index < 0:
            self._check_vector(x, "state")
            raise self._overflowed("state")
        return index + actions.start  # type: ignore[union-attr]

    def _masked(self, mask: Any) -> contextlib.AbstractContextManager[np.ndarray]:
        if isinstance(self._actor.policy, Gaussian):
            raise ValueError(f"mask is for numbered actions, and these are within {self._actions}")
        return masked(self._actor.policy.allowed, self._lock, mask, "mask")

    def _diverged(self, where: str = "") -> Exception:
        error = super()._diverged(where)
        return error if self._actor.is_auto() else type(error)(f"{error}; or lower actor_step_size")

    def _contents(self) -> ActorAgent:
        self._agent = ActorAgent(self._critic, self._actor)
        return self._agent

    def _settings(self) -> dict[str, Any]:
        return {
            "features": self._reader.features,
            "actions": self._actions,
            **super()._settings(),
            "actor_step_size": self.actor_step_size,
            "average_reward": self._critic.options.average_reward,
            "seed": self._seed,
        }

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"actor": self._actor, "rng": self._rng}

    @classmethod
    def _least_weights(cls, arguments: dict[str, Any]) -> int:
        return super()._least_weights(arguments) * _n_outputs(actions_of(arguments["actions"]))


def _n_outputs(actions: Actions) -> int:
    return actions.n if isinstance(actions, NumberedActions) else 2 * len(actions.low)


def _describe(learner: Parcel, reader: Parcel, state: np.ndarray, described: np.ndarray) -> bool:
    actor, (encoder, here, _) = opened(learner).actor, opened(reader)
    if not (fill(encoder, state, here) and actor.read(here.held())):
        return False
    actor.policy.describe(actor.outputs, actor.is_auto(), described)
    return True


def _transition(
    learner: Parcel,
    reader: Parcel,
    state: np.ndarray,
    next_state: np.ndarray,
    index: int,
    vector: np.ndarray,
    reward: float,
    ending: int,
) -> float:
    agent, (encoder, here, there) = opened(learner), opened(reader)
    mode, error = flush_denormals(), np.nan
    known = agent.actor.policy.recall(vector)
    if known and fill(encoder, state, here) and fill(encoder, next_state, there):
        row, next_row = here.held(), there.held()
        error = agent.transition(row, index, reward, next_row, 0, ending, OWN_GAMMA, 1.0)
        if error == error and agent.critic.path.follow(row, next_row, agent.critic.now):
            error = np.inf
    restore_denormals(mode)
    return error
