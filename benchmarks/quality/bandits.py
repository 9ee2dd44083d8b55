"""`Bandit` beside Vowpal Wabbit's SquareCB, in made-up shops and with classes as actions."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.datasets
from river import datasets

from benchmarks.tasks.bandits import Ours, Round, SquareCB, play, shop

ROUNDS, SEEDS, PLAYERS = 3000, 3, (Ours, SquareCB)
CASES = {  # the chance that a wrong action pays, and the right one; the delay; columns of noise
    "Only the right one pays": (0, 1, 0, 0),
    "Clicks": (0.05, 0.3, 0, 0),
    "100 rounds late": (0, 1, 100, 0),
    "100 columns of noise": (0, 1, 0, 100),
}


def tables() -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    def river(dataset: datasets.base.Dataset) -> tuple[pd.DataFrame, pd.Series]:
        rows, labels = zip(*dataset, strict=True)
        return pd.DataFrame(list(rows)), pd.Series(labels)

    folder = Path(importlib.util.find_spec("ISLP").origin).parent / "data"
    bikes, wages = (pd.read_csv(folder / f"{name}.csv") for name in ("Bikeshare", "Wage"))
    return {
        "Digits": sklearn.datasets.load_digits(return_X_y=True, as_frame=True),
        "Image segments": river(datasets.ImageSegments()),
        "Phishing": river(datasets.Phishing()),
        "Season, from the weather": (bikes.loc[:, "weathersit":], bikes["season"]),
        "Education, from wages": (wages.drop(columns="education"), wages["education"]),
    }


def right_choices(kind: type, table: tuple, case: tuple, seed: int) -> float:
    (frame, labels), (wrong, right, late, noise) = table, case
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(labels))[:ROUNDS]
    X = np.c_[pd.get_dummies(frame).to_numpy(float)[rows], rng.normal(size=(len(rows), noise))]
    best = pd.factorize(labels)[0][rows]
    chances = np.where(np.eye(best.max() + 1)[best], right, wrong)
    rounds = [Round(x, None, own) for x, own in zip(X.copy("C"), chances.tolist(), strict=True)]
    return float(np.mean(play(kind(rounds[0], seed), rounds, seed, late) == best))


def click_rates(described: bool, seed: int) -> list[float]:
    """Return those of random choice, of each player and of the best choice."""
    rounds = list(shop(seed, described))
    runs = (zip(rounds, play(k(rounds[0], seed), rounds, seed, 100), strict=True) for k in PLAYERS)
    earned = [np.mean([visit.chances[a] for visit, a in run]) for run in runs]
    rates = np.array([list(visit.chances.values()) for visit in rounds])
    return [rates.mean(), *earned, rates.max(axis=1).mean()]


def shops() -> None:
    print("| Click rate | At random | Ours | SquareCB | The best choice |\n|---|--:|--:|--:|--:|")
    for name, described in ("Items without features", False), ("Items with features", True):
        rates = np.mean([click_rates(described, seed) for seed in range(2)], axis=0)
        print(f"| {name} | {' | '.join(f'{rate:.2%}' for rate in rates)} |", flush=True)


def classes() -> None:
    print(f"| Ours; SquareCB | {' | '.join(CASES)} |\n|---|{'--:|' * len(CASES)}")
    for name, table in tables().items():
        runs = [
            [[right_choices(kind, table, case, s) for s in range(SEEDS)] for kind in PLAYERS]
            for case in CASES.values()
        ]
        cells = (f"{ours:.2f}; {theirs:.2f}" for ours, theirs in np.mean(runs, axis=2))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    shops()
    print()
    classes()


if __name__ == "__main__":
    main()
