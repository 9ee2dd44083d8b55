"""Programs and checkpoints of every release go on working, and its pickles open."""

import functools
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from fixtures.record_release import RESULTS, observed, progressive_loss

import egd

RELEASES = sorted(Path(__file__).with_name("fixtures").glob("release_*"))


def recorded(kind):
    """List each release's records. The later ones have more kinds of learner to compile."""
    first = json.loads((RELEASES[0] / f"{kind}.json").read_text())
    return [
        pytest.param(
            *(folder, name, record),
            id=f"{folder.name}-{name}",
            marks=() if name in first else pytest.mark.slow,
        )
        for folder in RELEASES
        for name, record in json.loads((folder / f"{kind}.json").read_text()).items()
    ]


def pickles():
    for folder in RELEASES:
        with zipfile.ZipFile(folder / "pickles.zip") as archive:
            for name, expected in json.loads(archive.read("expected.json")).items():
                yield pytest.param(folder, name, expected, id=f"{folder.name}-{name}")


def near(items):
    return [pytest.approx(x, rel=1e-9, abs=1e-12) if isinstance(x, float) else x for x in items]


@functools.cache
def reopened(folder):
    """Use a release's pickles in a new process, uncompiled, since they are of so many kinds."""
    command = [sys.executable, "-m", "fixtures.record_pickles", folder / "pickles.zip"]
    variables = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(egd.__file__).parents[1])}
    return json.loads(
        subprocess.check_output(command, cwd=folder.parents[1], env=os.environ | variables)
    )


@pytest.mark.parametrize(("folder", "name", "expected"), recorded("results"))
def test_a_numeric_step_size_keeps_its_results(folder, name, expected):
    assert list(RESULTS[name]()) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("folder", "name", "record"), recorded("late"))
def test_a_late_checkpoint_goes_on_at_no_worse_a_loss(folder, name, record):
    learner = egd.load(folder / f"{name}.npz")
    for key, found in observed(learner).items():
        are_choices = "bandit" in name and key == "weights"  # whose rule may improve
        if key in record and not are_choices:  # the first release's has no predictions
            assert found == pytest.approx(record[key], rel=1e-9), key
    loss = progressive_loss(learner, 1, 300)
    if isinstance(getattr(learner, "step_size", "auto"), str):  # whose method may improve
        assert loss <= 1.05 * record["next_loss"]
    else:
        assert loss == pytest.approx(record["next_loss"], rel=1e-9)


@pytest.mark.parametrize(("folder", "name", "expected"), list(pickles()))
def test_a_pickle_opens_whole_and_goes_on(folder, name, expected):
    if name.startswith("river"):
        pytest.importorskip("river")
    found = reopened(folder)[name]
    if isinstance(found, str):
        pytest.fail(found, pytrace=False)
    before, after = found
    choices = slice(2, 5 if "bandit" in name else 2)  # whose rule may improve
    before[choices] = expected[0][choices]
    assert before == near(expected[0])
    if "auto" in name or "adagrad" in name:  # whose method may improve
        assert len(after) == len(expected[1])
        assert np.isfinite(after).all()
        assert not set(after) <= set(before)
    elif name == "river/classifier":  # the classes of its clone are now sorted
        assert after[:3] + sorted(after[3:]) == near(expected[1][:3] + sorted(expected[1][3:]))
    else:
        assert after == near(expected[1])
