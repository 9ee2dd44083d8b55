"""The episode loop. It runs as it stands on any environment, and compiled on a `CompiledEnv`.

For that, the module `compiled` puts kernels in place of the five functions that the loop calls.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from egd._jit import Status
from egd._types import Floats, Integers, Record
from egd.rl.critic import CONTINUING, TRUNCATED
from egd.rl.episodes.python import OK, PythonAgent, PythonEnv, act, learn, observe, reset, step

NO_LIMIT = 2**62

PROGRESS = {  # how far a run has got: the fields, and their first values
    "episodes": 0,  # that are over
    "steps": 0,
    "episode_steps": 0,  # 0 if a reset comes next
    "episode_return": 0.0,
    "cut_off": 0,  # whether only the limit on steps has ended the last episode
    "state": 0,
    "action": 0,  # the next, for an agent that looks ahead
}


class Plan(NamedTuple):
    episodes: int
    episode_steps: int
    steps: int = NO_LIMIT
    window: int = 0  # for none
    learns: bool = False
    looks_ahead: bool = False  # whether the next action is chosen before learning, as in Sarsa
    values_actions: bool = False  # in which case it is chosen even where an episode is truncated


class Log(NamedTuple):
    """Room for the length and the return of each episode, and of each window."""

    episode_steps: Integers
    episode_returns: Floats
    window_steps: Integers
    window_returns: Floats

    def with_room(self, episodes: int, windows: int) -> Self:
        """Return a log with the same entries that holds at least so many."""
        sizes = zip(self, (episodes, episodes, windows, windows), strict=True)
        grown = [a if len(a) >= n else np.pad(a, (0, max(n, len(a)))) for a, n in sizes]
        return self._make(grown)  # type: ignore[call-arg, arg-type]


def play(
    env: PythonEnv,
    agent: PythonAgent,
    plan: Plan,
    progress: Record,
    log: Log,
    episodes: int,
    steps: int,
) -> int:
    """Go on until ``progress`` has reached so many episodes or steps. Return a `Status`."""
    while progress.episodes < episodes and progress.steps < steps:
        status, state, action = OK, progress.state, progress.action
        if progress.episode_steps == 0:
            status, state = observe(agent, reset(env), int(CONTINUING))  # one compilation
        if status == OK and (progress.episode_steps == 0 or not plan.looks_ahead):
            status, action = act(agent, state)
        if status != OK:
            return status

        observation, reward, ending = step(env, action)
        if not math.isfinite(reward):
            return Status.BAD_INPUT.value
        if ending == CONTINUING and progress.episode_steps + 1 >= plan.episode_steps:
            ending = TRUNCATED
        cut_off = ending == CONTINUING and progress.steps + 1 == plan.steps
        if cut_off:
            ending = TRUNCATED

        next_state, next_action = state, action  # which are not read unless they are replaced
        if ending == CONTINUING or (ending == TRUNCATED and plan.learns):
            status, next_state = observe(agent, observation, ending)
            if status == OK and plan.looks_ahead and (ending == CONTINUING or plan.values_actions):
                status, next_action = act(agent, next_state)
        if status == OK and plan.learns:
            status = learn(agent, state, action, reward, next_state, next_action, ending)
        if status != OK:
            return status

        progress.state, progress.action = next_state, next_action
        progress.episode_steps += 1
        progress.episode_return += reward
        if plan.window:
            log.window_steps[progress.steps // plan.window] += 1
            log.window_returns[progress.steps // plan.window] += reward
        progress.steps += 1
        if ending != CONTINUING:
            log.episode_steps[progress.episodes] = progress.episode_steps
            log.episode_returns[progress.episodes] = progress.episode_return
            progress.episodes, progress.cut_off = progress.episodes + 1, cut_off
            progress.episode_steps, progress.episode_return = 0, 0.0
    return OK
