"""The episode loop, in Python for any environment and in compiled code for a `CompiledEnv`.

The two make the same calls in the same order, so one seed gives one history on either.
"""

import copy
import math
from collections.abc import Callable, MutableSequence
from typing import Any, NamedTuple

import numpy as np

from egd import _checks
from egd._compile.jit import bind
from egd._features.rows import RowBuffer
from egd._pacing import portions
from egd._rl.agent import Agent
from egd._rl.agent_learner import AgentLearner
from egd._rl.compiled_env import RESET, STEP, CompiledEnv
from egd._rl.control import Control
from egd._rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, TRUNCATED
from egd._rl.history import Log

_FINE, _DIVERGED, _BAD_STATE, _BAD_REWARD = range(4)


class Run(NamedTuple):
    """How to run episodes. ``rng`` breaks ties, and explores too if ``learning``."""

    learning: bool
    max_steps: int
    rng: np.ndarray


class PythonEpisodes:
    """Drives an environment through its ``reset`` and ``step``."""

    def __init__(
        self,
        learner: Any,
        env: Any,
        run: Run,
        seed: int | None,
        policy: Callable[[Any], Any] | None,
        first_action: int,
    ) -> None:
        self.learner, self.env, self.run = learner, env, run
        self.seeding = {} if seed is None else {"seed": seed}
        self.first_action = first_action
        self.controls = isinstance(learner, Control)
        self.choose: Callable[[Any], Any] = policy or (lambda _: first_action)
        if self.controls:
            self.choose = (
                learner.act if run.learning else lambda s: learner._choose(s, 0.0, run.rng)
            )

    def advance(self, log: Log, episodes: int) -> None:
        """Run one episode."""
        learner, choose, controls = self.learner, self.choose, self.controls
        seeding, self.seeding = self.seeding, {}
        state = _kept(_unpacked(self.env.reset(**seeding), "reset", 2)[0])
        action = choose(state)
        steps, total = 0, 0.0
        while True:
            outcome = self.env.step(action + self.first_action if controls else action)
            next_state, reward, terminated, truncated, _ = _unpacked(outcome, "step", 5)
            next_state, reward = _kept(next_state), _checks.number(reward, "reward")
            steps, total = steps + 1, total + reward
            terminated, truncated = bool(terminated), bool(truncated) or steps == self.run.max_steps
            bootstraps = controls and self.run.learning
            next_action = (
                None if terminated or (truncated and not bootstraps) else choose(next_state)
            )
            ends = {"terminated": terminated, "truncated": truncated}
            if bootstraps:
                learner.learn(state, action, reward, next_state, next_action, **ends)
            elif self.run.learning:
                learner.learn(state, reward, next_state, **ends)
            if terminated or truncated:
                break
            state, action = next_state, next_action
        log.steps[log.done[0]], log.returns[log.done[0]] = steps, total
        log.done[0] += 1


def _kept(observation: Any) -> Any:
    """Copy an observation, because an environment may overwrite it on its next step."""
    if type(observation) is np.ndarray:
        return observation.copy()
    if isinstance(observation, int | float | np.number):
        return observation
    container = isinstance(observation, MutableSequence | tuple | dict)
    return (
        copy.deepcopy(observation)
        if container or hasattr(observation, "__array__")
        else observation
    )


def _unpacked(result: Any, name: str, length: int) -> Any:
    if not isinstance(result, tuple | list) or len(result) != length:
        raise TypeError(f"env.{name} must return {length} items, as in Gymnasium, got {result!r}")
    return result


class CompiledEpisodes:
    """Drives a `CompiledEnv` a few milliseconds at a time, which may end in mid-episode."""

    def __init__(self, learner: AgentLearner, env: CompiledEnv, run: Run, seed: int | None) -> None:
        self.learner, self.env, self.run = learner, env, run
        reader = learner._reader
        if len(env._state) != reader.n_inputs:
            raise ValueError(
                f"the learner's features take states of length {reader.n_inputs}, "
                f"but the states of env have length {len(env._state)}"
            )
        env._refresh()
        env._reseed(seed)
        env._running = False
        capacity = max(len(reader.buffers[0].indices), reader.n_inputs)
        self.rows = RowBuffer.of(capacity), RowBuffer.of(capacity)
        self.carried = np.zeros(2, np.int64)  # the next action, and which row is the current state
        self.amounts = portions()

    @staticmethod
    def can_run(learner: AgentLearner, env: Any) -> bool:
        """Say whether nothing that the kernel would bypass has been overridden."""
        if not isinstance(env, CompiledEnv) or not learner._reader.n_inputs:
            return False
        methods = [(env, "reset"), (env, "step"), (learner, "learn"), (learner, "act")]
        found = [getattr(owner, name) for owner, name in methods if hasattr(owner, name)]
        compiled = isinstance(learner._table.rule, tuple)
        return compiled and all(str(getattr(m, "__module__", "")).startswith("egd.") for m in found)

    def advance(self, log: Log, episodes: int) -> None:
        """Run some steps, without going past a total of ``episodes``."""
        learner, env = self.learner, self.env
        with learner._lock:
            arguments = (
                *(learner._agent, learner._reader.encoder, self.run, self.rows, self.carried),
                *(env._state, env._rng, log.steps, log.returns, log.done),
                *(min(episodes, len(log.steps)), next(self.amounts)),
            )
            play: Any = bind(_play, RESET, STEP, *arguments, release_gil=True)
            outcome = play(*env._functions, *arguments)
            if outcome == _BAD_STATE:
                learner._reader.read(env._state, "the state from env")
        if outcome == _BAD_REWARD:
            raise ValueError("the reward from env must be finite, got NaN or infinity")
        if outcome == _DIVERGED:
            raise learner._table.diverged()


def _play(
    reset: Any,
    step: Any,
    agent: Agent,
    encoder: Any,
    run: Run,
    rows: tuple[RowBuffer, RowBuffer],
    carried: np.ndarray,
    state: np.ndarray,
    env_rng: np.ndarray,
    steps: np.ndarray,
    returns: np.ndarray,
    done: np.ndarray,
    episodes: int,
    budget: int,
) -> int:
    epsilon = agent.settings.epsilon if run.learning else 0.0
    action, side = carried[0], carried[1]
    starting = steps[done[0]] == 0
    while done[0] < episodes and (budget > 0 or (not starting and steps[done[0]] == 0)):
        episode, here, there = done[0], rows[side], rows[1 - side]
        reward, ending = 0.0, CONTINUING
        if starting:
            reset(state, env_rng)
        else:
            reward, terminated = step(state, action, env_rng)
            if not math.isfinite(reward):
                return _BAD_REWARD
            steps[episode] += 1
            returns[episode] += reward
            budget -= 1
            if terminated or steps[episode] == run.max_steps:
                ending = TERMINATED if terminated else TRUNCATED

        next_action = 0
        if ending == CONTINUING or (ending == TRUNCATED and run.learning):
            if not encoder.encode(state, there):
                return _BAD_STATE
            if len(agent.values) > 1:
                next_action = agent.act(there.held(), epsilon, run.rng)
                if next_action < 0:
                    return _DIVERGED
        if run.learning and not starting:
            td_error = agent.transition(
                here.held(), action, reward, there.held(), next_action, ending, OWN_GAMMA, 1.0
            )
            if np.isnan(td_error):
                return _DIVERGED
        action, side, starting = next_action, 1 - side, ending != CONTINUING
        done[0] += starting
    carried[0], carried[1] = action, side
    return _FINE
