"""`initial_value` in TD and Horde, a horde's reward rates, and values that fade to nothing."""

import copy

import numpy as np
import pytest
from pairs import assert_close, needs_jit, unchanged

import egd


def sensor(steps=3000):
    """Return states, readings with a mean of 0 and a spread of 12, and next states."""
    rng = np.random.default_rng(0)
    states = (rng.random((steps + 1, 30)) < 0.2).astype(float)
    return states[:-1], 20 * (states[:-1, 0] - states[:-1, 1]) + rng.normal(size=steps), states[1:]


@pytest.mark.parametrize("updater", [egd.EG(), egd.GD(0.01)], ids=repr)
def test_an_initial_value_does_what_centring_the_rewards_does(updater):
    here, readings, there = sensor()
    centred = egd.TD(30, updater, gamma=0.75)
    offset = egd.TD(30, updater, gamma=0.75, initial_value=400)
    assert (offset.initial_value, offset.predict(here[0])) == (400, 400)
    errors = centred.learn_many(here, readings, there)
    np.testing.assert_allclose(offset.learn_many(here, readings + 100, there), errors, atol=1e-6)
    assert_close(offset.predict_many(here) - 400, centred.predict_many(here))


@pytest.mark.parametrize(
    "settings", [{"gamma": 0.5, "initial_value": [200.0, -3.0]}, {"average_reward": True}], ids=str
)
def test_a_horde_equals_separate_learners_even_after_a_checkpoint(settings, tmp_path):
    here, readings, there = sensor(400)
    cumulants, horde = np.column_stack([readings + 100, -readings]), egd.Horde(30, 2, **settings)
    horde.learn_many(here[:-1], cumulants[:-1], there[:-1])
    horde.save(tmp_path / "horde.npz")
    horde = egd.load(tmp_path / "horde.npz")
    horde.learn(here[-1], cumulants[-1], there[-1])
    for p in range(2):
        own = {name: v[p] if isinstance(v, list) else v for name, v in settings.items()}
        td = egd.TD(30, **own)
        td.learn_many(here, cumulants[:, p], there)
        assert_close(horde.predict(here[0])[p], copy.deepcopy(td).predict(here[0]))
        assert_close(horde.reward_rate[p], td.reward_rate)
        assert horde.initial_value[p] == td.initial_value


def test_bad_offsets_are_refused():
    horde = egd.Horde(3, 2, average_reward=True)
    horde.reward_rate = [1, 2]
    assert horde.reward_rate.tolist() == [1, 2]
    with unchanged(horde):
        for name in "initial_value", "reward_rate":
            for value in [1, 2, 3], [1, np.nan]:
                with pytest.raises(ValueError, match=name):
                    setattr(horde, name, value)
        with pytest.raises(ValueError, match="needs gamma=1"):
            horde.learn(np.ones(3), [1, 1], np.ones(3), gamma=[1, 0.9])
    with pytest.raises(ValueError, match="needs gamma=1"):
        egd.Horde(3, 2, gamma=0.9, average_reward=True)


@needs_jit
@pytest.mark.parametrize("updater", [egd.EG(), egd.GD(0.1)], ids=repr)
def test_silence_leaves_no_denormal_number_and_learning_resumes(updater):
    """Arithmetic on such numbers is many times slower."""
    td, tiny = egd.TD(4, updater, gamma=0.5), np.finfo(float).tiny
    states = np.eye(4)[np.random.default_rng(0).integers(4, size=400_001)]
    td.learn_many(states[:-1], np.arange(400_000) < 100, states[1:])
    assert np.abs(td.weights.value).max() < 1e-300
    for name, array in egd._state.export(td._parts()).items():
        assert not ((array != 0) & (np.abs(array) < tiny)).any(), name
    assert tiny / 2 > 0  # the caller's own arithmetic is as it was
    td.learn_many(states[:20_000], np.ones(20_000), states[1:20_001])
    assert td.predict_many(np.eye(4)) == pytest.approx(2, rel=1e-3)
