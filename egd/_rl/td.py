"""TD(lambda) prediction."""

from collections.abc import Sized
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from egd import _checks
from egd._compile.jit import bind
from egd._features.batch import Batch
from egd._features.reader import is_sparse
from egd._features.rows import SparseRows
from egd._pacing import counting, portions
from egd._rl.agent import CONTINUING, SAMPLED, TERMINATED, TRUNCATED, Agent
from egd._rl.learner import TraceLearner, ending_of
from egd._updaters.base import Updater
from egd._updaters.eg import EG


class TD(TraceLearner):
    r"""Linear TD(:math:`\lambda`), which learns the value of each state.

    A step decays the traces :math:`e` by :math:`\gamma\lambda`, marks the active features, and
    hands the updater the gradient :math:`-\delta e`, with
    :math:`\delta = r + \gamma V(s') - V(s)`.

    Parameters
    ----------
    features : int or callable
        The length of the feature vectors that stand for states; or a `TileCoder`, a `OneHot` or
        features of your own, which turn a state into one.
    updater : Updater
        The update rule.
    gamma, lam : float
        The discount and the trace decay, in [0, 1].
    trace : {"replacing", "accumulating", "dutch"}
        Whether marking sets a trace to the feature's value or adds to it. ``"dutch"`` is true
        online TD, for `GD` only.

    References
    ----------
    Precup and Sutton (1996), Technical Report 96-70, Figure 6.

    Examples
    --------
    >>> import egd
    >>> td = egd.TD(egd.OneHot(2), egd.GD(0.1), gamma=0.9, lam=0.8)
    >>> td.learn(0, 0.0, 1)
    0.0
    >>> td.learn(1, 1.0, None, terminated=True)
    1.0
    >>> td.weights.value
    array([0.072, 0.1  ])
    """

    def __init__(
        self,
        features: Any,
        updater: Updater = EG(),
        *,
        gamma: float = 1.0,
        lam: float = 0.9,
        trace: Literal["replacing", "accumulating", "dutch"] = "replacing",
    ) -> None:
        super().__init__(
            features, (), updater, gamma=gamma, lam=lam, trace=trace, bootstrap=SAMPLED
        )

    def learn(
        self,
        state: Any,
        reward: float,
        next_state: Any,
        *,
        terminated: bool = False,
        truncated: bool = False,
        gamma: float | None = None,
    ) -> float:
        """Learn from one transition.

        Parameters
        ----------
        state, reward, next_state
            The transition. After ``terminated``, ``next_state`` is not read.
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
        return self._learn(state, 0, reward, next_state, 0, ending_of(terminated, truncated), gamma)

    def learn_many(
        self,
        states: Any,
        rewards: ArrayLike,
        next_states: Any,
        *,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
    ) -> np.ndarray:
        """Learn from transitions in order, as a loop over `learn` would, in compiled code.

        Parameters
        ----------
        states, rewards, next_states
            One row for each transition. Where ``terminated``, the next state may be anything.
        terminated, truncated : array_like of bool, optional
            Where episodes end.

        Returns
        -------
        ndarray
            The TD errors.
        """
        with counting() as done:
            here = self._checked_batch(states, "states")
            ended = _flags(terminated, "terminated", here.length)
            there = self._next_batch(states, next_states, ended)
            return self._learn_batch(here, rewards, there, ended, truncated, done)

    def _checked_batch(self, states: Any, name: str) -> Batch:
        batch = self._reader.batch(states, name)
        batch.check()
        return batch

    def _next_batch(self, states: Any, next_states: Any, ended: np.ndarray) -> Batch:
        """Read the next states. As in `learn`, one after a termination need not be valid."""
        try:
            return self._checked_batch(next_states, "next_states")
        except Exception:  # a user's own features may raise anything
            listed = all(isinstance(x, Sized) and not is_sparse(x) for x in (states, next_states))
            if not (listed and ended.any()):
                raise
        _checks.same_length("next_states", len(next_states), len(ended))
        rows = (x.to_numpy() if hasattr(x, "to_numpy") else x for x in (next_states, states))
        usable = [here if end else there for there, here, end in zip(*rows, ended, strict=True)]
        return self._checked_batch(usable, "next_states")

    def _learn_batch(
        self,
        here: Batch,
        rewards: ArrayLike,
        there: Batch,
        terminated: np.ndarray,
        truncated: ArrayLike | None,
        done: np.ndarray,
    ) -> np.ndarray:
        length = here.length
        _checks.same_length("next_states", there.length, length)
        gains = _checks.per_row(rewards, "rewards", length).ravel()
        endings = np.full(length, CONTINUING, np.int64)
        endings[_flags(truncated, "truncated", length)] = TRUNCATED
        endings[terminated] = TERMINATED

        td_errors, amounts = np.empty(length), portions()
        with self._lock:
            while (start := done.item()) < length:
                stop = min(start + min(next(amounts), here.block, there.block), length)
                rows = here.sparse(start, stop), there.sparse(start, stop)
                arguments = self._agent, *rows, gains, endings, td_errors, done
                try:
                    bind(_learn_rows, *arguments, release_gil=True)(*arguments)
                except Exception:  # from a user's updater, as in `learn`
                    self.reset_traces()
                    raise
                if done.item() < stop:
                    raise self._table.diverged(f" for row {done.item()}")
        return td_errors

    def predict(self, state: Any) -> float:
        """Return the value of a state."""
        return self._values(state).item()

    def predict_many(self, states: Any) -> np.ndarray:
        """Return the value of each of a batch of states."""
        return self._many_values(states).ravel()


def _flags(value: ArrayLike | None, name: str, length: int) -> np.ndarray:
    if value is None:
        return np.zeros(length, bool)
    flags = _checks.per_row(value, name, length).ravel()
    odd = np.flatnonzero((flags != 0) & (flags != 1))
    if odd.size:
        raise ValueError(f"{name} must be True or False, got {flags[odd[0]]} in row {odd[0]}")
    return flags == 1


def _learn_rows(
    agent: Agent,
    here: SparseRows,
    there: SparseRows,
    rewards: np.ndarray,
    endings: np.ndarray,
    td_errors: np.ndarray,
    done: np.ndarray,
) -> None:
    for t in range(here.n_rows()):
        if t + 2 < here.n_rows():
            for i in there.row(t + 2).indices:
                agent.traces.prefetch(agent.rule, i)
            for i in there.row(t + 1).indices:
                agent.traces.prefetch_record(i)
        n = done[0]
        ending = endings[n]
        td_errors[n] = agent.transition(here.row(t), 0, rewards[n], there.row(t), 0, ending, -1.0)
        if np.isnan(td_errors[n]):
            return
        done[0] += 1
