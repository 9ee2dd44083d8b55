"""The data streams of the supervised quality benchmark. Each is a function of a seed."""

import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import egd

Stream = tuple[Any, np.ndarray]
Task = Callable[[int], Stream]
Draw = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]


def uniform(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.uniform(-1, 1, shape)


def sparse(
    seed: int, d: int = 100, n: int = 3000, noise: float = 0, draw: Draw = uniform
) -> Stream:
    """The paper's sparse target: an intercept of 1, and weights (1, -1, 1, 0, ...)."""
    rng = np.random.default_rng(seed)
    X = draw(rng, (n, d))
    return X, X[:, :3] @ [1, -1, 1] + 1 + rng.uniform(-noise, noise, n)


def switching(seed: int) -> Stream:
    """At example 500, the four weights move to other inputs and two more appear."""
    X, y = sparse(seed, n=1500)
    y[500:] = X[500:, 10:16] @ [1, 1, -1, 1, 1, -1]
    return X, y


def dense(seed: int) -> Stream:
    X, _ = sparse(seed, n=1500)
    return X, 0.01 * (X.sum(axis=1) + 1)


def pure_noise(seed: int) -> Stream:
    rng = np.random.default_rng(seed)
    return uniform(rng, (1500, 100)), rng.normal(size=1500)


def outlier(seed: int) -> Stream:
    X, y = sparse(seed)
    y[np.random.default_rng([seed, 1]).integers(len(y))] *= 1000
    return X, y


def mixed_scales(seed: int) -> Stream:
    X, y = sparse(seed, noise=0.4)
    return X * 10 ** np.random.default_rng([seed, 1]).uniform(-2, 2, 100), y


def normal_weights(seed: int, d: int, relevant: int, noise: float, shared: float = 0) -> Stream:
    """Normal inputs, with a common factor of size ``shared``, and normal weights on some."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, d)) + shared * rng.normal(size=(3000, 1))
    weights = rng.normal(size=relevant) / relevant**0.5
    return X, X[:, :relevant] @ weights + noise * rng.normal(size=3000)


def drifting(seed: int) -> Stream:
    rng = np.random.default_rng(seed)
    X, weights = uniform(rng, (3000, 20)), rng.normal(0, 0.02, (3000, 20)).cumsum(axis=0)
    return X, (X * weights).sum(axis=1) + rng.normal(0, 0.3, 3000)


def _counts(indices: np.ndarray, d: int) -> scipy.sparse.csr_array:
    rows = np.repeat(np.arange(len(indices)), indices.shape[1])
    return scipy.sparse.csr_array((np.ones(rows.size), (rows, indices.ravel())), (len(indices), d))


def words(seed: int, relevant: float) -> Stream:
    """Documents of 30 words by Zipf's law. The share ``relevant`` of the 5,000 words matter."""
    rng = np.random.default_rng(seed)
    odds = 1 / np.arange(1, 5001)
    X = _counts(rng.choice(5000, (5000, 30), p=odds / odds.sum()), 5000)
    y = X @ (rng.choice([-1, 1], 5000) * (rng.random(5000) < relevant))
    return X, y / y.std() + rng.normal(0, 0.2, 5000)


def tiles(seed: int) -> Stream:
    rng = np.random.default_rng(seed)
    states, coder = rng.random((5000, 2)), egd.TileCoder([0, 0], [1, 1])
    y = 2 * np.sin(9 * states[:, 0]) * states[:, 1] + rng.normal(0, 0.2, 5000)
    return _counts(coder.transform(states), coder.n_features), y


@functools.cache
def khan_data() -> Stream | None:
    """Return the standardised gene expressions of Khan et al. (2001), if ISLP is installed."""
    package = importlib.util.find_spec("ISLP")
    if package is None:
        return None
    folder = Path(package.origin).parent / "data"
    X, y = (
        np.concatenate(
            [
                np.loadtxt(folder / f"Khan_{name}{part}.csv", delimiter=",", skiprows=1)
                for part in ("train", "test")
            ]
        )
        for name in "xy"
    )
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def khan(seed: int, tumour: int, constant: float) -> Stream:
    """One tumour type against the rest. A large constant column lets the offset learn fast."""
    X, y = khan_data()
    order = np.random.default_rng(seed).permutation(len(y))
    return np.c_[X[order], np.full(len(y), constant)], (y[order] == tumour).astype(int)


def _drawn(draw: Draw) -> Task:
    return functools.partial(sparse, draw=draw)


HARD: dict[str, Task] = {
    "inputs from N(100, 1)": _drawn(lambda rng, shape: rng.normal(100, 1, shape)),
    "inputs from U(0, 1000)": _drawn(lambda rng, shape: rng.uniform(0, 1000, shape)),
    "heavy-tailed inputs": _drawn(lambda rng, shape: rng.standard_t(2.5, shape)),
    "one target 1,000x too large": outlier,
}
REGRESSION: dict[str, Task] = {
    "sparse, 100 inputs": functools.partial(sparse, n=1500),
    "sparse, 1,000 inputs": functools.partial(sparse, d=1000),
    "sparse, 1,000 inputs, noise": functools.partial(sparse, d=1000, noise=0.4),
    "switching": switching,
    "dense": dense,
    "pure noise": pure_noise,
    **HARD,
    "column scales 0.01 to 100": mixed_scales,
    "20 of 300 inputs matter": functools.partial(normal_weights, d=300, relevant=20, noise=0.1),
    "all 300 inputs matter": functools.partial(normal_weights, d=300, relevant=300, noise=0.1),
    "5 inputs, heavy noise": functools.partial(normal_weights, d=5, relevant=5, noise=1),
    "correlated inputs": functools.partial(normal_weights, d=100, relevant=9, noise=0.3, shared=1),
    "drifting weights": drifting,
    "word counts, 5% matter": functools.partial(words, relevant=0.05),
    "word counts, all matter": functools.partial(words, relevant=1),
    "tile coding": tiles,
}
