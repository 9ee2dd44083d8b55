"""A small problem for a bandit, and a loop that plays it."""

import numpy as np


def world(rows, actions=3, seed=0, wrong=0.0, right=1.0):
    """Return contexts, the best action in each, and what every action would pay."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    best = X[:, :actions].argmax(axis=1)
    chances = np.where(np.eye(actions)[best], right, wrong)
    return X * [1, 10, 100, 1, 1] + 5, best, 1.0 * (rng.random(chances.shape) < chances)


def play(bandit, X, rewards):
    choices = []
    for x, row in zip(X, rewards.tolist(), strict=True):
        choices.append(action := bandit.choose(x)[0])
        bandit.learn(x, action, row[action])
    return np.array(choices)
