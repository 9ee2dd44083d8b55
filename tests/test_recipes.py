"""Each recipe in docs/architecture.md works as it is written."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from pairs import reloaded

import egd
from egd import _state
from egd._jit import Status, bind, kernel
from egd._state import Saved
from egd.storage import registry
from egd.storage.saveable import Saveable

WEIGHT = "(0.9 if residual > 0.0 else 0.1)"
EXPECTILE = {
    "supervised/losses.py": {
        "POISSON, LOGISTIC = range(5)": "EXPECTILE, POISSON, LOGISTIC = range(6)",
        "NAMES = {": 'NAMES = {"expectile": EXPECTILE, ',
        "    return residual, 1.0\n": (
            f"    if loss.kind == EXPECTILE:\n        return {WEIGHT} * residual, {WEIGHT}\n"
            "    return residual, 1.0\n"
        ),
    },
    "supervised/method/equations.py": {
        "losses import ": "losses import EXPECTILE, ",
        "    return error, curvature, noise\n": (
            "    if kind == EXPECTILE:\n"
            "        curvature = where(residual > 0.0, double(0.9), 0.1)\n"
            "        return curvature * residual, curvature, noise\n"
            "    return error, curvature, noise\n"
        ),
    },
}
USE = """
import numpy as np, egd
rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (1500, 1))
y = 2 * X[:, 0] + rng.uniform(0, 1, len(X))
for updater in egd.GD(0.03), egd.EG():
    model = egd.LinearRegressor(1, updater, loss="expectile")
    model.learn_many(X, y)
    print(model.coef[0], model.intercept)
"""


def test_a_loss(tmp_path):
    shutil.copytree(Path(egd.__file__).parent, tmp_path / "egd", ignore=lambda *_: ["__pycache__"])
    for name, edits in EXPECTILE.items():
        source = (path := tmp_path / "egd" / name).read_text("utf-8")
        for old, new in edits.items():
            assert source.count(old) == 1, old
            source = source.replace(old, new)
        path.write_text(source, "utf-8")
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_DISABLE_JIT": "1"}
    output = subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path, env=variables)
    # The 0.9 expectile e of U(0, 1) has 0.9 * (1 - e)**2 == 0.1 * e**2.
    assert list(map(float, output.split())) == pytest.approx([2, 0.75] * 2, abs=0.06)


class Sums(NamedTuple):
    totals: Annotated[np.ndarray, Saved("weight")]


@kernel
def add(state, x):
    for k in range(len(x)):
        if not abs(state.totals[k] + x[k]) < np.inf:
            return Status.STEP_OVERFLOWS
    for k in range(len(x)):
        state.totals[k] += x[k]
    return Status.OK


class Adder(Saveable):
    __module__ = "egd"  # as it would be inside the library
    _sums: Sums

    def __init__(self, width):
        self._sums, self._lock = Sums(_state.zeros(width)), threading.RLock()

    def learn(self, x):
        arguments = self._sums, np.array(x, float)
        with self._lock:
            return bind(add, *arguments)(*arguments), self._sums.totals.tolist()

    def _settings(self):
        return {"width": len(self._sums.totals)}

    def _parts(self):
        return {"sums": self._sums}

    @classmethod
    def _least_weights(cls, arguments):
        return arguments["width"]


del registry.CLASSES["Adder"]  # until its test


def test_a_learner(monkeypatch):
    monkeypatch.setitem(registry.CLASSES, "Adder", Adder)
    monkeypatch.setattr(egd, "Adder", Adder, raising=False)
    adder = Adder(2)
    assert adder.learn([1, 2]) == (Status.OK, [1, 2])
    assert adder.learn([1, np.inf]) == (Status.STEP_OVERFLOWS, [1, 2])
    for twin in reloaded(adder), pickle.loads(pickle.dumps(adder)), copy.deepcopy(adder):
        assert (repr(twin), twin.learn([3, 4])) == ("Adder(2)", (Status.OK, [4, 6]))
