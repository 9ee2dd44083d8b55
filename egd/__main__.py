"""``python -m egd`` fills the kernel cache, for a container image or a cluster's workers."""

import argparse
import functools
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

import egd
from egd.features.batch import CompressedBatch

_UPDATERS = {
    "defaults": egd.EG(),
    "gd": egd.GD(),
    "adagrad": egd.EG("adagrad"),
    "eg-numeric": egd.EG(0.01),
    "gd-numeric": egd.GD(0.01),
}
_X = np.eye(2)
_SPARSE = [egd.Sparse([0]), egd.Sparse([1, 0])]
_NAMED: list[dict[str, object]] = [{"kind": "a", "size": 1.0}, {"kind": "b", "words": {"c"}}]


def _supervised(
    learner: Callable[..., egd.LinearRegressor | egd.LinearClassifier],
    y: ArrayLike,
    updater: egd.Updater,
    **settings: object,
) -> None:
    coded = (egd.Hashed(), _NAMED), (egd.RandomTiles(_NAMED), _NAMED), (egd.RandomTiles(_X), _X)
    for features, rows in (2, _X), (2, _SPARSE), *coded:
        model = learner(features, updater, **settings)
        model.learn_many(rows, y)
        model.learn(rows[0], np.asarray(y)[1])
        model.predict_many(rows)
        model.predict(rows[0])
        model.explain(rows[0])


def _mixture(_: egd.Updater) -> None:
    mixture = egd.Mixture()
    mixture.learn_many(_X, [0, 1])
    mixture.learn(_X[0], 1)


def _bandit(updater: egd.Updater) -> None:
    for features, rows in (2, _X), (egd.Hashed(), _NAMED):
        bandit = egd.Bandit(features, 2, updater)
        bandit.learn(rows[0], bandit.choose(rows[0])[0], 1)
        bandit.learn_many(rows, [0, 1], [0, 1])
        bandit.estimate([*rows] * 100, [0, 1] * 100, [0, 1] * 100, [0.5] * 200)


def _reinforcement(updater: egd.Updater) -> None:
    car = egd.envs.MountainCar()
    tiles = egd.TileCoder(car.low, car.high)
    for features, states in (tiles, _X), (egd.OneHot(2), [0, 1]), (2, _X), (2, _SPARSE):
        td, agent = egd.TD(features, updater), egd.Sarsa(features, car.n_actions, updater)
        td.learn_many(states, [1, 0], states[::-1])
        td.learn(states[0], 1.0, states[1])
        agent.learn_many(states, [0, 1], [1, 0], states[::-1], [1, 0])
        agent.learn(states[0], agent.act(states[0]), 1.0, states[1], 0)
        for learner in td, agent:
            learner.predict(states[0])
            learner.predict_many(states)
            _ = learner.weights.value
    egd.train(egd.Sarsa(tiles, car.n_actions, updater), car, 1, max_episode_steps=2)


def _horde(updater: egd.Updater) -> None:
    for features, states in (egd.TileCoder([0, 0], [1, 1]), _X), (2, _X), (2, _SPARSE):
        horde = egd.Horde(features, 2, updater)
        horde.learn_many(states, _X, states[::-1])
        horde.learn(states[0], _X[0], states[1])
        horde.predict_many(states)
        horde.predict(states[0])


def _actor_critic(updater: egd.Updater) -> None:
    car = egd.envs.MountainCar()
    tiles = egd.TileCoder(car.low, car.high)
    for actions in car.n_actions, (-1, 1):
        for features, states in (tiles, _X), (egd.OneHot(2), [0, 1]), (2, _X):
            agent = egd.ActorCritic(features, actions, updater)
            agent.learn(states[0], agent.act(states[0]), 1.0, states[1])
            agent.policy(states[0])
            agent.predict(states[0])
    egd.train(egd.ActorCritic(tiles, car.n_actions, updater), car, 1, max_episode_steps=2)


_LEARNERS: dict[str, Callable[[egd.Updater], None]] = {
    "regression": functools.partial(_supervised, egd.LinearRegressor, [0, 1]),
    "classification": functools.partial(_supervised, egd.LinearClassifier, [0, 1]),
    "classes": functools.partial(_supervised, egd.LinearClassifier, [0, 1], classes=range(8)),
    "outputs": functools.partial(_supervised, egd.LinearRegressor, _X, outputs=2),
    "quantiles": functools.partial(
        _supervised, egd.LinearRegressor, [0, 1], loss="quantile", quantile=[0.1, 0.9]
    ),
    "mixture": _mixture,
    "bandit": _bandit,
    "reinforcement": _reinforcement,
    "horde": _horde,
    "actor-critic": _actor_critic,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m egd",
        description="Compile the kernels of the common learners, for each form of input.",
    )
    parser.add_argument("--learners", nargs="+", choices=_LEARNERS, default=list(_LEARNERS))
    parser.add_argument("--updaters", nargs="+", choices=_UPDATERS, default=["defaults"])
    arguments = parser.parse_args()
    # SciPy's 32-bit indices have a check of their own, which no input built from NumPy reaches.
    CompressedBatch(np.arange(2), np.zeros(1, np.int32), np.ones(1), 1, "X")
    for updater in arguments.updaters:
        for learner in arguments.learners:
            if updater == "adagrad" and learner in ("reinforcement", "horde", "actor-critic"):
                continue  # it is a supervised method
            started = time.perf_counter()
            _LEARNERS[learner](_UPDATERS[updater])
            print(f"{learner}, {updater}: {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
