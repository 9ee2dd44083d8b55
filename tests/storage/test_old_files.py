"""The checkpoints of every released format still load, and go on learning."""

import json
from pathlib import Path

import pytest
from fixtures.make_checkpoints import advance, observe

import egd

pytestmark = pytest.mark.filterwarnings("ignore:a state is not the last next_state")

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = {"regressor_eg_auto", "sarsa_eg_auto", "td_eg"}  # each other file costs a compilation


def assert_observed(learner, probes, expected):
    for name, found in observe(learner, probes).items():
        if isinstance(learner, egd.Bandit) and name == "weights":
            continue  # they stand for its choices, whose rule may improve
        assert found == pytest.approx(expected[name], rel=1e-9, abs=1e-12), name


def test_every_learner_has_a_file():
    saved = {type(egd.load(path)) for path in FIXTURES.glob("checkpoints_*/*.npz")}
    public = [getattr(egd, name) for name in egd.__all__]
    assert saved == {kind for kind in public if hasattr(kind, "save") and hasattr(kind, "learn")}


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=() if path.stem in QUICK else pytest.mark.slow)
        for path in sorted(FIXTURES.glob("checkpoints_*/*.npz"))
    ],
)
def test_an_old_file_holds_what_it_held(path):
    record = json.loads(path.with_suffix(".json").read_text())
    learner, probes = egd.load(path), record["probes"]
    assert type(learner).__name__ == record["learner"]
    assert_observed(learner, probes, record["saved"])
    advance(learner, probes, [1.0])
    if isinstance(getattr(learner, "step_size", "auto"), str):  # whose method may improve
        before = pytest.approx(record["saved"]["weights"], rel=1e-9)
        assert observe(learner, probes)["weights"] != before
    else:
        assert_observed(learner, probes, record["one_step_later"])
