"""`ActorCritic`."""

import functools
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy import ndarray  # by name: a look-up in NumPy is slow enough to show in a step
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._errors import DivergenceError
from egd._jit import bind
from egd._types import Floats, Input, Inputs, Integers, Seed, Settings
from egd.features.reader import Features
from egd.features.rows import Rows, row
from egd.rl import policies, policy_gradient
from egd.rl.acting import ActingLearner
from egd.rl.actions import (
    Action,
    ContinuousActions,
    MultipleActions,
    NumberedActions,
    Space,
    actions_of,
    joined,
)
from egd.rl.learner import Trace, ending_of
from egd.rl.policies import Policy
from egd.rl.policy_gradient import AUTO, Actor
from egd.rl.table import LazyTable
from egd.updaters.base import Updater
from egd.updaters.built_in import EG, GD
from egd.updaters.weights import Weights

_BYTES_A_WEIGHT = 8 + 40 + 24  # itself, its trace, and a read of `actor_weights`


class ActorCritic(ActingLearner):
    r"""A linear actor-critic, which learns a random policy over numbered or continuous actions.

    The critic is `TD`. The actor is a softmax over numbered actions, or a Gaussian in each
    dimension of a box, and steps along :math:`\delta\,\nabla \ln \pi(a \mid s)` with traces.

    Parameters
    ----------
    features : int or callable
        As for `Sarsa`. The actor and the critic share them.
    actions : int, tuple, Discrete, MultiDiscrete or Box
        The number of actions, the finite bounds ``(low, high)`` of continuous ones, or a space. A
        continuous action is an array of the bounds' shape, or of one entry if they are numbers.
        Each dimension of a ``MultiDiscrete`` has a softmax of its own.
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

    _quiet = ActingLearner._quiet | {"actor_step_size"}
    _accumulates = True
    _actor: Actor
    _actor_table: LazyTable

    def __init__(
        self,
        features: Features,
        actions: Space,
        updater: Updater = EG(),
        *,
        gamma: float = 1.0,
        lam: float = 0.9,
        actor_step_size: float | Literal["auto"] = "auto",
        average_reward: bool = False,
        trace: Trace | None = None,
        seed: Seed = None,
    ) -> None:
        self._actions = actions_of(actions)
        self._start_stream(seed)
        if trace is None and isinstance(features, int | np.integer):  # they need not be binary
            trace = "accumulating"
        super().__init__(
            features, (), updater, gamma=gamma, lam=lam, trace=trace, average_reward=average_reward
        )
        shape, advice = (self._actions.n_outputs, self._reader.n_features), "use fewer actions"
        what = "the actor's table of weights"
        _checks.fits_in_memory(shape[0] * shape[1], _BYTES_A_WEIGHT, what, f"{advice} or features")
        self._actor_table = table = LazyTable(GD(0.0), (shape,))
        table.lock = self._lock
        self._actor = Actor.of(Policy.of(self._actions), table.rule, table.traces)
        self._allowed = self._actor.policy.outputs["allowed"]
        self.actor_step_size = actor_step_size

    @property
    def actions(self) -> Space:
        """The actions, in a form that the constructor takes, such as a count or two bounds."""
        return self._actions.plain()

    @property
    def actor_step_size(self) -> float | Literal["auto"]:
        """The actor's step size. It can be assigned, and 0 freezes the actor's weights."""
        step_size: float = self._actor.state["step_size"].item()
        return "auto" if step_size == AUTO else step_size

    @actor_step_size.setter
    def actor_step_size(self, value: float | Literal["auto"]) -> None:
        if isinstance(value, str) and value != "auto":
            raise ValueError(f"actor_step_size must be a number or 'auto', got {value!r}")
        number = AUTO if isinstance(value, str) else _checks.number(value, "actor_step_size", 0)
        with self._lock:
            if (number == AUTO) != (self.actor_step_size == "auto"):  # marks in different units
                self.reset_traces()
            self._actor.state["step_size"] = number

    @property
    def actor_weights(self) -> Weights:
        """The actor's weights, with a row for each output. `weights` are the critic's.

        The outputs are the actions' logits. For continuous actions they are the means, and then
        the logarithms of the standard deviations, in half ranges from the middle of the bounds.
        """
        return Weights(self._actor_table)

    def act(self, state: Input, mask: ArrayLike | None = None, *, explore: bool = True) -> Action:
        """Draw an action from the policy.

        Parameters
        ----------
        state
            The current state.
        mask : array_like of bool, optional
            Which numbered actions are allowed. For ``MultiDiscrete``, give a mask for each
            dimension, in a tuple or end to end.
        explore : bool
            If false, take the most likely action, or the mean. Ties are broken uniformly.

        Returns
        -------
        int or ndarray
            The action. A continuous one is clipped to the bounds, and has their type.
        """
        return self._act(state, mask, explore=explore, rng=self._rng)

    def learn(
        self,
        state: Input,
        action: Action,
        reward: float,
        next_state: Input | None,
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
        ending = ending_of(terminated, truncated)
        with self._lock if mask is None else self._masked(mask, "mask"):
            self._recall(action)
            if mask is not None:
                policy = self._actor.policy
                if not self._allowed[(policy.dimensions["low"] + policy.action).astype(int)].all():
                    raise ValueError(f"action is {action}, which mask does not allow")
            return self._take(state, 0, reward, next_state, 0, ending)

    def policy(self, state: Input, mask: ArrayLike | None = None) -> Floats | tuple[Floats, ...]:
        """Return the distribution that `act` draws from.

        Parameters
        ----------
        state, mask
            As for `act`.

        Returns
        -------
        ndarray or tuple
            Each numbered action's probability, or such an array for each dimension of a
            ``MultiDiscrete``. For continuous actions, the mean and the standard deviation in the
            actions' own shape and units, before a draw is clipped to the bounds.
        """
        actor, actions = self._actor, self._actions
        with self._lock if mask is None else self._masked(mask, "mask"):
            if not self._describe(actor, self._reader.read(state, "state")):
                raise self._overflowed("state")
            described = actor.policy.outputs["described"].copy()
        if isinstance(actions, MultipleActions):
            return tuple(np.split(described, actions.counts.cumsum()[:-1]))
        if isinstance(actions, ContinuousActions):
            return tuple(described.reshape(2, *actions.shape))
        return described

    def predict(self, state: Input) -> float:
        """Return the value of a state."""
        return self._values(state).item()

    def predict_many(self, states: Inputs) -> Floats:
        """Return the value of each of a batch of states."""
        return self._many_values(states).ravel()

    def _recall(self, action: Action) -> None:
        """Check an action, and leave it in the policy to be scored."""
        actions, policy = self._actions, self._actor.policy
        if isinstance(actions, NumberedActions):
            policy.action[0] = actions.index(action)
        elif isinstance(actions, MultipleActions):
            policy.action[:] = actions.index(action)
        else:  # NumPy's own checks would take longer than the step
            usual = type(action) is ndarray and action.shape == actions.shape
            vector = action.astype(float).ravel() if usual and action.dtype.kind == "f" else None
            if vector is None or not self._recall_vector(policy.dimensions, policy.action, vector):
                policy.action[:] = actions.inside(action)

    @functools.cached_property
    def _recall_vector(self) -> Callable[..., bool]:
        policy = self._actor.policy
        return bind(policies.recall, policy.dimensions, policy.action, policy.action)

    @functools.cached_property
    def _describe(self) -> Callable[[Actor, Rows], bool]:
        return bind(_describe, self._actor, self._reader.buffers[0])

    def _checked_mask(self, mask: ArrayLike, name: str) -> Integers:
        actions = self._actions
        if isinstance(actions, ContinuousActions):
            raise ValueError(f"{name} is for numbered actions, and these are within {actions}")
        if isinstance(actions, NumberedActions):
            return super()._checked_mask(mask, name)
        array = super()._checked_mask(joined(mask), name)
        if not np.maximum.reduceat(array, actions.counts.cumsum() - actions.counts).all():
            raise ValueError(f"{name} must allow an action in each dimension, got {array.tolist()}")
        return array

    def _diverged(self, where: str = "") -> DivergenceError:
        error = super()._diverged(where)
        if self.actor_step_size == "auto":
            return error
        return DivergenceError(f"{error}; or lower actor_step_size")

    def _settings(self) -> Settings:
        return {
            "features": self._reader.features,
            "actions": self._actions,
            **super()._settings(),
            "actor_step_size": self.actor_step_size,
            "average_reward": self._is("average_reward"),
            "seed": self._seed,
        }

    def _parts(self) -> _state.Parts:
        return {**super()._parts(), **self._actor.parts()}

    def _check_state(self) -> None:
        super()._check_state()
        stored = self._actor.rule.cells, self._actor.features["error"]
        if not all(np.isfinite(array).all() for array in stored):
            raise ValueError("the actor's weights are not finite")

    @classmethod
    def _least_weights(cls, arguments: Settings) -> int:
        return super()._least_weights(arguments) * actions_of(arguments["actions"]).n_outputs


def _describe(actor: Actor, rows: Rows) -> bool:
    finite = policy_gradient.read(actor, row(rows, 0))
    policies.describe(actor.policy, actor.state[0].step_size == AUTO)
    return finite
