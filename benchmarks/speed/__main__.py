"""Measure egd beside its peers, in one run: ``python benchmarks/speed [row ...]``."""

import argparse
import platform
from importlib.metadata import version

import actors
import decisions
import growth
import named
import optimizer
import outputs
import processes
import reinforcement
import supervised
import threads
import tiled
from threadpoolctl import threadpool_limits

ROWS = {
    row.__name__: row
    for row in (
        *(supervised.dense, supervised.sparse, supervised.single, named.named),
        *(supervised.serving, supervised.to_a_loss),
        *(supervised.bayesian, supervised.zeros, outputs.texts, outputs.classes, outputs.quantiles),
        *(reinforcement.python_loop, reinforcement.episodes, reinforcement.prediction),
        *(reinforcement.tiles, reinforcement.horde, optimizer.optimizer, threads.busy),
        *(threads.two_cores, tiled.tiled, reinforcement.silence),
        *(decisions.mixture, decisions.bandit),
        actors.actor_critic,
        *(processes.cores, processes.start, processes.cold, growth.growth),
    )
}
PACKAGES = (
    "numpy",
    "numba",
    "scikit-learn",
    "river",
    "swiftsarsa",
    "swifttd",
    "pyfixedreps-andnp",
    "vowpalwabbit",
    "torch",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")
    print(f"Python {platform.python_version()},", ", ".join(f"{p} {version(p)}" for p in PACKAGES))
    with threadpool_limits(1):
        for name in arguments.rows or ROWS:
            ROWS[name](arguments.repeats)


if __name__ == "__main__":
    main()
