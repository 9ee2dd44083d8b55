"""`ActorCritic` against `Sarsa`, compiled and from Python, both with their defaults."""

import sys
from pathlib import Path

import numpy as np
from timing import Contender, race, report

import egd

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.tasks.actor import pendulum, three_levels

Agent = egd.Sarsa | egd.ActorCritic


def actor_critic(repeats: int) -> None:
    torques, env = three_levels(pendulum()), pendulum()
    coder = egd.TileCoder(env.low, env.high)
    agents = {
        "Sarsa": (egd.Sarsa, torques),
        "softmax": (egd.ActorCritic, torques),
        "Gaussian": (egd.ActorCritic, env),
    }

    def compiled(agent: Agent, env: egd.envs.CompiledEnv) -> int:
        return egd.train(agent, env, 500, max_episode_steps=200, seed=0).steps.sum()

    torques.reset(seed=0)
    pushes = np.random.default_rng(0).integers(3, size=20_000)
    states = [torques.step(push)[0] for push in pushes]

    def from_python(agent: Agent, _: object) -> int:
        state, action = states[0], agent.act(states[0])
        for next_state in states[1:]:
            if type(agent) is egd.Sarsa:
                next_action = agent.act(next_state)
                agent.learn(state, action, -1.0, next_state, next_action)
            else:
                agent.learn(state, action, -1.0, next_state)
                next_action = agent.act(next_state)
            state, action = next_state, next_action
        return len(states) - 1

    for title, run in ("train on Pendulum", compiled), ("act and learn from Python", from_python):
        contenders = {
            name: Contender(
                lambda kind=kind, env=env: kind(coder, env.actions, gamma=0.99, seed=0),
                lambda agent, run=run, env=env: run(agent, env),
            )
            for name, (kind, env) in agents.items()
        }
        seconds = race(f"Sarsa and ActorCritic: {title}, a step", contenders, repeats)
        for name in "softmax", "Gaussian":
            report(f"{name} / Sarsa, time", seconds[name] / seconds["Sarsa"], at_most=2)
