"""Whatever state the kernel cache is in, the answer is right. Each test has its own install."""

import shutil
from pathlib import Path

import pytest

import egd

# The cheapest kernel there is. Its equation is in another file than its entry point.
STEP = """
    from numba.core import event
    weights = egd.GD(0.5).init(1)
    with event.install_recorder("numba:run_pass") as passes:
        egd.GD(0.5).step(weights, [-2.0])
    print(weights.value[0], "compiled" if passes.buffer else "not compiled")
"""


@pytest.fixture
def install(python, tmp_path):
    package = tmp_path / "site" / "egd"
    shutil.copytree(Path(egd.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    python.environment = {k: v for k, v in python.environment.items() if "NUMBA" not in k}
    python.environment["PYTHONPATH"] = str(package.parent)
    return package


@pytest.mark.slow
def test_processes_that_compile_at_once_leave_one_good_cache(python, install):
    gate = """
        import glob, time
        open(f"{os.getpid()}.ready", "w").close()
        while len(glob.glob("*.ready")) < 3:
            time.sleep(0.01)
    """
    children = [python.start(gate, STEP) for _ in range(3)]
    outputs = [python.finish(child) for child in children]
    assert "1.0 compiled" in outputs and set(outputs) <= {"1.0 compiled", "1.0 not compiled"}
    assert python.run(STEP) == "1.0 not compiled"


def test_an_upgrade_never_runs_old_kernels(python, install):
    # The files change under a running process, which then fills the cache from its old code.
    upgrade = f"""
        from pathlib import Path
        path = Path({str(install / "updaters" / "gd.py")!r})
        path.write_text(path.read_text().replace("w + theta", "w + 3.0 * theta"))
    """
    assert python.run(upgrade, STEP) == "1.0 compiled"
    assert list(install.rglob("*.nbc"))
    assert python.run(STEP) == "3.0 compiled"


@pytest.mark.slow
def test_a_cache_cut_short_heals(python, install):
    python.run(STEP)
    for pattern, length in ("*.nbc", 100), ("*.nbi", 0):
        (path,) = install.rglob(pattern)
        path.write_bytes(path.read_bytes()[:length])
        assert python.run(STEP) == "1.0 compiled"
    assert python.run(STEP) == "1.0 not compiled"


@pytest.mark.slow
def test_an_install_with_nowhere_to_write(python, install, tmp_path):
    # Permissions would not stop root, but nobody can make a directory where a file is.
    for directory in [install, *(p for p in install.rglob("*") if p.is_dir())]:
        (directory / "__pycache__").touch()
    home = install / "__pycache__"
    assert python.run(STEP, HOME=home, XDG_CACHE_HOME=home) == "1.0 compiled"
    assert not list(tmp_path.rglob("*.nb[ci]"))


@pytest.mark.slow
def test_a_cache_on_a_full_disk(python, install):
    full = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    """
    assert python.run(full, STEP) == "1.0 compiled"
    assert not list(install.rglob("*.nbc"))


def test_without_the_compiler_the_result_is_the_same(python):
    script = """
        env = egd.envs.MountainCar()
        agent = egd.Sarsa(egd.TileCoder(env.low, env.high), 3, epsilon=0.1, seed=0)
        history = egd.train(agent, env, 3, max_episode_steps=60, seed=0)
        model = egd.LinearRegressor(3, egd.GD(0.1))
        model.learn_many(np.eye(3), [1, 2, 3])
        print(*history.steps, *agent.predict([-0.5, 0.0]), *model.coef)
    """
    compiled, plain = (python.run(script, NUMBA_DISABLE_JIT=off).split() for off in (0, 1))
    assert list(map(float, plain)) == pytest.approx(list(map(float, compiled)), rel=1e-9)


@pytest.mark.slow
def test_two_kinds_of_processor_share_no_file(python, install):
    python.run(STEP)
    assert python.run(STEP, NUMBA_CPU_NAME="generic") == "1.0 compiled"
    assert len(list(install.rglob("*.nbi"))) == 2


@pytest.mark.slow
def test_one_command_fills_the_cache(python):
    command = """
        import runpy, sys
        sys.argv[1:] = ["--learners", "regression"]
        runpy.run_module("egd", run_name="__main__")
    """
    assert python.run(command).startswith("regression, defaults:")
    use = """
        import scipy.sparse
        from numba.core import event
        with event.install_recorder("numba:run_pass") as passes:
            model = egd.LinearRegressor(30)
            for X in np.eye(30, dtype=np.float32), scipy.sparse.csr_matrix(np.eye(30)):
                model.learn_many(X, np.ones(30))
                model.predict_many(X)
                model.learn(X[0], model.predict(X[1]))
            model = egd.LinearRegressor(egd.Hashed())
            model.learn_many([{"a": 1.0}], [model.learn({"b": ["c"]}, 1.0)])
        print(len(passes.buffer))
    """
    assert python.run(use) == "0"
