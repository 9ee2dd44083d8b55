"""`train` and `evaluate`."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from egd import _checks, _random
from egd._types import Integers
from egd.rl.acting import ActingLearner
from egd.rl.actions import Action, ContinuousActions, NumberedActions, check_fit, is_discrete
from egd.rl.compiled_env import CompiledEnv
from egd.rl.control import Control
from egd.rl.episodes import compiled
from egd.rl.episodes.borrowing import borrowed, training_on
from egd.rl.episodes.loop import NO_LIMIT, PROGRESS, Plan, play
from egd.rl.episodes.python import Agent, Env, PythonAgent, PythonEnv
from egd.rl.episodes.session import Session
from egd.rl.history import History
from egd.rl.td import TD

Callback: TypeAlias = Callable[[Any, History], object]
Policy: TypeAlias = Callable[[Any], Action]


def train(
    learner: TD | Agent,
    env: Env,
    episodes: int | None = None,
    *,
    steps: int | None = None,
    window: int | None = None,
    action_masks: bool = False,
    max_episode_steps: int | None = None,
    seed: int | None = None,
    policy: Policy | None = None,
    callback: Callback | None = None,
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
        Anything with Gymnasium's ``reset`` and ``step``. Actions must be ``Discrete``. For an
        `ActorCritic` they may also be ``MultiDiscrete`` or a ``Box``.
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
        For the first ``reset``. It also seeds an agent that was given no seed and has not drawn.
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
    if not isinstance(learner, TD | ActingLearner):
        raise TypeError(f"learner must be a TD or a control learner, got {learner!r}")
    for name, function in (("policy", policy), ("callback", callback)):
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be callable, got {function!r}")
    if policy is not None and isinstance(learner, ActingLearner):
        raise ValueError(f"policy is for a TD learner; {type(learner).__name__} has its own")
    if episodes is None and steps is None:
        raise TypeError("train needs a limit: give episodes, steps or both")
    plan = Plan(
        episodes=_limit(episodes, "episodes", 0),
        steps=_limit(steps, "steps", 0),
        episode_steps=_limit(max_episode_steps, "max_episode_steps", 1),
        window=0 if window is None else _limit(window, "window", 1),
        learns=True,
        looks_ahead=isinstance(learner, TD | Control),
        values_actions=isinstance(learner, Control),
    )
    session = _session(plan, learner, env, seed, action_masks, policy)
    if seed is not None and isinstance(learner, ActingLearner):
        learner._adopt_seed(_checks.integer(seed, "seed"))
    with training_on(env, lambda: session.progress.episode_steps > 0):
        learner.reset_traces()
        try:
            return session.finish(callback and (lambda past: callback(learner, past)), progress)
        finally:
            learner.reset_traces()


def evaluate(
    agent: Agent,
    env: Env,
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
        Truncate episodes at this length. A greedy policy may go round in a loop, so without it or
        a time limit in ``env``, an episode that seems endless is cut off with a warning.
    seed : int, optional
        For the first ``reset``, and for breaking ties. An environment that was already in use
        gets its random stream back afterwards, so that later episodes do not repeat.

    Returns
    -------
    History
        The steps and the return of each episode.
    """
    if not isinstance(agent, ActingLearner):
        raise TypeError(f"agent must be a learner that acts, such as a Sarsa, got {agent!r}")
    if max_episode_steps is None:  # Gymnasium notes its time limit here
        max_episode_steps = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    plan = Plan(
        episodes=_limit(_checks.integer(episodes, "episodes"), "episodes", 0),
        episode_steps=_limit(max_episode_steps, "max_episode_steps", 1),
    )
    with borrowed(env, seeding=seed is not None) as env:
        return _session(plan, agent, env, seed, action_masks).finish(None, False)


def _limit(value: int | None, name: str, least: int) -> int:
    return NO_LIMIT if value is None else min(_checks.integer(value, name, least), NO_LIMIT - 1)


def _session(
    plan: Plan,
    learner: TD | ActingLearner,
    env: Env,
    seed: int | None,
    action_masks: bool,
    policy: Policy | None = None,
) -> Session:
    """Check that the learner can drive ``env``, and join the two."""
    seed = None if seed is None else _checks.integer(seed, "seed", 0)
    if _checks.flag(action_masks, "action_masks") and (
        isinstance(learner, TD) or isinstance(learner._actions, ContinuousActions)
    ):
        raise ValueError("action_masks is for numbered actions, not for TD or continuous ones")
    if isinstance(env, type) or not (hasattr(env, "reset") and hasattr(env, "step")):
        raise TypeError(f"env must be an object with reset and step, got {env!r}")
    if hasattr(env, "num_envs"):
        raise TypeError("env is a vector environment, which is not supported: pass a single one")
    shift = 0 if policy else _shift(learner, env)
    choose: Callable[..., Action]
    rng: Integers
    if isinstance(learner, TD):
        choose, rng = policy or (lambda _: 0), np.zeros(1, np.uint64)
    elif plan.learns:
        choose, rng = learner.act, learner._rng
    else:  # ties are broken from another stream, so that the agent stays as it was
        rng = _random.stream(seed, purpose=2)
        choose = functools.partial(learner._act, rng, False)
    is_plain = not (policy or action_masks or shift)
    if is_plain and isinstance(env, CompiledEnv) and compiled.suits(learner, env):
        return compiled.session(plan, learner, env, seed, rng)
    takes = isinstance(learner, ActingLearner), isinstance(learner, Control)
    learn = learner.learn  # type: ignore[union-attr]
    agent = PythonAgent(choose, learn, *takes, masks_from=env if action_masks else None)
    player = functools.partial(play, PythonEnv(env, seed, shift), agent)
    return Session(plan, player, SimpleNamespace(**PROGRESS))


def _shift(learner: TD | ActingLearner, env: Env) -> int:
    """Check that the learner's actions are ``env``'s, and return what to add to their numbers."""
    space = getattr(env, "action_space", None)
    if space is None and getattr(env, "n_actions", None) is not None:
        space = NumberedActions(env.n_actions)  # type: ignore[attr-defined]
    if space is None and (space := getattr(env, "_continuous", None)) is None:
        return 0
    if isinstance(learner, ActingLearner):
        return check_fit(learner._actions, space)
    if is_discrete(space) and space.n > 1:
        raise ValueError(f"env has {space.n} actions, so a TD learner needs policy= to choose them")
    return check_fit(NumberedActions(1), space)
