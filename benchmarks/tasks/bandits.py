"""Our bandit and Vowpal Wabbit's SquareCB, behind the same two calls."""

from typing import Any

import numpy as np
import vowpalwabbit

import egd


class Ours:
    def __init__(self, width: int, actions: int, seed: int) -> None:
        self.bandit = egd.Bandit(width, actions, seed=seed)
        self.choose = self.bandit.choose

    def learn(self, x: np.ndarray, choice: Any, reward: float) -> None:
        self.bandit.learn(x, choice[0], reward)


class SquareCB:
    """One weight for each input and action. A choice keeps its text, so it is written only once."""

    def __init__(self, width: int, actions: int, seed: int) -> None:
        self.workspace = vowpalwabbit.Workspace("--cb_explore_adf --squarecb -q xa --quiet")
        self.lines, self.rng = [f"|a {a}" for a in range(actions)], np.random.default_rng(seed)

    def choose(self, x: np.ndarray) -> tuple[int, float, str]:
        shared = "shared |x " + " ".join([f"f{j}:{v:.6g}" for j, v in enumerate(x.tolist()) if v])
        chances = self.workspace.predict([shared, *self.lines])
        totals = np.cumsum(chances)
        action = int(totals.searchsorted(self.rng.random() * totals[-1]))
        return action, chances[action], shared

    def learn(self, x: np.ndarray, choice: Any, reward: float) -> None:
        (action, probability, shared), lines = choice, self.lines.copy()
        lines[action] = f"0:{-reward}:{probability} {lines[action]}"
        self.workspace.learn([shared, *lines])


def play(player: Any, X: np.ndarray, rewards: np.ndarray, late: int = 0) -> np.ndarray:
    """Return the actions taken. ``rewards`` has what each would pay, ``late`` rounds later."""
    choices, paid = [], rewards.tolist()
    for t, x in enumerate(X, start=-late):
        choices.append(player.choose(x))
        if t >= 0:
            player.learn(X[t], choices[t], paid[t][choices[t][0]])
    return np.array([choice[0] for choice in choices])
