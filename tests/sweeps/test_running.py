import os
import signal
import subprocess
import sys
import textwrap
import time
import warnings

import gymnasium
import joblib
import numpy as np
import pytest

import egd
from egd import _threads
from egd.sweeps import environments, workers


@pytest.fixture
def noisy():
    # Defined inside a function, so that it reaches the workers by value.
    def noisy(scale, shift, seed):
        if scale > 5 and seed == 1:
            raise egd.DivergenceError
        return np.random.default_rng(seed).normal(shift, scale, size=3)

    return noisy


GRID = {"scale": [1.0, 9.0], "shift": [0, 10, 20]}


def check(result, function, seeds):
    assert result.values.shape == (2, 3, len(seeds), 3)
    for i, j, k in np.ndindex(2, 3, len(seeds)):
        diverges = i == 1 and seeds[k] == 1
        expected = np.nan if diverges else function(GRID["scale"][i], GRID["shift"][j], seeds[k])
        np.testing.assert_array_equal(result.values[i, j, k], expected)
        assert result.diverged[i, j, k] == diverges


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(("seeds", "expanded"), [(3, [0, 1, 2]), (np.array([7, 1]), [7, 1])])
def test_equals_the_nested_loops(noisy, n_jobs, seeds, expanded):
    check(egd.sweep(noisy, GRID, seeds=seeds, n_jobs=n_jobs), noisy, expanded)


@pytest.fixture
def seeds_globally():
    def seeds_globally(seed):
        np.random.seed(seed)  # noqa: NPY002
        time.sleep(0.01)
        return np.random.random()  # noqa: NPY002

    return seeds_globally


@pytest.fixture
def reward():
    """Register an environment in this process alone, and return a function that makes it."""

    class Own(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(1)

        def __init__(self, reward):
            self.reward = reward

    gymnasium.register("Own-v0", Own, kwargs={"reward": 7})
    yield lambda seed: gymnasium.make("Own-v0").unwrapped.reward
    del gymnasium.registry["Own-v0"]


@pytest.mark.parametrize(
    "backend", [pytest.param("loky", marks=pytest.mark.slow), "multiprocessing", "threading"]
)
def test_every_backend_gives_the_callers_numbers(backend, noisy, seeds_globally, reward):
    with joblib.parallel_config(backend=backend, n_jobs=2):
        check(egd.sweep(noisy, GRID, seeds=6), noisy, range(6))
        drawn = egd.sweep(seeds_globally, {}, seeds=6).values
        assert egd.sweep(reward, {}, seeds=4).mean() == 7
        gymnasium.spec("Own-v0").kwargs["reward"] = 8
        assert egd.sweep(reward, {}, seeds=4).mean() == 8
    assert drawn.tolist() == [np.random.RandomState(seed).random() for seed in range(6)]


SELF_REGISTERING = """
import gymnasium
class Own(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    def __init__(self, reward):
        self.reward = reward
gymnasium.register("Again-v0", "self_registering:Own", kwargs={"reward": 1})
"""


@pytest.mark.slow
def test_a_module_that_registers_itself_does_not_undo_the_callers_change(tmp_path, monkeypatch):
    (tmp_path / "self_registering.py").write_text(SELF_REGISTERING)
    monkeypatch.syspath_prepend(tmp_path)
    __import__("self_registering")
    gymnasium.spec("Again-v0").kwargs["reward"] = 8
    try:
        result = egd.sweep(
            lambda seed: gymnasium.make("Again-v0").unwrapped.reward, {}, seeds=6, n_jobs=2
        )
    finally:
        del gymnasium.registry["Again-v0"]
    assert result.mean() == 8


def test_a_sweep_inside_a_run_on_a_thread_finishes():
    def outer(seed):
        return egd.sweep(lambda seed: seed, {}, seeds=3, n_jobs=2).mean()

    with joblib.parallel_config(backend="threading"):
        assert egd.sweep(outer, {}, seeds=4, n_jobs=2).mean() == 1


def test_parallel_config_sets_the_number_of_jobs_unless_it_is_given():
    with joblib.parallel_config(n_jobs=1):
        assert egd.sweep(lambda seed: os.getpid(), {}, seeds=4).mean() == os.getpid()
        assert os.getpid() not in egd.sweep(lambda seed: os.getpid(), {}, seeds=4, n_jobs=2).values


def test_a_worker_keeps_to_one_core(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with joblib.parallel_config(backend="threading"):
        assert not egd.sweep(lambda seed: _threads.enabled(), {}, seeds=4, n_jobs=2).values.any()
    alone = egd.sweep(lambda seed: _threads.enabled(), {}, seeds=1, n_jobs=1)
    assert alone.mean() == _threads.enabled()


def test_a_worker_with_the_callers_process_id_gets_its_environments(monkeypatch, reward):
    registry, caller = environments.packed(), workers.process()
    monkeypatch.setattr(workers, "_INTERPRETER", "of another machine")
    monkeypatch.setattr(gymnasium.envs.registration, "registry", {})
    monkeypatch.setattr(gymnasium, "registry", gymnasium.envs.registration.registry)
    assert workers._call(lambda: reward(0), registry, caller) == 7
    monkeypatch.undo()


@pytest.mark.slow
@pytest.mark.parametrize(("n_workers", "threads"), [(2, 3), (1, 1)])
def test_runs_on_a_dask_cluster(noisy, seeds_globally, reward, tmp_path, n_workers, threads):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=n_workers, threads_per_worker=threads, **options
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
        warnings.catch_warnings(action="error", category=RuntimeWarning),
    ):
        check(egd.sweep(noisy, GRID, seeds=3, cache=tmp_path / "runs"), noisy, [0, 1, 2])
        pids = egd.sweep(lambda seed: os.getpid(), {}, seeds=4).values
        assert set(pids) <= set(client.run(os.getpid).values())
        drawn = egd.sweep(seeds_globally, {}, seeds=24).values
        assert drawn.tolist() == [np.random.RandomState(seed).random() for seed in range(24)]
        assert egd.sweep(reward, {}, seeds=4).mean() == 7
        with pytest.raises(ZeroDivisionError, match="x=0, seed=0"):
            egd.sweep(lambda x, seed: 1 / x, {"x": [1, 0]}, seeds=1)
    assert len(list(tmp_path.glob("runs/*/*.npy"))) == 18


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_run_cannot_change_the_grid_for_the_next(n_jobs):
    def bump(start, seed):
        start += 1
        return start

    start = np.zeros(2)
    assert (egd.sweep(bump, {"start": [start]}, seeds=4, n_jobs=n_jobs).values == 1).all()
    assert not start.any()


def test_a_reused_output_buffer_is_copied():
    buffer = np.zeros(1)
    result = egd.sweep(lambda seed: np.add(0, seed, out=buffer), {}, seeds=3, n_jobs=1)
    assert result.values.tolist() == [[0], [1], [2]]


def test_tuples_and_arrays_are_single_grid_values():
    grid = {"layers": [(1, 2), (3, 4, 5)], "row": np.eye(2) * [1, 2]}
    result = egd.sweep(lambda layers, row, seed: sum(layers) * row.sum(), grid, seeds=1, n_jobs=1)
    assert result.mean().tolist() == [[3, 6], [12, 24]]
    assert result.best()["layers"] == (1, 2)


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_other_errors_keep_their_type_and_name_their_point(n_jobs):
    with pytest.raises(ZeroDivisionError, match=r"rate=0\.25, seed=1"):
        egd.sweep(
            lambda rate, seed: 1 / (4 * rate - seed), {"rate": [1, 0.25]}, seeds=[1], n_jobs=n_jobs
        )


@pytest.mark.slow
def test_an_error_that_cannot_be_unpickled_still_names_its_point():
    def fail(rate, seed):
        class Odd(Exception):
            def __init__(self, first, second):
                super().__init__(first + second)

        raise Odd("bad ", "luck")

    with pytest.raises(RuntimeError, match=r"bad luck.*rate=3, seed=0"):
        egd.sweep(fail, {"rate": [3]}, seeds=1, n_jobs=2)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"function": 3}, TypeError, "function"),
        ({"function": lambda x, seed: None}, TypeError, "function must return"),
        ({"function": lambda x, seed: 1j}, TypeError, "function must return"),
        ({"function": lambda x, seed: [0] * x}, ValueError, r"\(2,\) with x=2.*\(1,\) with x=1"),
        ({"grid": [1]}, TypeError, "grid"),
        ({"grid": {1: [1]}}, TypeError, "grid"),
        ({"grid": {"x": 0.1}}, TypeError, r"grid\['x'\]"),
        ({"grid": {"x": "abc"}}, TypeError, r"grid\['x'\]"),
        ({"grid": {"x": {1, 2}}}, TypeError, r"grid\['x'\]"),
        ({"grid": {"x": []}}, ValueError, "empty"),
        ({"grid": {"seed": [1]}}, ValueError, "seeds="),
        ({"seeds": 0}, ValueError, "seeds"),
        ({"seeds": 2.0}, TypeError, "seeds"),
        ({"seeds": [0.5]}, TypeError, "seeds"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
        ({"n_jobs": 1.5}, TypeError, "n_jobs"),
        ({"cache": True}, TypeError, "cache"),
        ({"cache": __file__}, ValueError, "cache"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    good = {"function": lambda x, seed: x, "grid": {"x": [1, 2]}, "seeds": 1, "n_jobs": 1}
    with pytest.raises(error, match=message):
        egd.sweep(**good | change)


def test_progress_counts_runs_and_divergences(noisy, capsys):
    egd.sweep(noisy, GRID, seeds=2, n_jobs=1)
    assert capsys.readouterr().err == ""
    egd.sweep(noisy, GRID, seeds=2, n_jobs=1, progress=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "12/12" in last and "3 diverged" in last


@pytest.mark.slow
def test_importing_egd_leaves_out_what_only_a_sweep_needs():
    code = "import sys, egd; assert not {'joblib', 'tqdm', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


STALLING = """
    import os, pathlib, signal, sys, time, egd

    def run(x, seed):
        with open("log", "a") as log:
            print(x, file=log)
        while x >= 4 and os.path.exists("stall"):
            time.sleep(0.05)
        return x * x

    signal.signal(signal.SIGINT, signal.default_int_handler)
    result = egd.sweep(run, {"x": range(8)}, seeds=1, n_jobs=int(sys.argv[1]), cache="runs")
    print(result.values.ravel().tolist())
"""


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.slow
@pytest.mark.parametrize(("name", "n_jobs"), [("SIGINT", 2), ("SIGKILL", 1), ("SIGKILL", 2)])
def test_a_stopped_sweep_resumes_without_redoing_finished_runs(tmp_path, name, n_jobs):
    (tmp_path / "study.py").write_text(textwrap.dedent(STALLING))
    log, stall = tmp_path / "log", tmp_path / "stall"
    log.touch()
    stall.touch()
    command = [sys.executable, "study.py", str(n_jobs)]
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **options) as process:
        try:
            while process.poll() is None and len(log.read_text().split()) < 4 + n_jobs:
                time.sleep(0.02)
            os.killpg(process.pid, getattr(signal, name))
            # The stalled runs never end, so the process exits only if they were interrupted.
            errors = process.communicate(timeout=60)[1]
        finally:
            stall.unlink()
    assert process.returncode != 0
    assert name == "SIGKILL" or b"KeyboardInterrupt" in errors
    log.write_text("")
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert output.stdout.strip() == str([float(x * x) for x in range(8)])
    assert sorted(log.read_text().split()) == ["4", "5", "6", "7"]


ORPHANS = """
    import joblib, sys, time, egd

    def run(seed):
        print("running", flush=True)
        time.sleep(300)

    if __name__ == "__main__":
        with joblib.parallel_config(backend=sys.argv[1]):
            egd.sweep(run, {}, seeds=1, n_jobs=2)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize(
    "backend", [pytest.param("loky", marks=pytest.mark.slow), "multiprocessing"]
)
def test_busy_and_idle_workers_end_with_a_killed_parent(tmp_path, backend):
    (tmp_path / "study.py").write_text(textwrap.dedent(ORPHANS))
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "study.py", backend], **options) as process:
        assert process.stdout.readline() == b"running\n"
        process.kill()
        try:
            process.communicate(timeout=60)  # the pipe closes when its last writer has gone
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
