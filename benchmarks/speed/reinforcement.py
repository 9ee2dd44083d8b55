"""Sarsa, TD, Horde and tile coding against swiftsarsa, swifttd, NumPy and pyfixedreps."""

import tracemalloc
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import PyFixedReps
import scipy.sparse
import swiftsarsa
import swifttd
from timing import Contender, compare, race, report, updaters

import egd

CAR = egd.envs.MountainCar()
TILINGS = 8
CAR_UPDATERS = updaters(0.5 / TILINGS, 0.02 / TILINGS, 4.0)
# Beside lambda and the first step size: the values in SwiftTD's own example.
SWIFT = {"epsilon": 1e-5, "decay": 0.999, "meta_step_size": 1e-3, "eta_min": 1e-10}


def _peer_coder() -> PyFixedReps.TileCoder:
    ranges = list(zip(CAR.low, CAR.high, strict=True))
    return PyFixedReps.TileCoder(PyFixedReps.TileCoderConfig(8, TILINGS, 2, input_ranges=ranges))


def _peer_agent() -> tuple[Any, Any]:
    coder = _peer_coder()
    settings = {"lambda": 0.9, "alpha": 0.5 / TILINGS, "eta": 0.5, **SWIFT}
    return coder, swiftsarsa.SwiftSarsaBinaryFeatures(coder.features(), 3, **settings)


def _agent(updater: egd.Updater) -> egd.Sarsa:
    return egd.Sarsa(egd.TileCoder(CAR.low, CAR.high, tilings=TILINGS), 3, updater, seed=0)


def _recorded_episodes(count: int) -> list[list[tuple[np.ndarray, int]]]:
    """Drive the car by pushing the way it moves, so that all contenders replay the same steps."""
    episodes = []
    for seed in range(count):
        (state, _), steps, done = CAR.reset(seed=seed), [], False
        while not done:
            steps.append((state, 2 if state[1] >= 0 else 0))
            state, _, done, _, _ = CAR.step(steps[-1][1])
        episodes.append(steps)
    return episodes


def python_loop(repeats: int) -> None:
    episodes = _recorded_episodes(300)
    length = sum(map(len, episodes))
    returns = -np.array([len(episode) for episode in episodes])

    def left(values: list[float]) -> float:
        return np.mean((values - returns) ** 2) / np.mean(returns**2)

    def ours(agent: egd.Sarsa) -> int:
        for episode in episodes:
            last = last_action = None
            for state, action in episode:
                agent.act(state)
                if last is not None:
                    agent.learn(last, last_action, -1.0, state, action)
                last, last_action = state, action
            agent.learn(last, last_action, -1.0, None, None, terminated=True)
        return length

    def peer(pair: tuple[Any, Any]) -> int:
        coder, agent = pair
        for episode in episodes:
            gamma = 0.0  # ends the last episode
            for state, action in episode:
                active = coder.get_indices(state).tolist()
                values = agent.get_action_values(active)
                values.index(max(values))
                agent.learn(active, -1.0, gamma, action)
                gamma = 1.0
        return length

    def peer_left(pair: tuple[Any, Any]) -> float:
        coder, agent = pair
        firsts = ((coder.get_indices(e[0][0]).tolist(), e[0][1]) for e in episodes)
        return left([agent.get_action_values(active)[action] for active, action in firsts])

    contenders = {"swiftsarsa": Contender(_peer_agent, peer, peer_left)}
    for name, updater in CAR_UPDATERS.items():
        contenders[name] = Contender(
            lambda updater=updater: _agent(updater),
            ours,
            lambda agent: left([agent.predict(e[0][0])[e[0][1]] for e in episodes]),
        )
    title = "act and learn from Python, with tile coding, a step"
    compare(race(title, contenders, repeats), "swiftsarsa", gd=2, eg=2)


def episodes(repeats: int) -> None:
    def peer(state: tuple[Any, Any, list[int]]) -> int:
        coder, agent, lengths = state
        env = gymnasium.make("MountainCar-v0", max_episode_steps=2000)
        for seed in range(60):
            (observation, _), gamma, done, steps = env.reset(seed=seed), 0.0, False, 0
            while not done:
                active = coder.get_indices(observation).tolist()
                values = agent.get_action_values(active)
                action = values.index(max(values))
                agent.learn(active, -1.0, gamma, action)
                observation, _, terminated, truncated, _ = env.step(action)
                gamma, done, steps = 1.0, terminated or truncated, steps + 1
            lengths.append(steps)
        return sum(lengths)

    def ours(state: tuple[egd.Sarsa, list[int]]) -> int:
        agent, lengths = state
        history = egd.train(agent, CAR, 3000, max_episode_steps=2000, seed=0)
        lengths += history.steps.tolist()
        return history.steps.sum()

    def left(state: tuple[Any, ...]) -> float:
        return np.mean(state[-1][-30:]) / np.mean(state[-1][:5])

    contenders = {"swiftsarsa": Contender(lambda: (*_peer_agent(), []), peer, left)}
    for name, updater in CAR_UPDATERS.items():
        contenders[name] = Contender(lambda updater=updater: (_agent(updater), []), ours, left)
    title = "train on mountain car (the peer on Gymnasium's), a step"
    compare(race(title, contenders, repeats), "swiftsarsa", gd=25, eg=25)


class Stream:
    """Transitions between random sets of 32 features, whose true values are linear in them."""

    gamma = 0.99

    def __init__(self, steps: int, features: int = 65_536) -> None:
        rng = np.random.default_rng(0)
        band = features // 32
        self.active = rng.integers(band, size=(steps + 1, 32)) + band * np.arange(32)
        rows = (np.ones(self.active.size), self.active.ravel(), 32 * np.arange(steps + 2))
        states = scipy.sparse.csr_matrix(rows, (steps + 1, features))
        self.values = states @ rng.normal(0, 0.2, features)
        self.rewards = self.values[:-1] - self.gamma * self.values[1:]
        self.states, self.next_states = states[:-1], states[1:]

    def left(self, predictions: np.ndarray | list[float]) -> float:
        return np.mean((predictions - self.values[-201:-1]) ** 2) / np.mean(self.values**2)

    def learner(self, updater: egd.Updater, lam: float) -> Contender:
        return Contender(
            lambda: egd.TD(self.states.shape[1], updater, gamma=self.gamma, lam=lam),
            lambda td: len(td.learn_many(self.states, self.rewards, self.next_states)),
            lambda td: self.left(td.predict_many(self.states[-200:])),
        )


def prediction(repeats: int) -> None:
    stream = Stream(15_000)
    arriving = list(zip(stream.active.tolist(), [0.0, *stream.rewards.tolist()], strict=True))

    def peer(td: swifttd.SwiftTDBinaryFeatures) -> int:
        for active, reward in arriving:
            td.step(active, reward)
        return len(arriving)

    settings = {"lambda_": 0.9, "alpha": 0.5 / 32, "gamma": stream.gamma, "eta": 0.5, **SWIFT}
    contenders = {
        "swifttd": Contender(
            lambda: swifttd.SwiftTDBinaryFeatures(65_536, **settings),
            peer,
            lambda td: stream.left([td.predict(active) for active, _ in arriving[-201:-1]]),
        )
    }
    ours = updaters(0.4 / 32, 1 / 32, 0.2)
    contenders |= {name: stream.learner(updater, 0.9) for name, updater in ours.items()}
    for name in ("GD", "EG"):
        contenders |= {f"{name}, λ = {lam}": stream.learner(ours[name], lam) for lam in (0.5, 0.99)}
    seconds = race("TD.learn_many, 32 active of 65,536, λ = 0.9, a step", contenders, repeats)
    compare(seconds, "swifttd", gd=20, eg=20)
    for name in ("GD", "EG"):
        ratio = seconds[f"{name}, λ = 0.99"] / seconds[f"{name}, λ = 0.5"]
        report(f"{name}, λ = 0.99 / λ = 0.5, time", ratio, at_most=1.3)


def tiles(repeats: int) -> None:
    batch = np.random.default_rng(0).uniform(CAR.low, CAR.high, (50_000, 2))
    states = list(batch)

    def each(code: Callable[[np.ndarray], object]) -> int:
        for state in states:
            code(state)
        return len(states)

    def coder() -> egd.TileCoder:
        return egd.TileCoder(CAR.low, CAR.high, tilings=TILINGS)

    contenders = {
        "pyfixedreps": Contender(_peer_coder, lambda peer: each(peer.get_indices)),
        "one state": Contender(coder, each),
        "a batch": Contender(coder, lambda ours: len(ours.transform(batch))),
    }
    seconds = race("TileCoder, 8 tilings of 2 dimensions, a state", contenders, repeats)
    for name, target in (("one state", 2), ("a batch", 15)):
        ratio = seconds["pyfixedreps"] / seconds[name]
        report(f"{name} / pyfixedreps, throughput", ratio, at_least=target)


class Signals:
    """Transitions between random sets of 48 of 3,233 features, with many linear values to learn."""

    features, active, lam, step_size = 3233, 48, 0.9, 0.1 / 48

    def __init__(self, steps: int, predictions: int) -> None:
        rng = np.random.default_rng(0)
        band = self.features // self.active
        active = rng.integers(band, size=(steps + 1, self.active)) + band * np.arange(self.active)
        rows = (np.ones(active.size), active.ravel(), self.active * np.arange(steps + 2))
        states = scipy.sparse.csr_matrix(rows, (steps + 1, self.features))
        self.gammas = np.resize([0.0, 0.8, 0.95, 0.9875], predictions)
        self.values = states @ rng.normal(0.2, 0.2, (self.features, predictions))
        self.cumulants = self.values[:-1] - self.gammas * self.values[1:]
        self.states, self.next_states = states[:-1], states[1:]

    def left(self, weights: np.ndarray) -> float:
        return np.mean((self.states @ weights.T - self.values[:-1]) ** 2) / np.mean(self.values**2)

    def learner(self, updater: egd.Updater) -> Contender:
        count = len(self.gammas)
        return Contender(
            lambda: egd.Horde(self.features, count, updater, gamma=self.gammas, lam=self.lam),
            lambda horde: len(horde.learn_many(self.states, self.cumulants, self.next_states)),
            lambda horde: self.left(horde.weights.value),
        )

    def dense_numpy(self, steps: int) -> Contender:
        """Return TD(lambda) on whole matrices, which reads only the active columns where it can."""
        here, there = (x.indices.reshape(-1, self.active) for x in (self.states, self.next_states))

        def run(weights: np.ndarray) -> int:
            traces, decays = np.zeros_like(weights), self.lam * self.gammas[:, None]
            for t in range(steps):
                values, next_values = weights[:, here[t]].sum(1), weights[:, there[t]].sum(1)
                errors = self.cumulants[t] + self.gammas * next_values - values
                traces *= decays
                traces[:, here[t]] = 1.0
                weights += self.step_size * errors[:, None] * traces
            return steps

        return Contender(lambda: np.zeros((len(self.gammas), self.features)), run, self.left)


def horde(repeats: int) -> None:
    signals = Signals(2000, 200)
    ours = updaters(Signals.step_size, Signals.step_size, 0.2)
    contenders = {"dense NumPy": signals.dense_numpy(300)}
    contenders |= {name: signals.learner(updater) for name, updater in ours.items()}
    title = "Horde.learn_many, 200 predictions, 48 active of 3,233, a step"
    seconds = race(title, contenders, repeats)
    for name, target in zip(ours, (15, None, None, 6), strict=True):
        ratio = seconds["dense NumPy"] / seconds[name]
        report(f"{name} / dense NumPy, throughput", ratio, at_least=target)

    sizes = {f"{n:,}": Signals(600, n).learner(ours["GD"]) for n in (200, 2000)}
    small, large = race("Ten times the predictions, a step", sizes, repeats).values()
    report("time, for 10 times the work", large / small)
    small, large = map(peak_bytes, sizes.values())
    report(f"peak memory, {small / 1e6:.0f} to {large / 1e6:.0f} MB", large / small)


def silence(repeats: int) -> None:
    """Time steps whose rewards have been 0 for so long that every number has faded away."""
    rng, coder = np.random.default_rng(0), egd.TileCoder(0, 1, tiles=4)
    states = rng.random(50_001)
    signal, ends = np.cos(9 * states[1:]), np.arange(50_000) == 49_999

    def run(learner: egd.TD | egd.Horde, reward: float) -> int:
        rewards = np.multiply.outer(signal, np.full(learner.weights.shape[:-1], reward))
        return len(learner.learn_many(states[:-1], rewards, states[1:], truncated=ends))

    for name, updater in ("GD", egd.GD(0.02)), ("EG auto", egd.EG()):
        for kind, count in (egd.TD, ()), (egd.Horde, (4,)):
            busy, quiet = (kind(coder, *count, updater, gamma=0.5) for _ in range(2))
            for reward in [1.0] + [0.0] * 40:
                run(quiet, reward)
            contenders = {
                "before": Contender(lambda busy=busy: busy, lambda learner: run(learner, 1.0)),
                "after": Contender(lambda quiet=quiet: quiet, lambda learner: run(learner, 0.0)),
            }
            title = f"{kind.__name__} with {name}, around 2,000,000 rewards of 0, a step"
            before, after = race(title, contenders, repeats).values()
            report("after / before, time", after / before, at_most=1.5)


def peak_bytes(contender: Contender) -> int:
    tracemalloc.start()
    contender.run(contender.make())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
