"""The epsilon-greedy policy of `Sarsa` and its kin, and the value that each bootstraps from."""

from typing import NamedTuple, Self

import numpy as np

from egd import _state
from egd._intrinsics import at
from egd._jit import inlined, spliced
from egd._random import below, uniform
from egd._types import Integers, Record, Records
from egd.rl import critic as critics
from egd.rl.critic import CONTINUING, TERMINATED, TRUNCATED, Critic
from egd.rl.traces import single
from egd.rl.traces.single import Row

SAMPLED, BEST, EXPECTED = range(3)  # which value of the next state a step bootstraps from
AUTO = -1.0  # in place of an epsilon, or of an actor's step size
UNKNOWN = -1  # in place of the next action

FIRST_EPSILON = 0.3  # from the first positive reward on
HALVING_STEPS = 10_000.0  # after which it is half of that, and then a third, and so on
HORIZON = 10.0  # over epsilon: how many unpaid steps an agent with no discount looks ahead


class Greedy(NamedTuple):
    options: Records  # one for each action
    state: Records  # one record

    @classmethod
    def of(cls, n_actions: int, bootstraps_from: int, clears_others: bool) -> Self:
        options = _state.records(
            n_actions,
            value=0,
            allowed=1,  # except during a call with a mask
            old_value=0,  # in the current state before the last step, for dutch traces
        )
        state = _state.records(
            1,
            epsilon=AUTO,
            bootstraps_from=bootstraps_from,
            clears_others=clears_others,
            exploring_steps=0,  # since the first positive reward
            has_acted=0,  # or else it has only learned from another's actions
        )
        return cls(options, state)

    def parts(self) -> _state.Parts:
        names = "exploring_steps", "has_acted"
        return {"old_values": self.options["old_value"]} | {n: self.state[n] for n in names}


@inlined
def current_epsilon(state: Record, now: Record) -> float:
    """Return the chance of a random action.

    While every reward is a cost, untried actions look best, so a greedy agent explores by itself.
    """
    if state.epsilon != AUTO:
        return state.epsilon
    if not (now.auto and state.exploring_steps):
        return 0.0
    return FIRST_EPSILON / (1.0 + state.exploring_steps / HALVING_STEPS)


@spliced
def choose(
    greedy: Greedy, critic: Critic, row: Row, explore: bool, rng: Integers
) -> tuple[bool, int]:
    """Return whether a state's values are finite, and if so an action."""
    if not appraise(greedy.options, critic, row, np.int64(UNKNOWN)):  # type: ignore[arg-type]
        return False, 0
    state, epsilon = greedy.state[0], 0.0
    if explore:
        state.has_acted, epsilon = 1.0, current_epsilon(state, critic.predictions[0])
    return True, draw(greedy.options, epsilon, rng)


@inlined
def appraise(options: Records, critic: Critic, row: Row, only: int) -> bool:
    """Find the value of one action, or of all if it is `UNKNOWN`. Say whether they are finite."""
    finite = True
    for action in range(len(options)):
        if only in (UNKNOWN, action):
            options[action].value = critics.read(critic, row, action)
            finite &= abs(options[action].value) < np.inf
    return finite


@inlined
def draw(options: Records, epsilon: float, rng: Integers) -> int:
    """Return an allowed action: any with the chance ``epsilon``, or else one of the best."""
    if len(options) > 1 and epsilon > 0.0 and uniform(rng, 0.0, 1.0) < epsilon:
        count = 0
        for action in range(len(options)):
            count += int(options[action].allowed)
        skipped = below(rng, count)
        for action in range(len(options)):
            skipped -= int(options[action].allowed)
            if skipped < 0:
                return action
    best, largest, ties = 0, -np.inf, 0
    for action in range(len(options)):
        if not options[action].allowed:
            continue
        if options[action].value > largest:
            best, largest, ties = action, options[action].value, 1
        elif options[action].value == largest:
            ties += 1
            if below(rng, ties) == 0:
                best = action
    return best


@inlined
def expected(options: Records, epsilon: float) -> float:
    """Return the policy's mean value, which for an epsilon of 0 is the largest."""
    best, total, count = -np.inf, 0.0, 0
    for action in range(len(options)):
        if options[action].allowed:
            best = max(best, options[action].value)
            total += options[action].value
            count += 1
    return (1.0 - epsilon) * best + epsilon * (total / count)


@spliced
def bootstrap(
    greedy: Greedy, critic: Critic, row: Row, action: int, next_row: Row, next_action: int
) -> None:
    """Give the critic its ``next_value``, and cut its traces where they must be.

    Unless the value is sampled, ``next_action`` may be `UNKNOWN`.
    """
    options, state, now = greedy.options, greedy.state[0], critic.predictions[0]
    remembers = now.dutch != 0.0 and len(options) > 1
    if remembers:
        now.last_next_value = options[at(action)].old_value
    if now.ending != TERMINATED:
        sampled = state.bootstraps_from == SAMPLED
        appraise(options, critic, next_row, next_action if sampled and not remembers else UNKNOWN)
        if sampled:
            now.next_value = options[at(next_action)].value
        else:
            epsilon = current_epsilon(state, now) if state.bootstraps_from == EXPECTED else 0.0
            now.next_value = expected(options, epsilon)
        if state.bootstraps_from == BEST and now.ending == CONTINUING:
            follows = next_action != UNKNOWN and options[at(next_action)].value >= now.next_value
            now.ending = CONTINUING if follows else TRUNCATED
        for other in range(len(options) if remembers else 0):
            value = options[other].value
            options[other].old_value = value if abs(value) < np.inf else 0.0
    if state.epsilon == AUTO and now.auto:
        _explore(state, now, len(row[0]) == 1)
    for other in range(len(options) if state.clears_others else 0):
        if other != action:
            traces = critic.traces
            single.clear(traces, traces.clocks[0], critic.rule, row, other * critic.n_features)


@inlined
def _explore(state: Record, now: Record, is_table: bool) -> None:
    """Adjust a step for ``epsilon="auto"``, and count it."""
    # Among costs an untried action is taken to explore, and a table would never undo the blame.
    untried = now.reward < 0.0 and now.next_value == now.initial_value
    if is_table and untried and now.ending == CONTINUING:
        now.ending = TRUNCATED
    # If waiting were free, putting a reward off for ever would look as good as earning it.
    is_free = now.reward == 0.0 and now.gamma == 1.0 and now.given_gamma < 0.0
    if is_free and state.has_acted and not now.average_reward:
        now.given_gamma = 1.0 - current_epsilon(state, now) / HORIZON
    if now.reward > 0.0 or state.exploring_steps:
        state.exploring_steps += 1.0
