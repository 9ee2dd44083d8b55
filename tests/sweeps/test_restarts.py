"""What a script's cache keeps and forgets between one process and the next."""

import subprocess
import sys

import pytest

SCRIPT = """
import importlib, os, sys, time
import gymnasium, egd

STARTED = time.time()

class Own(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    def step(self, action):
        return 0, REWARD, True, False, {}

REWARD, SERIAL = int(sys.argv[1]), sys.argv[2] == "1"
gymnasium.register("Own-v0", "__main__:Own")

class Plugin: pass
class Hidden(Plugin):
    value = 1

def report():
    return time.time() - STARTED

def run(x, seed):
    os.write(2, b"ran ")
    hidden = Plugin.__subclasses__()[0].value if SERIAL else 1
    late = importlib.import_module("".join(["la", "te"]))
    return gymnasium.make("Own-v0").unwrapped.step(0)[1], hidden, late.VALUE

grid = {"x": range(int(sys.argv[3]))}
result = egd.sweep(run, grid, seeds=2, n_jobs=int(sys.argv[2]), cache="runs")
print(*result.values[0, 0].astype(int))
"""


@pytest.mark.parametrize("n_jobs", ["1", "2"])
@pytest.mark.slow
def test_a_restart_reuses_runs_until_any_code_or_value_behind_them_changes(tmp_path, n_jobs):
    def run(script, reward="1", points="1"):
        (tmp_path / "study.py").write_text(script)
        command = [sys.executable, "-B", "study.py", reward, n_jobs, points]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "Warning" not in done.stderr
        return done.stdout.strip(), done.stderr.count("ran ")

    (tmp_path / "late.py").write_text("VALUE = 1")
    assert run(SCRIPT) == ("1 1 1", 2)
    assert run(SCRIPT, points="3") == ("1 1 1", 4)
    assert run(SCRIPT, reward="-5") == ("-5 1 1", 2)
    (tmp_path / "late.py").write_text("VALUE = 3")
    assert run(SCRIPT) == ("1 1 3", 2)
    if n_jobs == "1":
        assert run(SCRIPT.replace("value = 1", "value = 2")) == ("1 2 3", 2)
