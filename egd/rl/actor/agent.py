"""An actor, which steps a policy along its traced scores, and the agent that joins it to a critic.

The actor's weights are a table under `GD`, with a row for each output and the critic's lazy traces.
``docs/actor-critic.md`` has the equations. No statistic depends on the scale of the rewards.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from egd._jit import method
from egd.features.rows import SparseRow
from egd.rl.actor.policies import Gaussian, Softmax
from egd.rl.critic import TERMINATED, Critic
from egd.rl.traces.single import SingleTraces
from egd._state import aligned_zeros, records
from egd.rl.steps.reward_rate import RateAnchor
from egd.updaters.gd import GDRule
from egd.updaters.rule import LIMIT, Stage

AUTO = -1.0  # in place of a step size

STEP_SIZE = 0.3  # how far a usual TD error moves the outputs, times their scores
LAM = 0.5  # the actor's trace decay
PULL = 0.04  # the part of an output's excess that a visit takes back
LEAK = 3e-4  # the part of a whole output that it does, so that a policy without evidence fades
SLOW_RATE, LOCAL_RATE = 0.001, 0.03  # of the running means over all steps, and over a feature's

# These only guard the arithmetic.
_OUTLIER = 100.0  # a larger squared length of the features, over the usual one, counts as this
_LEAST_ERRORS = 1e-8
_LARGEST = 1e100  # textbook mark or step: their products cannot overflow, however many are added up


class _Fields(NamedTuple):
    policy: Softmax | Gaussian
    rule: GDRule
    traces: SingleTraces
    stage: Stage
    settings: np.ndarray  # one record
    state: np.ndarray  # one record
    anchor: RateAnchor
    errors: np.ndarray  # each feature's mean squared TD error, in usual errors
    shares: np.ndarray  # scratch, for each active feature
    now: np.ndarray  # one record, for the traces
    # The rest has one entry for each output.
    outputs: np.ndarray
    scores: np.ndarray
    excesses: np.ndarray


class Actor(_Fields):
    __slots__ = ()
    saved = ("rule", "traces", "state", "anchor", "errors")

    @classmethod
    def of(cls, policy: Softmax | Gaussian, rule: GDRule, n_outputs: int) -> Self:
        n_features = len(rule.cells) // n_outputs
        state = records(
            1,
            steps=0,
            usual_error=0,  # the root mean square of the TD errors
            usual_length=0,  # the mean squared length of the features
        )
        return cls(
            *(policy, rule, SingleTraces.of(len(rule.cells)), Stage.of(len(rule.cells))),
            records(1, step_size=AUTO, has_slopes=0),  # which a user's updater does not
            *(state, RateAnchor.of(), np.ones(n_features), np.empty(n_features)),
            records(1, continues=0, decay=0, step=0),
            *(aligned_zeros(n_outputs) for _ in range(3)),
        )

    def check(self) -> None:
        if not (np.isfinite(self.rule.cells).all() and np.isfinite(self.errors).all()):
            raise ValueError("the actor's weights are not finite")

    @method
    def is_auto(self) -> bool:
        return self.settings[0].step_size == AUTO

    @method
    def read(self, row: SparseRow) -> bool:
        """Find a state's ``outputs``, and say whether they are finite."""
        finite = True
        for p in range(len(self.outputs)):
            self.outputs[p] = 0.0
            self.traces.read(self.rule, row, p * len(self.errors), self.outputs[p:])
            finite &= abs(self.outputs[p]) < np.inf
        return finite

    @method
    def prepare(self, critic: Critic, row: SparseRow, action: int) -> bool:
        """Decay the traces and score an action. Say whether the step can be taken safely."""
        auto, settings, now = self.is_auto(), critic.settings[0], self.now[0]
        now.continues = critic.now[0].continues
        now.decay = settings.gamma * (LAM if auto else settings.lam)
        for p in range(len(self.outputs)):
            self.outputs[p] = 0.0
            self.traces.touch(self.rule, row, p * len(self.errors), self.now, self.outputs[p:])
            now.continues = now.decay = 1.0  # all the outputs share one clock
        self.policy.score(self.outputs, action, auto, self.scores)
        safe, longest = True, 0.0
        if not auto:
            safe = abs(self.settings[0].step_size * critic.now[0].td_error) < _LARGEST
            for x in row.values:
                longest = max(longest, abs(x))
        for p in range(len(self.outputs)):
            safe &= abs(self.outputs[p]) < np.inf and abs(self.scores[p]) * longest < _LARGEST
        return safe

    @method
    def learn(self, critic: Critic, row: SparseRow) -> None:
        """Mark the traces and step the weights, after the critic has."""
        td_error, traces = critic.now[0].td_error, self.traces
        step, scale, shares = self.settings[0].step_size * td_error, 1.0, row.values
        if self.is_auto():
            error = self.relative(td_error)
            scale, usual = self.share_out(critic, row, error)
            step, shares = STEP_SIZE * error / usual, self.shares
            self.policy.excess(self.outputs, self.excesses)
            for p in range(len(self.outputs)):
                back = PULL * self.excesses[p] + LEAK * self.outputs[p]
                for k in range(len(row.indices)):
                    self.rule.cells[p * len(self.errors) + row.indices[k]] -= back * shares[k]
        for p in range(len(self.outputs)):
            score = scale * self.scores[p]
            for k in range(len(row.indices)):
                i = p * len(self.errors) + row.indices[k]
                traces.set_trace(i, 0, traces.trace(i) + score * shares[k])
        self.now[0].step = step
        traces.push(self.rule, self.stage, self.now)

    @method
    def relative(self, td_error: float) -> float:
        """Count a step, and return its TD error over the usual one. No reward is squared."""
        state = self.state[0]
        state.steps += 1.0
        unit = max(state.usual_error, abs(td_error))
        if unit < 1 / LIMIT:
            return 0.0
        old, new = state.usual_error / unit, td_error / unit
        root = math.sqrt(old * old + max(1.0 / state.steps, SLOW_RATE) * (new * new - old * old))
        state.usual_error = unit * root
        return new / root

    @method
    def share_out(self, critic: Critic, row: SparseRow, error: float) -> tuple[float, float]:
        """Fill ``shares`` with the changes of the active weights that would move an output by 1.

        A feature's share follows its step size in the critic. Return the factor by which the
        critic's gains anneal the marks, and the one by which this state's errors shrink the step.
        """
        state, shares, largest = self.state[0], self.shares, 1 / LIMIT
        for k in range(len(row.indices)):
            i = row.indices[k]
            slope = critic.rule.slope(i) if self.settings[0].has_slopes else 1.0
            shares[k] = critic.step.gain(i) * slope
            largest = max(largest, shares[k])
        per_largest, length, energy, gains, errors = 1.0 / largest, 0.0, 0.0, 0.0, 0.0
        for k in range(len(row.indices)):
            i, x, size = row.indices[k], row.values[k], shares[k] * per_largest
            self.errors[i] += LOCAL_RATE * (error * error - self.errors[i])
            shares[k] = size * math.sqrt(size) * x
            length, energy = length + x * x, energy + shares[k] * x
            gains += shares[k] * x * critic.step.gain(i)
            errors += shares[k] * x * self.errors[i]
        usable = energy > 1 / LIMIT and length < LIMIT
        if usable:
            capped = min(length, _OUTLIER * state.usual_length) if state.usual_length else length
            rate = max(1.0 / state.steps, SLOW_RATE) if state.usual_length else 1.0
            state.usual_length += rate * (capped - state.usual_length)
        # A state with unusually short features must not move the weights all the further.
        factor = length / max(length, state.usual_length) / energy if usable else 0.0
        for k in range(len(row.indices)):
            shares[k] *= factor
        if not usable:
            return 0.0, 1.0
        return math.sqrt(gains / energy), math.sqrt(math.sqrt(max(errors / energy, _LEAST_ERRORS)))


class ActorAgent(NamedTuple):
    """Offers the episode loop the two methods that an `Agent` does."""

    critic: Critic
    actor: Actor

    @method
    def act(self, row: SparseRow, epsilon: float, rng: np.ndarray) -> int:
        """Return an action, or -1 on overflow. With an ``epsilon`` of 0, the most likely one."""
        actor = self.actor
        if not actor.read(row):
            return -1
        return actor.policy.draw(actor.outputs, actor.is_auto(), epsilon > 0.0, rng)

    @method
    def transition(
        self,
        row: SparseRow,
        action: int,
        reward: float,
        next_row: SparseRow,
        next_action: int,
        ending: int,
        gamma: float,
        rho: float,
    ) -> float:
        """Learn from one transition. Return the TD error, or NaN if either half would overflow."""
        critic, actor = self.critic, self.actor
        now, carried = critic.now[0], critic.carried[0]
        now.reward, now.ending, rate = reward, ending, carried.reward_rate
        critic.touch(row, 0)
        if ending != TERMINATED:
            critic.read(next_row, 0, critic.next_values)
        safe = critic.find_errors() and actor.prepare(critic, row, action)
        if not (safe and critic.learn(row, 0, next_row)):
            carried.continues = 0.0
            return np.nan
        actor.learn(critic, row)
        if critic.options.average_reward and actor.is_auto():
            carried.reward_rate = actor.anchor.corrected(
                rate, carried.reward_rate, critic.values[0]
            )
        return now.td_error
