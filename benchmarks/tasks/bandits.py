"""Problems for a bandit, and Vowpal Wabbit's SquareCB behind `egd.Bandit`'s two calls."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import vowpalwabbit

import egd

Row = dict[str, float | str]


class Round(NamedTuple):
    context: Row | np.ndarray
    items: dict[Hashable, Row] | None  # or None for a fixed count of actions
    chances: dict[Hashable, float] | list[float]  # that each action pays 1


def shop(seed: int, described: bool, days: int = 10) -> Iterator[Round]:
    """Yield 2,000 visits a day to 50 items, of which 10 are replaced daily. Clicks are 1 to 5%.

    If the items are ``described``, a rate depends on the visitor's group with the item's kind and
    price, and on a hidden quality. Otherwise it depends on that quality alone.
    """
    rng = np.random.default_rng([seed, 0])
    count = 50 + 10 * days
    kinds, prices = rng.integers(5, size=count), rng.lognormal(3, 0.5, count).round(2)
    appeal = np.tile(rng.normal(0, 0.5 if described else 1.5, count), (4, 1))
    if described:
        appeal += rng.normal(0, 2, (4, 5))[:, kinds] - rng.random((4, 1)) * (prices - 20) / 8
    rates = (0.01 + 0.04 / (1 + np.exp(-appeal))).tolist()
    rows = [
        {"kind": f"k{kind}", "price": price, "maker": f"m{rng.integers(25)}"} if described else {}
        for kind, price in zip(kinds, prices.tolist(), strict=True)
    ]
    for first in range(0, 10 * days, 10):
        items = {f"item{k}": rows[k] for k in range(first, first + 50)}
        chances = [dict(zip(items, own[first:], strict=False)) for own in rates]
        for group, town, age in rng.integers((0, 0, 18), (4, 10, 80), (2000, 3)).tolist():
            yield Round(
                {"group": f"g{group}", "town": f"t{town}", "age": age}, items, chances[group]
            )


class Ours:
    def __init__(self, first: Round, seed: int) -> None:
        shape = (egd.Hashed(),) if first.items else (len(first.context), len(first.chances))
        self.bandit = egd.Bandit(*shape, seed=seed)

    def choose(self, visit: Round) -> tuple:
        return self.bandit.choose(visit.context, visit.items)

    def learn(self, visit: Round, choice: tuple, reward: float) -> None:
        features = visit.items[choice[0]] if visit.items else None
        self.bandit.learn(visit.context, choice[0], reward, action_features=features)


class SquareCB:
    """It crosses the context with each action. A choice keeps its text, which is written once."""

    def __init__(self, first: Round, seed: int) -> None:
        self.workspace = vowpalwabbit.Workspace("--cb_explore_adf --squarecb -q xa --quiet")
        self.fixed = [f"|a {a}" for a in range(len(first.chances))]
        self.rng = np.random.default_rng(seed)

    def choose(self, visit: Round) -> tuple:
        x, items = visit.context, visit.items
        context = x if items else {j: value for j, value in enumerate(x.tolist()) if value}
        lines = [f"|a {a} {_text(row)}" for a, row in items.items()] if items else self.fixed
        lines = [f"shared |x {_text(context)}", *lines]
        totals = np.cumsum(chances := self.workspace.predict(lines))
        a = int(totals.searchsorted(self.rng.random() * totals[-1]))
        return [*items][a] if items else a, chances[a], 1 + a, lines

    def learn(self, visit: Round, choice: tuple, reward: float) -> None:
        _, probability, place, lines = choice
        lines[place] = f"0:{-reward}:{probability} {lines[place]}"
        self.workspace.learn(lines)


def _text(row: dict) -> str:
    return " ".join([f"{k}={v}" if type(v) is str else f"f{k}:{v:.6g}" for k, v in row.items()])


def play(player: Ours | SquareCB, rounds: Iterable[Round], seed: int, late: int = 0) -> list:
    """Return the actions taken. Each reward comes ``late`` rounds after its choice."""
    rng, waiting, taken = np.random.default_rng([seed, 1]), deque(), []
    for visit in rounds:
        choice = player.choose(visit)
        taken.append(choice[0])
        waiting.append((visit, choice, float(rng.random() < visit.chances[choice[0]])))
        if len(waiting) > late:
            player.learn(*waiting.popleft())
    return taken
