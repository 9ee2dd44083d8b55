"""TD(lambda) prediction."""

from math import inf
from typing import Literal

from numpy.typing import ArrayLike

from egd import _checks
from egd._arguments import argument
from egd._types import Floats, Input, Inputs, Settings
from egd.features.reader import Features
from egd.rl import batches
from egd.rl.learner import Correction, CriticLearner, Trace, ending_of
from egd.updaters.base import Updater
from egd.updaters.built_in import EG


class TD(CriticLearner):
    r"""Linear TD(:math:`\lambda`), which learns the value of each state.

    A step decays the traces :math:`e` by :math:`\gamma\lambda`, marks the active features, and
    hands the updater the gradient :math:`-\delta e`, with
    :math:`\delta = r + \gamma V(s') - V(s)`.

    Parameters
    ----------
    features : int or callable
        The length of the feature vectors that stand for states; or a coder, such as a
        `TileCoder`, or features of your own, which turn a state into one.
    updater : Updater
        The update rule.
    gamma, lam : float
        The discount and the trace decay, in [0, 1].
    trace : {"replacing", "accumulating", "dutch"}, optional
        Whether marking sets a trace to the feature's value or adds to it. ``"dutch"`` is true
        online TD, for `GD` only. The default is accumulating. With a numeric or `Relative` step
        size it is the paper's, replacing, except for `Fourier` or with a ``correction``.
    correction : {"emphatic", "tdrc"}, optional
        A method against divergence off-policy, where ``rho`` is not 1. Emphatic TD keeps the traces
        lazy. TDRC has less variance, and its step costs O(all features). It is no guarantee: it
        diverges on the two-state ``w -> 2w`` example, and large ratios can leave its values far
        off, even in sign.
    average_reward : bool
        Learn differential values: `reward_rate` is learned and taken off each reward. It needs
        ``gamma=1``.
    initial_value : float
        A constant added to every value. For rewards with a mean far from 0, give that mean over
        ``1 - gamma``, so that the weights have only the rest to learn.

    References
    ----------
    Precup and Sutton (1996), Technical Report 96-70, Figure 6.

    Sutton, Mahmood and White (2016), An emphatic approach to the problem of off-policy
    temporal-difference learning.

    Ghiassian and others (2020), Gradient temporal-difference learning with regularized corrections.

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

    _accumulates = True

    correction = argument("correction", "The off-policy correction, or None.")

    def __init__(
        self,
        features: Features,
        updater: Updater = EG(),
        *,
        gamma: float = 1.0,
        lam: float = 0.9,
        trace: Trace | None = None,
        correction: Correction | None = None,
        average_reward: bool = False,
        initial_value: float = 0.0,
    ) -> None:
        super().__init__(
            features,
            (),
            updater,
            gamma=gamma,
            lam=lam,
            trace=trace,
            correction=correction,
            average_reward=average_reward,
            initial_value=initial_value,
        )

    def learn(
        self,
        state: Input,
        reward: float,
        next_state: Input | None,
        *,
        terminated: bool = False,
        truncated: bool = False,
        gamma: float | None = None,
        rho: float = 1.0,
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
        rho : float
            The importance ratio: the chance of this transition's action under the policy whose
            values are learned, over its chance under the policy that chose it.

        Returns
        -------
        float
            The TD error.
        """
        if type(rho) is not float or not 0.0 <= rho < inf:
            rho = _checks.number(rho, "rho", 0)
        ending = ending_of(terminated, truncated)
        return self._take(state, 0, reward, next_state, 0, ending, gamma, rho)

    def learn_many(
        self,
        states: Inputs,
        rewards: ArrayLike,
        next_states: Inputs,
        *,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        gamma: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        output: Literal["error", "prediction"] = "error",
    ) -> Floats:
        """Learn from transitions in order, as a loop over `learn` would, in compiled code.

        Traces join each row to the one before it, so shuffled rows need ``lam=0``.

        Parameters
        ----------
        states, rewards, next_states
            One row for each transition. Where ``terminated``, the next state may be anything.
        terminated, truncated : array_like of bool, optional
            Where episodes end.
        gamma, rho : array_like, optional
            As in `learn`: one for each transition, or one for all.
        output : {"error", "prediction"}
            What to return.

        Returns
        -------
        ndarray
            The TD errors, or each state's value before its step.
        """
        given = {"terminated": terminated, "truncated": truncated, "gamma": gamma, "rho": rho}
        named = "rewards", rewards
        return batches.learn_many(self, states, named, next_states, given, output).ravel()

    def predict(self, state: Input) -> float:
        """Return the value of a state."""
        return self._values(state).item()

    def predict_many(self, states: Inputs) -> Floats:
        """Return the value of each of a batch of states."""
        return self._many_values(states).ravel()

    def _settings(self) -> Settings:
        return super()._settings() | self._prediction_settings()
