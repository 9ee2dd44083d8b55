"""Programs and checkpoints of every release go on working."""

import json
import pkgutil
from pathlib import Path

import pytest
from fixtures.record_release import RESULTS, parameters, progressive_loss

import egd

RELEASES = sorted(Path(__file__).with_name("fixtures").glob("release_*"))


def recorded(kind):
    return [
        pytest.param(folder, name, record, id=f"{folder.name}-{name}")
        for folder in RELEASES
        for name, record in json.loads((folder / f"{kind}.json").read_text()).items()
    ]


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
@pytest.mark.parametrize("with_torch", [False, True])
def test_every_released_call_is_still_accepted(folder, with_torch):
    if with_torch:
        pytest.importorskip("torch")
    for name, old in json.loads((folder / "signatures.json").read_text()).items():
        if name.startswith("egd.torch") != with_torch:
            continue
        item = pkgutil.resolve_name(name)
        if old is None:
            assert hasattr(item, "__get__"), name
            continue
        new = parameters(item)
        old_order, new_order = (
            [p[0] for p in listed if p[1].startswith("POSITIONAL")] for listed in (old, new)
        )
        assert new_order[: len(old_order)] == old_order, name
        defaults = {p[0]: p[2] for p in new if not p[1].startswith("VAR")}
        for parameter, kind, default in old:
            if not kind.startswith("VAR"):
                now = defaults.pop(parameter)
                # The default trace depends on the features, and is the same for released ones.
                assert default in (None, now) or (parameter, now) == ("trace", "None"), name
        assert None not in defaults.values(), f"{name} has a new required parameter"


@pytest.mark.parametrize(("folder", "name", "expected"), recorded("results"))
def test_a_numeric_step_size_keeps_its_results(folder, name, expected):
    assert list(RESULTS[name]()) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("folder", "name", "record"), recorded("late"))
def test_a_late_checkpoint_goes_on_at_the_loss_it_had(folder, name, record):
    learner = egd.load(folder / f"{name}.npz")
    assert learner.weights.value.ravel() == pytest.approx(record["weights"], rel=1e-9)
    tolerance = 0.1 if learner.step_size == "auto" else 1e-9
    assert progressive_loss(learner, 1, 300) == pytest.approx(record["next_loss"], rel=tolerance)
