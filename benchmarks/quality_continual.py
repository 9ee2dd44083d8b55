"""The defaults late in life, after a burst, on a Fourier basis, off-policy and without episodes.

Run ``python benchmarks/quality_continual.py``, or name some parts: ``... fourier collision``.
"""

import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import continual_tasks as tasks
import numpy as np
from quality_control import FIRST_TUNING_SEED, summary
from tuning import tune

import egd


class Row(NamedTuple):
    name: str
    scores: Any  # one for each seed
    most: float = np.inf
    least: float = -np.inf


def switch() -> Iterator[Row]:
    def error(stream: tasks.Stream, born: int, age: int) -> float:
        states, predictions = stream.states[born:], np.zeros(len(stream.rewards))
        td = egd.TD(states.shape[1], gamma=stream.gamma)
        rewards = stream.rewards[born + 1 :]
        predictions[born:-1] = td.learn_many(states[:-1], rewards, states[1:], output="prediction")
        return stream.errors(predictions)[age:].mean()

    for age, seeds, most in (100_000, 5, 1.2), (1_000_000, 3, 1.5):
        streams = (tasks.trace_conditioning(seed, age + 20_100, age) for seed in range(seeds))
        ratios = [error(stream, 0, age) / error(stream, age, age) for stream in streams]
        yield Row(f"Error in the 20,000 steps after a switch at {age:,}, over fresh", ratios, most)


def _table(seed: int, n: int, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a walk on a ring of ``n`` states, its rewards' noise, and two sets of true values."""
    rng = np.random.default_rng(seed)
    path = rng.choice([1, 2, 7], steps + 1).cumsum() % n
    return path, rng.normal(size=steps), rng.normal(size=(2, n))


def _teach(td: egd.TD, path: np.ndarray, noise: np.ndarray, values: np.ndarray) -> float:
    """Learn along a path, and return the RMS error of the values."""
    here, there = path[:-1], path[1:]
    td.learn_many(here, values[here] - td.gamma * values[there] + noise, there)
    return np.sqrt(np.mean((td.weights.value - values) ** 2))


def redrawn() -> Iterator[Row]:
    def ratio(seed: int, size: float, age: int = 1_000_000) -> float:
        path, noise, values = _table(seed, 50, age + 2000)
        old, fresh = (egd.TD(egd.OneHot(50), gamma=0.9) for _ in range(2))
        _teach(old, path[: age + 1], noise[:age], size * values[0])
        stages = [(path[t : t + 201], noise[t : t + 200]) for t in range(age, age + 2000, 200)]
        late, early = (sum(_teach(td, *s, size * values[1]) for s in stages) for td in (old, fresh))
        return late / early

    for size in 1, 5:
        name = f"Error in 40 visits after a table is redrawn at {size}x the noise, over fresh"
        yield Row(name, [ratio(seed, size) for seed in range(10)])


def burst() -> Iterator[Row]:
    def error(seed: int, age: int = 1_000_000) -> float:
        path, noise, values = _table(seed, 10, age + 50_000)
        noise[age : age + 20] *= 1e10
        return _teach(egd.TD(egd.OneHot(10), gamma=0.8), path, noise, values[0])

    yield Row("Error of a table 50,000 steps after a burst", [error(s) for s in range(10)], 0.15)


def fourier() -> Iterator[Row]:
    def steps(updater: egd.Updater, order: int, seed: int) -> float:
        env = egd.envs.MountainCar()
        agent = egd.Sarsa(egd.Fourier(env.low, env.high, order), 3, updater, seed=seed)
        return egd.train(agent, env, 30, max_episode_steps=5000, seed=seed).steps.mean()

    for order in 3, 5:
        eg, gd = ([steps(each, order, seed) for seed in range(60)] for each in (egd.EG(), egd.GD()))
        name = f"Mountain car on a Fourier basis of order {order}, steps"
        yield Row(name, eg, min(170, 1.2 * np.mean(gd)))
        yield Row('The same, with `GD("auto")`', gd)


def collision() -> Iterator[Row]:
    recorded = functools.cache(tasks.collision)

    def error(step_size: float | None, seed: int, **settings: Any) -> float:
        """Return the RMS error of the visited states' values, over the whole of learning."""
        features, states, forward = recorded(seed)
        updater = egd.EG() if step_size is None else egd.GD(step_size)
        td = egd.TD(6, updater, gamma=0.9, trace="accumulating", **settings)
        predictions = td.learn_many(
            features[states],
            forward & (states == 7),
            features[(states + 1) % 8],
            terminated=~forward | (states == 7),
            rho=np.where(states < 4, 1.0, 2.0 * forward),
            output="prediction",
        )
        errors = (predictions - 0.9 ** (7 - states)).reshape(-1, 100)
        return np.mean(np.hypot.reduce(errors, axis=1) / 10)

    grid = {"step_size": (2.0 ** np.arange(-12, -1)).tolist()}
    for correction in None, "emphatic", "tdrc":
        for lam in 0.0, 0.9:
            score = functools.partial(error, correction=correction, lam=lam)
            best = tune(score, grid, seeds=range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + 10))
            ratios = [score(None, seed) / score(best["step_size"], seed) for seed in range(30)]
            name = f"Collision, {correction or 'no correction'}, λ = {lam:g}: error over tuned GD's"
            yield Row(name, ratios, 1.25)


def queue() -> Iterator[Row]:
    earned, misses = [], []
    for seed in range(10):
        agent = egd.Sarsa(egd.OneHot(44), 2, epsilon=0.1, average_reward=True, seed=seed)
        history = egd.train(agent, tasks.queue(), steps=200_000, window=100_000, seed=seed)
        earned.append(history.returns[-1] / 100_000)
        misses.append(abs(agent.reward_rate - earned[-1]))
    yield Row("Access-control queue, reward a step", earned, least=2.5)
    yield Row("The same, error of `reward_rate`", misses, 0.3)


PARTS = {part.__name__: part for part in (switch, redrawn, burst, fourier, collision, queue)}


def main(names: Sequence[str] = ()) -> bool:
    """Print the named parts, or all. Say whether every target was met."""
    print("| Task | Defaults | Target |\n|---|---|---|")
    all_met = True
    for name in names or PARTS:
        for row in PARTS[name]():
            met = row.least <= np.mean(row.scores) <= row.most
            bounds = ("≥", row.least), ("≤", row.most)
            target = "".join(f"{sign} {bound:.3g}" for sign, bound in bounds if np.isfinite(bound))
            cells = row.name, summary(np.array(row.scores)), target + ("" if met else ": MISSED")
            print("|", " | ".join(cells), "|", flush=True)
            all_met &= bool(met)
    return all_met


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else "A target was missed.")
