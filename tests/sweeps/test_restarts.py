"""What a script's cache keeps and forgets between one process and the next."""

import subprocess
import sys

import pytest

from egd.sweeps.sources import _digest

SCRIPT = """
import importlib, os, sys, time
import gymnasium, egd

STARTED = time.time()

class Own(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    def step(self, action):
        return 0, REWARD, True, False, {}

REWARD = int(sys.argv[1])
gymnasium.register("Own-v0", "__main__:Own")

class Plugin: pass
class Hidden(Plugin):
    value = 1

def report():
    return time.time() - STARTED

def run(x, seed):
    os.write(2, b"ran ")
    hidden = Plugin.__subclasses__()[0].value if sys.argv[2] == "1" else 1
    late = importlib.import_module("".join(["la", "te"]))
    return gymnasium.make("Own-v0").unwrapped.step(0)[1], hidden, late.VALUE

grid = {"x": [1]}
result = egd.sweep(run, grid, seeds=2, n_jobs=int(sys.argv[2]), cache="runs")
print(*result.values[0, 0].astype(int))
"""


@pytest.mark.parametrize("n_jobs", ["1", pytest.param("2", marks=pytest.mark.slow)])
def test_a_restart_reuses_runs_until_any_code_or_value_behind_them_changes(tmp_path, n_jobs):
    def run(script, reward="1"):
        (tmp_path / "study.py").write_text(script)
        command = [sys.executable, "-B", "study.py", reward, n_jobs]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "Warning" not in done.stderr
        return done.stdout.strip(), done.stderr.count("ran ")

    (tmp_path / "late.py").write_text("VALUE = 1")
    assert run(SCRIPT) == ("1 1 1", 2)
    grown = SCRIPT.replace("[1]}", "[1, 2]}").replace("seeds=2", "seeds=3") + "report()  # new"
    assert run(grown) == ("1 1 1", 4)
    assert run(SCRIPT, reward="-5") == ("-5 1 1", 2)
    (tmp_path / "late.py").write_text("VALUE = 3")
    assert run(SCRIPT) == ("1 1 3", 2)
    if n_jobs == "1":
        assert run(SCRIPT.replace("value = 1", "value = 2")) == ("1 2 3", 2)


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        ("a = 1  # ?", False),
        ("a = ?\negd.sweep(f, grid, seeds=1, cache=c)", True),
        ("n: int = ?\nsweep(f, grid, seeds=n, cache=c)", False),
        ("def main():\n n = ?\n r = sweep(f, {}, seeds=n, cache=c)\n plot(?)", False),
        ("sweep(f, {}, seeds=1, cache=c)\ndef later(): return ?", True),
        ("def walls():\n grid = ?\nsweep(f, grid, seeds=1, cache=c)", True),
        ("for _ in 'ab':\n sweep(f, {}, seeds=1, cache=c)\n patch(?)", True),
        ("sweep(f, {}, seeds=1, cache=c)\npatch(?)\nsweep(f, {}, seeds=1, cache=c)", True),
        ("def iterate():\n sweep(values, ?)", True),
    ],
)
def test_a_file_counts_but_for_its_comments_and_the_extent_of_its_sweeps(source, counts):
    first, second = (_digest(source.replace("?", digit).encode()) for digit in "12")
    assert (first != second) == counts
