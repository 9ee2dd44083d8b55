"""Start-up, and scaling over cores. Most rows use the wall clock, and need an idle machine."""

import doctest
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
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

_TRIVIAL = {"a trivial Numba function": "import numba; numba.njit(lambda x: x + 1)(1.0)"}
# Each script's stages run in turn in one process: a first result, and then further ones.
_SUPERVISED = {
    "the first learn_many": "import egd; model = egd.LinearRegressor(20); model.learn_many(X, y)",
    "then learn": "model.learn(X[0], 1.0)",
    "then predict": "model.predict(X[0])",
    "then predict_many": "model.predict_many(X)",
    "then float32 rows": "model.learn_many(X.astype('float32'), y)",
    "then one sparse row": "model.learn(egd.Sparse([3], [1.0]), 1.0)",
    "then a CSR matrix": "model.learn_many(csr, y)",
}
_CONTROL = {
    "the first train": "import egd; env = egd.envs.MountainCar(); "
    "agent = egd.Sarsa(egd.TileCoder(env.low, env.high), 3, seed=0); egd.train(agent, env, 1)",
    "then evaluate": "egd.evaluate(agent, env, 1, max_episode_steps=10)",
    "then the agent's predict": "agent.predict(env.low)",
    "then the agent's act": "agent.act(env.low)",
    "then the agent's learn": "agent.learn(env.low, 0, -1.0, env.high, 0)",
}
_STAGES = """
import sys, time, numpy, scipy.sparse
X, y = numpy.eye(20), numpy.ones(20)
csr = scipy.sparse.csr_array(X)
for stage in sys.argv[1:]:
    started = time.process_time()
    exec(stage)
    print(time.process_time() - started)
"""


def _cold_seconds(stages: dict[str, str]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", _STAGES, *stages.values()]
        output = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    return np.array(output.split(), float)


def cold(repeats: int) -> None:
    print("\nAn empty kernel cache, imports included, in CPU time")
    scripts = _TRIVIAL, _SUPERVISED, _CONTROL
    rounds = [list(map(_cold_seconds, scripts)) for _ in range(min(repeats, 3))]
    (trivial,), *ours = (np.median(runs, axis=0) for runs in zip(*rounds, strict=True))
    print(f"  a trivial Numba function: {trivial:.2f} s")
    for stages, seconds in zip(scripts[1:], ours, strict=True):
        for at, stage in enumerate(stages):
            report(f"{stage} / that, time", seconds[at] / trivial, at_most=3 if at else 7)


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
    quickstart = doctest.script_from_examples(readme.split("```pycon")[1])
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
        warm, cold = race("The README's first example", contenders, 1, time.perf_counter).values()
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
