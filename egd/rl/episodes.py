"""The episode loop, which runs compiled on a `CompiledEnv` and as plain Python on anything else.

It knows a learner only as something that acts and that takes transitions.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from egd._intrinsics import flush_denormals, restore_denormals
from egd._jit import method
from egd.rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, TRUNCATED
from egd.rl.history import Log

FINE, DIVERGED, BAD_STATE, BAD_REWARD = range(4)
CUT_OFF = 2  # what ``step`` may give in place of ``terminated``, when it has truncated an episode
NO_LIMIT = -1


class Plan(NamedTuple):
    """What to run. ``rng`` breaks ties, and explores too if ``learning``."""

    episodes: int
    steps: int
    episode_steps: int
    window: int  # the steps in an entry of the log, or NO_LIMIT for an entry an episode
    learning: bool
    controls: bool  # whether the learner chooses the actions
    looks_ahead: bool  # whether it chooses the next one before it learns, as Sarsa must
    rng: np.ndarray


class Position(NamedTuple):
    """How far a run has got."""

    episodes: int = 0
    steps: int = 0
    episode_steps: int = 0
    entry_steps: int = 0
    entry_return: float = 0.0
    action: int = 0  # the next, for a learner that looks ahead
    side: int = 0  # which of the two rows holds the current state
    starting: bool = True  # whether a reset comes next


class ByNumber(NamedTuple):
    """Hands an environment the number that ``act`` returned."""

    chooses: bool  # or else there is just one action

    @method
    def take(self, step: Any, state: Any, number: int, rng: Any) -> tuple[float, int]:
        return step(state, number, rng)


class ByVector(NamedTuple):
    """Hands it a copy of the vector that ``act`` wrote, since it may change what it is given."""

    chosen: np.ndarray
    given: np.ndarray
    chooses: bool = True

    @method
    def take(self, step: Any, state: Any, number: int, rng: Any) -> tuple[float, int]:
        for d in range(len(self.chosen)):
            self.given[d] = self.chosen[d]
        return step(state, self.given, rng)


def play(
    reset: Any,
    step: Any,
    state: Any,
    env_rng: Any,
    encoder: Any,
    rows: Any,
    agent: Any,
    actions: ByNumber | ByVector,
    epsilon: float,
    plan: Plan,
    position: Position,
    log: Log,
    entries: int,
    budget: int,
) -> tuple[int, tuple]:
    """Go on from ``position`` for at most ``budget`` steps, until the log has ``entries``.

    Return how it went, and the fields of the new position.
    """
    last_episode, last_step, longest, window, learning, controls, looks_ahead, rng = plan
    episodes, steps, episode_steps, entry_steps, entry_return, action, side, starting = position
    outcome, stop, mode = FINE, steps + budget, flush_denormals()
    row = next_row = rows[side].held()
    while steps < stop:
        reward, ending = 0.0, CONTINUING
        if starting:
            restore_denormals(mode)  # an environment computes as it would in Python, and may raise
            reset(state, env_rng)
            flush_denormals()
        else:
            if not looks_ahead:
                action = agent.act(row, epsilon, rng)
                if action < 0:
                    outcome = DIVERGED
                    break
            restore_denormals(mode)
            reward, ended = actions.take(step, state, action, env_rng)
            flush_denormals()
            if not math.isfinite(reward):
                outcome = BAD_REWARD
                break
            steps, episode_steps = steps + 1, episode_steps + 1
            entry_steps, entry_return = entry_steps + 1, entry_return + reward
            if ended or episode_steps == longest or steps == last_step:
                ending = TERMINATED if ended and ended != CUT_OFF else TRUNCATED

        next_action = 0
        if ending == CONTINUING or (ending == TRUNCATED and learning):
            side = 1 - side
            if not encoder.encode(state, rows[side]):
                outcome = BAD_STATE
                break
            next_row = rows[side].held()
            if looks_ahead and actions.chooses and (controls or ending == CONTINUING):
                next_action = agent.act(next_row, epsilon, rng)
                if next_action < 0:
                    outcome = DIVERGED
                    break
        if learning and not starting:
            error = agent.transition(
                row, action, reward, next_row, next_action, ending, OWN_GAMMA, 1.0
            )
            if error != error:
                outcome = DIVERGED
                break
        row, action, starting = next_row, next_action, ending != CONTINUING

        if starting:
            episodes, episode_steps = episodes + 1, 0
        finished = starting and (episodes == last_episode or steps == last_step)
        if entry_steps == window or finished or (starting and window == NO_LIMIT):
            entry = log.length[0]
            log.steps[entry], log.returns[entry] = entry_steps, entry_return
            log.length[0] = entry + 1
            entry_steps, entry_return = 0, 0.0
            if finished or entry + 1 == entries:
                break
    restore_denormals(mode)
    fields = episodes, steps, episode_steps, entry_steps, entry_return, action, side, starting
    return outcome, fields
