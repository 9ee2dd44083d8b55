"""`train` and `evaluate`."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from egd import _checks, _random
from egd._pacing import reporting
from egd._rl.agent_learner import AgentLearner
from egd._rl.control import Control
from egd._rl.episodes import CompiledEpisodes, PythonEpisodes, Run
from egd._rl.history import History, Log


def train(
    learner: AgentLearner,
    env: Any,
    episodes: int,
    *,
    max_episode_steps: int | None = None,
    seed: int | None = None,
    policy: Callable[[Any], Any] | None = None,
    callback: Callable[[Any, History], Any] | None = None,
    progress: bool = False,
) -> History:
    """Run episodes of an environment, learning from every step.

    A built-in environment or a `~egd.envs.CompiledEnv` runs wholly in compiled code, unless the
    updater, the features or the policy are your own. The result is the same either way.

    Parameters
    ----------
    learner : TD, Sarsa, QLearning or ExpectedSarsa
        Its traces are cleared before the first episode, and after one that is cut off.
    env
        Anything with Gymnasium's ``reset`` and ``step``. Actions must be ``Discrete``.
    episodes : int
        How many to run.
    max_episode_steps : int, optional
        Truncate episodes at this length.
    seed : int, optional
        For the first ``reset`` only. The learner has a seed of its own.
    policy : callable, optional
        ``policy(state) -> action``, for a `TD` learner in an environment with a choice of actions.
    callback : callable, optional
        ``callback(learner, history)`` runs after each episode, and stops training if it returns
        true.
    progress : bool
        Show a progress bar.

    Returns
    -------
    History
        The steps and the return of each episode.

    Raises
    ------
    DivergenceError
        If a step would overflow. Like a ``KeyboardInterrupt``, it carries the finished episodes
        as ``history``.

    Examples
    --------
    >>> import egd
    >>> env = egd.envs.RandomWalk()
    >>> td = egd.TD(egd.TileCoder(env.low, env.high), egd.EG(0.001, magnitude=1.0))
    >>> history = egd.train(td, env, 1000, seed=0)
    >>> round(td.predict(0.5), 1)
    0.5
    """
    if not isinstance(learner, AgentLearner):
        raise TypeError(f"learner must be a TD or a control learner, got {learner!r}")
    for name, function in (("policy", policy), ("callback", callback)):
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be callable, got {function!r}")
    if policy is not None and isinstance(learner, Control):
        raise ValueError(f"policy is for a TD learner; {type(learner).__name__} has its own")
    rng = learner._rng if isinstance(learner, Control) else np.zeros(1, np.uint64)
    episodes = _checks.integer(episodes, "episodes", 0)
    log = Log()
    with reporting(completed=log.done.item, history=log.history):
        driver = _driver(learner, env, True, max_episode_steps, rng, seed, policy)
        learner.reset_traces()
        try:
            return _run(driver, log, episodes, callback, progress)
        finally:
            learner.reset_traces()


def evaluate(
    agent: Control,
    env: Any,
    episodes: int,
    *,
    max_episode_steps: int | None = None,
    seed: int | None = None,
) -> History:
    """Run episodes with an agent's greedy policy, leaving the agent exactly as it was.

    Parameters
    ----------
    agent : Sarsa, QLearning or ExpectedSarsa
        The agent.
    env
        As for `train`.
    episodes : int
        How many to run.
    max_episode_steps : int, optional
        Truncate episodes at this length. A greedy policy may never finish without it.
    seed : int, optional
        For the first ``reset``, and for breaking ties.

    Returns
    -------
    History
        The steps and the return of each episode.
    """
    if not isinstance(agent, Control):
        raise TypeError(f"agent must be a Sarsa, QLearning or ExpectedSarsa, got {agent!r}")
    episodes = _checks.integer(episodes, "episodes", 0)
    driver = _driver(agent, env, False, max_episode_steps, _random.stream(seed, 2), seed, None)
    log = Log()
    with reporting(completed=log.done.item, history=log.history):
        return _run(driver, log, episodes, None, False)


def _driver(
    learner: AgentLearner,
    env: Any,
    learning: bool,
    max_episode_steps: int | None,
    rng: np.ndarray,
    seed: int | None,
    policy: Callable[[Any], Any] | None,
) -> PythonEpisodes | CompiledEpisodes:
    max_steps = 0
    if max_episode_steps is not None:
        max_steps = min(_checks.integer(max_episode_steps, "max_episode_steps", 1), 2**62)
    if seed is not None:
        seed = _checks.integer(seed, "seed", 0)
    first_action = _first_action(learner, env, policy)
    run = Run(learning, max_steps, rng)
    if policy is None and CompiledEpisodes.can_run(learner, env):
        return CompiledEpisodes(learner, env, run, seed)
    return PythonEpisodes(learner, env, run, seed, policy, first_action)


def _first_action(learner: AgentLearner, env: Any, policy: Any) -> int:
    """Check that the learner can drive ``env``, and return the number of its first action."""
    if isinstance(env, type) or not (hasattr(env, "reset") and hasattr(env, "step")):
        raise TypeError(f"env must be an object with reset and step, got {env!r}")
    if hasattr(env, "num_envs"):
        raise TypeError("env is a vector environment, which is not supported: pass a single one")
    if policy is not None:
        return 0
    space: Any = getattr(env, "action_space", None)
    if space is not None and (not hasattr(space, "n") or getattr(space, "shape", ()) != ()):
        raise TypeError(
            f"env.action_space must be Discrete, got {space!r}: continuous or multiple actions "
            "need a wrapper that numbers them, or a TD learner with a policy"
        )
    count = getattr(env, "n_actions", None) if space is None else space.n
    if count is not None and count != len(learner._agent.values):
        if isinstance(learner, Control):
            raise ValueError(f"n_actions is {learner.n_actions}, but env has {count} actions")
        raise ValueError(f"env has {count} actions, so a TD learner needs policy= to choose them")
    return int(getattr(space, "start", 0))


def _run(
    driver: PythonEpisodes | CompiledEpisodes,
    log: Log,
    episodes: int,
    callback: Callable[[Any, History], Any] | None,
    progress: bool,
) -> History:
    bar: Any = contextlib.nullcontext()
    if progress:
        from tqdm.auto import tqdm

        bar = tqdm(total=episodes, unit="episode")
    with bar:
        while (before := log.done.item()) < episodes:
            log.make_room()
            driver.advance(log, episodes if callback is None else before + 1)
            if log.done.item() == before:
                continue
            if progress:
                bar.set_postfix({"return": log.returns[log.done[0] - 1]}, refresh=False)
                bar.update(log.done.item() - before)
            if callback is not None and callback(driver.learner, log.history()):
                break
    return log.history()
