"""Start-up, and scaling over cores. These rows use the wall clock, so they need an idle machine."""

import doctest
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from supervised import dense_task
from timing import Contender, race, report

import egd

_ONE_FUNCTION = """
import numba, numpy
@numba.njit(cache=True)
def total(x):
    return x.sum()
total(numpy.ones(100))
"""
_FIRST_LEARN = """
import egd, numpy
egd.LinearRegressor(100).learn(numpy.ones(100), 1.0)
"""


def _script(folder: Path, name: str, source: str, cold: bool = False) -> Contender:
    path = folder / f"{name}.py"
    path.write_text(source, encoding="utf-8")

    def run(cache: str) -> int:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, path], check=True, env=environment, cwd=folder)
        return 1

    return Contender(lambda: tempfile.mkdtemp(dir=folder) if cold else str(folder / "cache"), run)


def start(repeats: int) -> None:
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    quickstart = doctest.script_from_examples(readme)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        contenders = {
            "one cached function": _script(folder, "one_function", _ONE_FUNCTION),
            "to the first learn": _script(folder, "first_learn", _FIRST_LEARN),
        }
        peer, ours = race("A warm start", contenders, repeats, time.perf_counter).values()
        report("egd / one cached function, time", ours / peer, at_most=1.5)
        contenders = {
            "warm": _script(folder, "quickstart", quickstart),
            "cold": _script(folder, "quickstart", quickstart, cold=True),
        }
        warm, cold = race("The README's quickstart", contenders, 1, time.perf_counter).values()
        report("seconds of compiling", cold - warm, at_most=15)


def _mean_steps(lam: float, seed: int) -> float:
    env = egd.envs.MountainCar()
    agent = egd.Sarsa(egd.TileCoder(env.low, env.high), 3, egd.GD(0.05), lam=lam, seed=seed)
    return egd.train(agent, env, 2000, seed=seed).steps.mean()


def cores(repeats: int) -> None:
    def run_sweep(jobs: int) -> int:
        return egd.sweep(_mean_steps, {"lam": [0, 0.5, 0.9]}, seeds=30, n_jobs=jobs).values.size

    contenders = {f"{n} core(s)": Contender(lambda n=n: n, run_sweep) for n in (1, 2)}
    one, two = race("sweep, a run", contenders, repeats, time.perf_counter).values()
    report("two cores / one, throughput", one / two, at_least=1.7)

    X, y = dense_task(20_000, 1000)

    def learn(_: int) -> int:
        return len(egd.LinearRegressor(1000, egd.EG(0.1)).learn_many(X, y))

    def run_threads(threads: int) -> int:
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(learn, range(8)))

    contenders = {f"{n} thread(s)": Contender(lambda n=n: n, run_threads) for n in (1, 2)}
    title = "Separate learners on threads, a row"
    one, two = race(title, contenders, repeats, time.perf_counter).values()
    report("two threads / one, throughput", one / two)
