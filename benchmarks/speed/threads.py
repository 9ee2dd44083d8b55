"""Long calls on two cores, and beside a busy thread. By the wall clock, so both must be idle."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse
from supervised import dense_task
from timing import Contender, race, report

import egd


def _on_cores(count: int, run: Callable[[Any], int]) -> Callable[[Any], int]:
    return mock.patch.dict(os.environ, OMP_NUM_THREADS=str(count))(run)


def two_cores(repeats: int) -> None:
    X, y = dense_task(200_000, 12)
    frame = pd.DataFrame(X).add_prefix("x")
    frame[["x10", "x11"]] = (10 * frame[["x10", "x11"]]).astype(int).astype(str)
    coder = egd.RandomTiles(frame[:1000])
    learned = egd.LinearRegressor(coder)
    learned.learn_many(frame[:20_000], y[:20_000])
    works = {
        "learn_many": (lambda: egd.LinearRegressor(coder), lambda m: len(m.learn_many(frame, y))),
        "predict_many": (lambda: learned, lambda model: len(model.predict_many(frame))),
    }
    for name, (make, run) in works.items():
        contenders = {f"cores: {count}": Contender(make, _on_cores(count, run)) for count in (1, 2)}
        title = f"{name}, a frame through RandomTiles, a row"
        one, two = race(title, contenders, repeats, time.perf_counter).values()
        report("two cores / one, throughput", one / two, at_least=1.5)


def _beside_a_busy_thread(run: Callable[[Any], int]) -> Callable[[Any], int]:
    def disturbed(learner: object) -> int:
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
