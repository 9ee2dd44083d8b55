"""`ActorCritic`."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._base import checked_updater
from egd._errors import DivergenceError
from egd._types import Floats, Input, Inputs, Seed, Settings
from egd.features.reader import Features
from egd.rl.acting import ActingLearner, number_or_auto
from egd.rl.actions import Action, ContinuousActions, MultipleActions, Space, actions_of, n_outputs
from egd.rl.greedy import AUTO
from egd.rl.learner import Trace, ending_of
from egd.rl.policies import Policy
from egd.rl.policy_gradient import Actor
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
    gamma : float
        The discount, in [0, 1].
    lam : float, optional
        The critic's trace decay, in [0, 1]. It is 0.7 under ``"auto"`` steps, and otherwise 0.9.
    actor_step_size : float or "auto"
        A number gives the textbook update, whose accumulating traces also decay by ``lam``.
    average_reward : bool
        For a task that never ends: `reward_rate` is taken off each reward. It needs ``gamma=1``.
    trace : {"replacing", "accumulating", "dutch"}, optional
        The critic's traces: as for `Sarsa`, but accumulating if ``features`` is a count.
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
    _actor: Actor
    _actor_table: LazyTable

    def __init__(
        self,
        features: Features,
        actions: Space,
        updater: Updater = EG(),
        *,
        gamma: float = 1.0,
        lam: float | None = None,
        actor_step_size: float | Literal["auto"] = "auto",
        average_reward: bool = False,
        trace: Trace | None = None,
        seed: Seed = None,
    ) -> None:
        self._actions = actions_of(actions)
        self._start_stream(seed)
        if lam is None:  # longer replacing traces let the values drift
            lam = 0.7 if checked_updater(updater)._adapts else 0.9
        if trace is None and isinstance(features, int | np.integer):  # they need not be binary
            trace = "accumulating"
        super().__init__(
            features, (), updater, gamma=gamma, lam=lam, trace=trace, average_reward=average_reward
        )
        shape, advice = (n_outputs(self._actions), self._reader.n_features), "use fewer actions"
        what = "the actor's table of weights"
        _checks.fits_in_memory(shape[0] * shape[1], _BYTES_A_WEIGHT, what, f"{advice} or features")
        self._actor_table = table = LazyTable(GD(0.0), (shape,))
        table.lock = self._lock
        policy = Policy.of(self._actions)
        self._actor = Actor.of(policy, table.rule, table.traces)  # type: ignore[arg-type]
        self._allowed = policy.outputs["allowed"]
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
        number = number_or_auto(value, "actor_step_size")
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
        ending, policy = ending_of(terminated, truncated), self._actor.policy
        with self._lock if mask is None else self._masked(mask, "mask"):
            policy.action[:] = self._actions.checked(action)
            if mask is not None:
                outputs = (policy.dimensions["low"] + policy.action).astype(int)
                if not self._allowed[outputs].all():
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
        actions = self._actions
        with self._lock:  # a draw, from a stream that is thrown away, describes the distribution
            self._act(self._rng.copy(), True, state, mask)
            described = self._actor.policy.outputs["described"].copy()
        if isinstance(actions, MultipleActions):
            return tuple(np.split(described, np.cumsum(actions.counts)[:-1]))
        if isinstance(actions, ContinuousActions):
            return tuple(described.reshape(2, *actions.shape))
        return described

    def predict(self, state: Input) -> float:
        """Return the value of a state."""
        return self._values(state).item()

    def predict_many(self, states: Inputs) -> Floats:
        """Return the value of each of a batch of states."""
        return self._many_values(states).ravel()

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
        return super()._least_weights(arguments) * n_outputs(actions_of(arguments["actions"]))
