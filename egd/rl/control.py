"""The control learners, which differ only in the value that they bootstrap from."""

from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks, _state
from egd._arguments import argument
from egd._base import checked_updater
from egd._types import Flags, Floats, Input, Inputs, Integers, Seed, Settings
from egd.features.names import check_index
from egd.features.one_hot import OneHot
from egd.features.reader import Features
from egd.rl import batches
from egd.rl.acting import ActingLearner, number_or_auto
from egd.rl.actions import NumberedActions, Space, actions_of, is_discrete
from egd.rl.critic import CONTINUING, TERMINATED, TRUNCATED
from egd.rl.greedy import AUTO, BEST, EXPECTED, SAMPLED, UNKNOWN, Greedy
from egd.rl.learner import Trace, ending_of
from egd.updaters.base import Updater
from egd.updaters.built_in import EG

# In a table only its own visits correct a value, so the blame that a long trace puts on it lasts.
_LAM, _TABLE_LAM = 0.9, 0.5


class Control(ActingLearner):
    """Base of `Sarsa`, `QLearning` and `ExpectedSarsa`."""

    _bootstraps_from: ClassVar[int]
    _actions: NumberedActions
    _greedy: Greedy

    clear_other_actions = argument("clear_other_actions", "Whether a step clears their traces.")

    def __init__(
        self,
        features: Features,
        n_actions: Space,
        updater: Updater = EG(),
        *,
        gamma: float = 1.0,
        lam: float | None = None,
        epsilon: float | Literal["auto"] = "auto",
        trace: Trace | None = None,
        clear_other_actions: bool = False,
        initial_value: float = 0.0,
        average_reward: bool = False,
        seed: Seed = None,
    ) -> None:
        self._actions = _numbered(n_actions)
        self._start_stream(seed)
        if lam is None:
            is_table = isinstance(features, OneHot)
            lam = _TABLE_LAM if is_table and checked_updater(updater)._adapts else _LAM
        super().__init__(
            features,
            (self._actions.n,),
            updater,
            gamma=gamma,
            lam=lam,
            trace=trace,
            initial_value=initial_value,
            average_reward=average_reward,
        )
        clears = _checks.flag(clear_other_actions, "clear_other_actions")
        self._greedy = Greedy.of(self._actions.n, self._bootstraps_from, clears)
        self._allowed = self._greedy.options["allowed"]
        self.epsilon = epsilon

    @property
    def n_actions(self) -> int:
        """The number of actions. They start at 0, or where the space that was given starts."""
        return self._actions.n

    @property
    def epsilon(self) -> float | Literal["auto"]:
        """The chance of a random action, or ``"auto"``. It can be assigned."""
        epsilon: float = self._greedy.state["epsilon"].item()
        return "auto" if epsilon == AUTO else epsilon

    @epsilon.setter
    def epsilon(self, epsilon: float | Literal["auto"]) -> None:
        self._greedy.state["epsilon"] = number_or_auto(epsilon, "epsilon", 1)

    def learn(
        self,
        state: Input,
        action: int,
        reward: float,
        next_state: Input | None,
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
        ending, index = ending_of(terminated, truncated), self._actions.checked(action)
        unneeded = next_action is None and not self._needs_next_action(ending)
        if unneeded or self._bootstraps_from == EXPECTED:
            next_index = UNKNOWN
        else:
            next_index = self._actions.checked(next_action, "next_action")
        if next_mask is None or ending == TERMINATED:
            return self._take(state, index, reward, next_state, next_index, ending, gamma)
        with self._masked(next_mask, "next_mask", may_be_empty=ending == TRUNCATED):
            if next_index != UNKNOWN and not self._allowed[next_index]:
                raise ValueError(f"next_action is {next_action}, which next_mask does not allow")
            return self._take(state, index, reward, next_state, next_index, ending, gamma)

    def learn_many(
        self,
        states: Inputs,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: Inputs,
        next_actions: ArrayLike | None = None,
        *,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
    ) -> Floats:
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
        check_index(states, actions=actions, next_actions=next_actions)

        def read_actions(endings: Integers) -> Integers:
            needed = np.asarray(self._needs_next_action(endings))
            taken = self._indices(actions, "actions", np.ones(len(endings), bool))
            if next_actions is None and np.any(needed):
                raise TypeError(
                    f"next_actions must be given, since row {np.argmax(needed)} needs it: only "
                    "ExpectedSarsa, and QLearning with lam=0, learn without them"
                )
            following = taken if next_actions is None else next_actions
            return np.array([taken, self._indices(following, "next_actions", needed)])

        given: dict[str, ArrayLike | None] = {"terminated": terminated, "truncated": truncated}
        named = "rewards", rewards
        errors = batches.learn_many(self, states, named, next_states, given, "error", read_actions)
        return errors.ravel()

    def predict(self, state: Input) -> Floats:
        """Return the value of each action in a state."""
        return self._values(state)

    def predict_many(self, states: Inputs) -> Floats:
        """Return one row of action values for each of a batch of states."""
        return self._many_values(states)

    def _needs_next_action(self, ending: int | Integers) -> bool | Flags:
        if self._bootstraps_from == BEST:  # only to know whether to cut the traces
            return (ending == CONTINUING) & (self.lam > 0)
        return (ending != TERMINATED) & (self._bootstraps_from == SAMPLED)

    def _indices(self, actions: ArrayLike, name: str, needed: Flags) -> Integers:
        """Check a batch's actions. Where one is not ``needed``, anything gives `UNKNOWN`."""
        array, start, count = np.asarray(actions), self._actions.start, self._actions.n
        if array.shape != needed.shape:
            raise ValueError(f"{name} must have shape {needed.shape}, got {array.shape}")
        used, numbers = array[needed], np.full(len(needed), float(start + UNKNOWN))
        numbers[needed] = _checks.real_array(used.tolist() if used.dtype == object else used, name)
        if (bad := numbers != np.floor(numbers)).any():
            raise TypeError(f"{name} must be integers, got {numbers[bad][0]} in row {bad.argmax()}")
        if (bad := needed & ((numbers < start) | (numbers >= start + count))).any():
            found = f"{numbers[bad][0]:g} in row {bad.argmax()}"
            raise IndexError(f"{name} must be in [{start}, {start + count}), got {found}")
        return numbers.astype(np.int64) - start

    def _settings(self) -> Settings:
        return {
            "features": self._reader.features,
            "n_actions": self._actions if self._actions.start else self._actions.n,
            **super()._settings(),
            "epsilon": self.epsilon,
            "clear_other_actions": bool(self._greedy.state["clears_others"].item()),
            "initial_value": self.initial_value,
            "average_reward": self._is("average_reward"),
            "seed": self._seed,
        }

    def _parts(self) -> _state.Parts:
        return {**super()._parts(), **self._greedy.parts()}

    @classmethod
    def _least_weights(cls, arguments: Settings) -> int:
        count = _numbered(arguments["n_actions"]).n
        return super()._least_weights(arguments | {"n_actions": count})


def _numbered(n_actions: Space) -> NumberedActions:
    is_space = hasattr(n_actions, "sample") or is_discrete(n_actions)
    actions = actions_of(n_actions if is_space else _checks.integer(n_actions, "n_actions", 1))
    if not isinstance(actions, NumberedActions):
        raise TypeError(f"n_actions must be a count or Discrete; {n_actions} needs an ActorCritic")
    return actions


class Sarsa(Control):
    r"""Linear Sarsa(:math:`\lambda`), which learns the action values of its own policy.

    It is `TD` on state-action pairs, with :math:`\delta = r + \gamma Q(s', a') - Q(s, a)`, and
    acts :math:`\epsilon`-greedily. The weights have shape ``(n_actions, n_features)``.

    Parameters
    ----------
    features : int or callable
        The length of the feature vectors that stand for states; or a coder, such as a
        `TileCoder`, or features of your own, which turn a state into one.
    n_actions : int or Discrete
        The number of actions, or Gymnasium's space of them.
    updater : Updater
        The update rule.
    gamma : float
        The discount, in [0, 1].
    lam : float, optional
        The trace decay, in [0, 1]. It is 0.9, or 0.5 for `OneHot` features under ``"auto"`` steps.
    epsilon : float or "auto"
        The chance of a random action. ``"auto"`` is 0 until the first positive reward, and
        ``0.3/(1 + t/10000)`` at ``t`` steps after it. While it explores, an agent with
        ``gamma=1`` discounts each step that pays 0 by ``1 - epsilon/10``, so that it does not put
        a reward off for ever. With a numeric step size, ``"auto"`` is simply 0.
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

    _bootstraps_from = SAMPLED


class QLearning(Control):
    r"""Watkins's Q(:math:`\lambda`), which learns the greedy policy's values while it explores.

    It has the arguments and methods of `Sarsa`, and bootstraps from :math:`\max_a Q(s', a)`.
    The traces are cut when ``next_action`` is not greedy before the update; a tie is greedy.
    """

    _bootstraps_from = BEST


class ExpectedSarsa(Control):
    r"""Expected Sarsa(:math:`\lambda`), which averages over the next action.

    It has the arguments and methods of `Sarsa`, ignores ``next_action``, and bootstraps from the
    mean of :math:`Q(s', a)` under its :math:`\epsilon`-greedy policy.
    """

    _bootstraps_from = EXPECTED
