"""`train` and `evaluate`."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from egd import _checks, _random
from egd.features.names import warn
from egd._pacing import portions, reporting
from egd.rl.actor.learner import ActorCritic
from egd.rl.agent_learner import AgentLearner
from egd.rl.borrowing import borrowed, training_on
from egd.rl.control import Control
from egd.rl.drivers import CompiledDriver, PythonDriver
from egd.rl.episodes import NO_LIMIT, Plan, Position
from egd.rl.fitting import first_action
from egd.rl.history import History, Log

Driver = CompiledDriver | PythonDriver

# An episode seems endless after this many steps, and this many times the mean of those before it.
_ENDLESS_STEPS, _ENDLESS_RATIO = 100_000, 100


def train(
    learner: AgentLearner | ActorCritic,
    env: Any,
    episodes: int | None = None,
    *,
    steps: int | None = None,
    window: int | None = None,
    action_masks: bool = False,
    max_episode_steps: int | None = None,
    seed: int | None = None,
    policy: Callable[[Any], Any] | None = None,
    callback: Callable[[Any, History], Any] | None = None,
    progress: bool = False,
) -> History:
    """Run an environment for some episodes or steps, learning from every step.

    A built-in environment or a `~egd.envs.CompiledEnv` runs wholly in compiled code, unless the
    updater, the features or the policy are your own. The result is the same either way.

    Parameters
    ----------
    learner : TD, Sarsa, QLearning, ExpectedSarsa or ActorCritic
        Its traces are cleared before the first episode, and after one that is cut off.
    env
        Anything with Gymnasium's ``reset`` and ``step``. Actions must be ``Discrete``, or a
        ``Box`` for an `ActorCritic`.
    episodes, steps : int, optional
        How many to run. Give either or both: training stops at the first limit. The episode that
        ``steps`` cuts off counts as truncated, and is the history's last.
    window : int, optional
        Record an entry, and run the callback, after each ``window`` steps in place of each
        episode. Episodes and traces carry on from one window to the next.
    action_masks : bool
        Take, and bootstrap from, only the actions that the environment's mask allows: the
        ``"action_mask"`` in ``info`` or in the observation, or else ``env.action_masks()``.
    max_episode_steps : int, optional
        Truncate episodes at this length. Without it, one that seems endless gets a warning.
    seed : int, optional
        For the first ``reset`` only. The learner has a seed of its own.
    policy : callable, optional
        ``policy(state) -> action``, for a `TD` learner in an environment with a choice of actions.
    callback : callable, optional
        ``callback(learner, history)`` runs after each episode or window. A true result stops
        training, unless it is a `History`. It may `evaluate` on ``env``.
    progress : bool
        Show a progress bar.

    Returns
    -------
    History
        The steps and the return of each episode or window.

    Raises
    ------
    DivergenceError
        If a step would overflow. Like a ``KeyboardInterrupt``, it carries the finished entries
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
    if not isinstance(learner, AgentLearner | ActorCritic):
        raise TypeError(f"learner must be a TD or a control learner, got {learner!r}")
    for name, function in (("policy", policy), ("callback", callback)):
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be callable, got {function!r}")
    controls = isinstance(learner, Control | ActorCritic)
    if policy is not None and controls:
        raise ValueError(f"policy is for a TD learner; {type(learner).__name__} has its own")
    if episodes is None and steps is None:
        raise TypeError("train needs a limit: give episodes, steps or both")
    plan = Plan(
        _limit(episodes, "episodes", 0),
        _limit(steps, "steps", 0),
        _limit(max_episode_steps, "max_episode_steps", 1),
        _limit(window, "window", 1),
        learning=True,
        controls=controls,
        looks_ahead=not isinstance(learner, ActorCritic),
        rng=learner._rng if controls else np.zeros(1, np.uint64),  # type: ignore[union-attr]
    )
    run = _Run(plan)
    with run.reporting():
        driver = _driver(learner, env, plan, seed, policy, action_masks)
        learner.reset_traces()
        try:
            with training_on(env, lambda: not run.position.starting):
                return run.finish(driver, callback, progress)
        finally:
            learner.reset_traces()


def evaluate(
    agent: Control | ActorCritic,
    env: Any,
    episodes: int,
    *,
    action_masks: bool = False,
    max_episode_steps: int | None = None,
    seed: int | None = None,
) -> History:
    """Run episodes with an agent's greedy policy, leaving the agent exactly as it was.

    Parameters
    ----------
    agent : Sarsa, QLearning, ExpectedSarsa or ActorCritic
        An `ActorCritic` takes its most likely action, or its mean.
    env
        As for `train`. If it is in the middle of a training episode, a copy is run.
        Normalising wrappers that training has used keep their statistics.
    episodes : int
        How many to run.
    action_masks : bool
        Take only the actions that the environment's mask allows, as in `train`.
    max_episode_steps : int, optional
        Truncate episodes at this length. A greedy policy may never finish without it.
    seed : int, optional
        For the first ``reset``, and for breaking ties. An environment that was already in use
        gets its random stream back afterwards, so that later episodes do not repeat.

    Returns
    -------
    History
        The steps and the return of each episode.
    """
    if not isinstance(agent, Control | ActorCritic):
        raise TypeError(
            f"agent must be a Sarsa, QLearning, ExpectedSarsa or ActorCritic, got {agent!r}"
        )
    plan = Plan(
        _limit(_checks.integer(episodes, "episodes"), "episodes", 0),
        NO_LIMIT,
        _limit(max_episode_steps, "max_episode_steps", 1),
        NO_LIMIT,
        learning=False,
        controls=True,
        looks_ahead=not isinstance(agent, ActorCritic),
        rng=_random.stream(seed, 2),
    )
    run = _Run(plan)
    with run.reporting(), borrowed(env, seeding=seed is not None) as env:
        return run.finish(_driver(agent, env, plan, seed, None, action_masks), None, False)


def _limit(value: int | None, name: str, least: int) -> int:
    return NO_LIMIT if value is None else min(_checks.integer(value, name, least), 2**62)


def _driver(
    learner: AgentLearner | ActorCritic,
    env: Any,
    plan: Plan,
    seed: int | None,
    policy: Callable[[Any], Any] | None,
    action_masks: bool,
) -> Driver:
    if seed is not None:
        seed = _checks.integer(seed, "seed", 0)
    action_masks = _checks.flag(action_masks, "action_masks")
    if action_masks and not plan.controls:
        raise ValueError("action_masks is for a learner that chooses actions, which TD does not")
    if action_masks and isinstance(learner, ActorCritic) and learner._vector is not None:
        raise ValueError("action_masks is for numbered actions, and the agent's are continuous")
    first = first_action(learner, env, policy is not None)
    if policy is None and not action_masks and CompiledDriver.can_run(learner, env):
        return CompiledDriver(learner, env, plan, seed)
    return PythonDriver(learner, env, plan, seed, policy, first, action_masks)


class _Run:
    """Carries out a plan a piece at a time, so that Ctrl-C is heard and callbacks have a turn."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.position, self.log = plan, Position(), Log.empty()
        self.watching = plan.episode_steps == NO_LIMIT  # for an episode that never ends

    def history(self) -> History:
        return self.log.history(None if self.plan.window == NO_LIMIT else self.plan.window)

    def reporting(self) -> contextlib.AbstractContextManager[None]:
        return reporting(completed=self.log.length.item, history=self.history)

    def finish(
        self, driver: Driver, callback: Callable[[Any, History], Any] | None, progress: bool
    ) -> History:
        plan, budgets, budget = self.plan, portions(), 0
        with self._bar() if progress else contextlib.nullcontext() as bar:
            while self.position.episodes != plan.episodes and self.position.steps != plan.steps:
                # A piece that an entry ends early says nothing of how long a whole one takes.
                budget, start = budget or next(budgets), self.position.steps
                before = self.log.length.item()
                room = 1 if callback is not None else min(budget, max(before, 1024))
                self.log = self.log.with_room(room)
                self.position = driver.advance(self.position, self.log, before + room, budget)
                budget -= self.position.steps - start
                if self.watching and self.position.episode_steps >= _ENDLESS_STEPS:
                    self._warn_if_endless()
                if bar is not None:
                    self._show(bar)
                if callback is not None and self.log.length.item() > before:
                    reply = callback(driver.learner, self.history())
                    if not isinstance(reply, History) and reply:
                        break
        return self.history()

    def _warn_if_endless(self) -> None:
        ended, length = self.position.episodes, self.position.episode_steps
        continuing = not ended and self.plan.episodes == NO_LIMIT
        if continuing or length * ended < _ENDLESS_RATIO * (self.position.steps - length):
            return
        self.watching = False
        cures = "give max_episode_steps="
        if self.plan.learning:
            cures += "; or steps= alone, if the task has no end"
        if self.plan.learning and self.plan.controls and self.plan.looks_ahead:
            cures += "; or epsilon > 0, if a greedy agent is stuck"
        warn(f"episode {ended + 1} has lasted {length:,} steps, and may never end: {cures}")

    def _bar(self) -> Any:
        from tqdm.auto import tqdm

        if self.plan.steps == NO_LIMIT:
            return tqdm(total=self.plan.episodes, unit="episode")
        return tqdm(total=self.plan.steps, unit="step")

    def _show(self, bar: Any) -> None:
        history, position = self.history(), self.position
        if len(history) and history.window is None:
            bar.set_postfix({"return": history.returns[-1]}, refresh=False)
        elif len(history):
            bar.set_postfix({"reward": history.returns[-1] / history.steps[-1]}, refresh=False)
        bar.update((position.episodes if self.plan.steps == NO_LIMIT else position.steps) - bar.n)
