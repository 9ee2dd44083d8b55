"""Long calls beside a busy Python thread. By the wall clock, so they need two idle cores."""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from supervised import dense_task
from timing import Contender, race, report

import egd


def _beside_a_busy_thread(run: Callable[[Any], int]) -> Callable[[Any], int]:
    def disturbed(learner: Any) -> int:
        def spin() -> None:
            while not finished.is_set():
                pass

        finished, thread = threading.Event(), threading.Thread(target=spin)
        thread.start()
        try:
            return run(learner)
        finally:
            finished.set()
            thread.join()

    return disturbed


def busy(repeats: int) -> None:
    X, y = dense_task(100_000, 200)
    single = X.astype(np.float32)
    csr = scipy.sparse.csr_array(np.where(X > 0.5, X, 0.0))
    env = egd.envs.MountainCar()

    def regressor() -> egd.LinearRegressor:
        return egd.LinearRegressor(200)

    def agent() -> egd.Sarsa:
        return egd.Sarsa(egd.TileCoder(env.low, env.high), 3, seed=0)

    works = {
        "learn_many": (regressor, lambda model: len(model.learn_many(X, y))),
        "learn_many on float32": (regressor, lambda model: len(model.learn_many(single, y))),
        "learn_many on CSR": (regressor, lambda model: len(model.learn_many(csr, y))),
        "train": (agent, lambda model: egd.train(model, env, 5000, seed=0).steps.sum()),
    }
    for name, (make, run) in works.items():
        contenders = {
            "alone": Contender(make, run),
            "beside a busy thread": Contender(make, _beside_a_busy_thread(run)),
        }
        alone, beside = race(f"{name}, a step", contenders, repeats, time.perf_counter).values()
        report("beside a busy thread / alone, time", beside / alone, at_most=2)
