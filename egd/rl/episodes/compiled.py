"""The episode loop as one kernel, on a `CompiledEnv`. One seed gives the run that Python gives."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import NamedTuple

import numpy as np

from egd._intrinsics import flush_denormals, restore_denormals
from egd._jit import Status, bind, inlined, spliced
from egd._types import Floats, Integers
from egd.features.encoder import Encoder, encode
from egd.rl.acting import choose
from egd.rl.compiled_env import CONTINUOUS_STEP, RESET, STEP, Compiled, CompiledEnv
from egd.rl.critic import CONTINUING, OWN_GAMMA, TERMINATED, Critic
from egd.rl.episodes import loop
from egd.rl.episodes.loop import PROGRESS, Plan
from egd.rl.episodes.python import OK
from egd.rl.episodes.session import Session
from egd.rl.greedy import Greedy
from egd.rl.learner import CriticLearner
from egd.rl.policy_gradient import Actor
from egd.rl.transition import transition


class EnvParts(NamedTuple):
    reset: Compiled
    step: Compiled
    state: Floats
    rng: Integers
    chosen: Floats  # a continuous action, where the actor leaves it
    given: Floats  # and a copy, which the environment may change


class AgentParts(NamedTuple):
    """A learner, and the features of two states. A state is the number of its row."""

    critic: Critic
    greedy: Greedy | None
    actor: Actor | None
    explores: bool
    rng: Integers
    encoder: Encoder
    indices: Integers
    values: Floats
    lengths: Integers
    latest: Integers  # one number: the row that was filled last


def suits(learner: CriticLearner, env: CompiledEnv) -> bool:
    """Say whether all can be compiled, and nothing that a kernel bypasses is overridden."""
    plain = _are_built_in(env, "reset", "step") and _are_built_in(learner, "learn", "act")
    return plain and learner._reader.n_inputs > 0 and learner._table.rule.own is None


def session(
    plan: Plan, learner: CriticLearner, env: CompiledEnv, seed: int | None, rng: Integers
) -> Session:
    """Join the two in a run, which raises the error that the kernel's status stands for."""
    reader, kernel = learner._reader, None
    if not reader.takes(len(env._state)):
        raise ValueError(
            f"the learner's features take states of length {reader.n_inputs}, "
            f"but the states of env have length {len(env._state)}"
        )
    env._restart(seed)
    chosen = learner._actor.policy.action if learner._actor else np.zeros(0)
    parts = EnvParts(*env._functions, env._state, env._rng, chosen, chosen.copy())
    step, kind = (_step_by_vector, CONTINUOUS_STEP) if env._continuous else (_step_by_number, STEP)
    types = parts._replace(reset=RESET, step=kind)
    shape = 2, reader.encoder.room
    rows = np.zeros(shape, np.int32), np.zeros(shape), np.zeros(2, int), np.zeros(1, int)

    def play(plan: Plan, *rest: object) -> None:
        nonlocal kernel
        with learner._lock:  # a callback may have replaced the critic, by assigning a step size
            critic, greedy, actor = learner._critic, learner._greedy, learner._actor
            agent = AgentParts(critic, greedy, actor, plan.learns, rng, reader.encoder, *rows)
            if kernel is None:
                kernel = bind(_loop(step), types, agent, plan, *rest, release_gil=True)
            status = kernel(parts, agent, plan, *rest)
            if status == Status.BAD_INPUT:
                reader.read(env._state, "the state from env")
                raise ValueError("the reward from env must be finite, got NaN or infinity")
            if status != OK:
                raise learner._diverged()
            learner._warn()

    fields = [(name, type(first)) for name, first in PROGRESS.items()]
    return Session(plan, play, np.zeros(1, fields).view(np.recarray)[0])


def _are_built_in(owner: object, *names: str) -> bool:
    """Say whether none of these methods has been overridden, on the class or the instance."""
    methods = [getattr(owner, name) for name in names if hasattr(owner, name)]
    # By their globals, since `functools.wraps` copies the name of the module.
    homes = [getattr(method, "__globals__", {}).get("__name__", "") for method in methods]
    return all(home.startswith("egd.") for home in homes)


@functools.cache
def _loop(step: Callable[..., object]) -> FunctionType:
    """Return `loop.play`, calling the kernels below in place of its own five functions."""
    kernels = {"reset": _reset, "step": step, "observe": _observe, "act": _act, "learn": _learn}
    return FunctionType(loop.play.__code__, vars(loop) | kernels)


@inlined
def _reset(env: EnvParts) -> tuple[Floats]:
    env.reset(env.state, env.rng)
    return (env.state,)  # a kernel cannot return a bare array


@inlined
def _step_by_number(env: EnvParts, action: int) -> tuple[tuple[Floats], float, int]:
    reward, terminated = env.step(env.state, action, env.rng)
    return (env.state,), reward, TERMINATED if terminated else CONTINUING


@inlined
def _step_by_vector(env: EnvParts, action: int) -> tuple[tuple[Floats], float, int]:
    for d in range(len(env.chosen)):
        env.given[d] = env.chosen[d]
    reward, terminated = env.step(env.state, env.given, env.rng)
    return (env.state,), reward, TERMINATED if terminated else CONTINUING


@spliced
def _observe(agent: AgentParts, observation: tuple[Floats], ending: int) -> tuple[int, int]:
    state = agent.latest[0] = 1 - agent.latest[0]
    length = encode(agent.encoder, observation[0], agent.indices[state], agent.values[state])
    agent.lengths[state] = length
    return OK if length >= 0 else Status.BAD_INPUT.value, state


@inlined
def _row(agent: AgentParts, state: int) -> tuple[Integers, Floats]:
    return agent.indices[state][: agent.lengths[state]], agent.values[state][: agent.lengths[state]]


@spliced
def _act(agent: AgentParts, state: int) -> tuple[int, int]:
    row = _row(agent, state)
    return choose(agent.critic, agent.greedy, agent.actor, row, agent.explores, agent.rng)


@spliced
def _learn(
    agent: AgentParts,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    next_action: int,
    ending: int,
) -> int:
    now, row, next_row = agent.critic.predictions[0], _row(agent, state), _row(agent, next_state)
    now.reward, now.ending, now.given_gamma, now.rho = reward, ending, OWN_GAMMA, 1.0
    mode = flush_denormals()  # here alone: an environment computes as in Python, and may raise
    status = transition(agent.critic, agent.greedy, agent.actor, row, action, next_row, next_action)
    restore_denormals(mode)
    return status.value
