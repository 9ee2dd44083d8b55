"""A horde equals separate TD learners."""

import pickle
import threading

import numpy as np
import pairs
import pandas as pd
import pytest
from pairs import assert_close, assert_identical, needs_jit, unchanged
from reference_continual import OffPolicyTD

import egd

N, COUNT = 12, 5
GAMMAS, LAMS = np.array([0.0, 0.5, 0.9, 0.99, 1.0]), np.array([0.9, 0.0, 0.5, 1.0, 0.9])
slow = pytest.mark.slow


def stream(length, seed=0, ending=0.01):
    """Return states, cumulants, next states, and keywords with one column for each prediction."""
    rng = np.random.default_rng(seed)
    rarity = np.geomspace(0.5, 0.002, N)  # some features wait for hundreds of steps
    x = rng.uniform(0.2, 1, (length + 1, N)) * (rng.random((length + 1, N)) < rarity)
    shape = length, COUNT
    more = {
        "terminated": rng.random(shape) < ending,
        "truncated": rng.random(shape) < ending,
        "rho": rng.choice([0, 0.8, 1, 1.25], shape, p=[ending, 0.3, 0.4 - ending, 0.3]),
    }
    return x[:-1], rng.uniform(-1, 1, shape) * np.arange(1, COUNT + 1), x[1:], more


def part(data, rows, p=slice(None)):
    states, cumulants, next_states, more = data
    arguments = states[rows], cumulants[rows, p], next_states[rows]
    return arguments, {name: array[rows, p] for name, array in more.items()}


def learn(learner, data, rows, p=slice(None)):
    arguments, more = part(data, rows, p)
    return (learner.learn if isinstance(rows, int) else learner.learn_many)(*arguments, **more)


def horde_of(updater, **options):
    return egd.Horde(N, COUNT, updater, gamma=GAMMAS, lam=LAMS, **options)


@pytest.mark.parametrize(
    ("name", "trace", "correction"),
    [
        ("gd", "replacing", None),
        ("gd", "accumulating", "emphatic"),
        ("own", "replacing", None),
        ("own", "accumulating", "tdrc"),
        pytest.param("eg", "accumulating", None, marks=slow),
        pytest.param("gd", "dutch", "emphatic", marks=slow),
        pytest.param("eg", "replacing", "tdrc", marks=slow),
        pytest.param("unsigned", "replacing", None, marks=slow),
        pytest.param("normalized", "accumulating", "emphatic", marks=slow),
    ],
)
def test_each_prediction_equals_the_reference(name, trace, correction):
    length = 60 if name == "own" else 1200
    data = stream(length, ending=0.002 if length > 100 else 0.05)
    data[3]["gamma"] = np.where(np.random.default_rng(0).random((length, 1)) < 0.01, 0.7, GAMMAS)
    horde = horde_of(pairs.updater(name, 0.001), trace=trace, correction=correction)
    errors = learn(horde, data, slice(None))
    for p in range(COUNT):
        rule = pairs.rule(name, N, 0.001)
        td = OffPolicyTD(rule, GAMMAS[p], LAMS[p], trace, correction)
        assert_close(errors[:, p], [learn(td, data, t, p) for t in range(length)])
        assert_close(horde.weights.value[p], rule.value)
        assert_close(horde.weights.positive[p], rule.positive)


@pytest.mark.parametrize("name", ["gd", pytest.param("eg", marks=slow)])
def test_error_spikes_and_large_ratios_are_followed_exactly(name):
    """Each state is new. The spikes are too long to put off, and a trace grows to 1e18."""
    cumulants, rho = np.random.default_rng(0).uniform(-1, 1, (60, 2)), np.ones((60, 2))
    cumulants[[5, 30, 31], 0] = 3e4, -2e4, 1e4
    rho[10:16, 1], rho[16:22, 1] = 1e3, 1e-3
    cumulants[:, 1] /= np.cumprod(rho[:, 1]).clip(1)
    horde, eye = egd.Horde(61, 2, pairs.updater(name, 0.01), lam=0.5), np.eye(61)
    horde.learn_many(eye[:-1], cumulants, eye[1:], rho=rho)
    for p in range(2):
        td = OffPolicyTD(pairs.rule(name, 61, 0.01), 1.0, 0.5, "replacing")
        for t in range(60):
            td.learn(eye[t], cumulants[t, p], eye[t + 1], rho=rho[t, p])
        assert_close(horde.weights.value[p], td.rule.value)


@pytest.mark.parametrize("correction", [None, pytest.param("tdrc", marks=slow)])
def test_ratios_whose_product_overflows_do_no_harm_to_traces_that_are_replaced(correction):
    x, cumulants = np.eye(2)[np.arange(601) % 2], np.ones((600, 2))
    horde = egd.Horde(2, 2, egd.GD(1e-4), gamma=0.9, trace="replacing", correction=correction)
    td = OffPolicyTD(pairs.rule("gd", 2, 1e-4), 0.9, 0.9, "replacing", correction)
    errors = horde.learn_many(x[:-1], cumulants, x[1:], rho=7.0)
    assert_close(errors[:, 1], [td.learn(x[t], 1.0, x[t + 1], rho=7.0) for t in range(600)])


@pytest.mark.parametrize(
    ("updater", "settings"),
    [
        (egd.EG(), {}),
        (egd.EG(), {"trace": "replacing"}),
        (egd.EG(signed=False), {}),
        (egd.GD(), {"trace": "dutch"}),
        (egd.GD(), {"correction": "emphatic"}),
        (egd.GD(egd.Relative(0.02)), {}),
        pytest.param(egd.EG(), {"correction": "tdrc"}, marks=slow),
        pytest.param(egd.EGNormalized(total=20.0), {}, marks=slow),
    ],
    ids=repr,
)
def test_each_prediction_chooses_its_own_step_sizes(updater, settings):
    data, horde = stream(600), horde_of(updater, **settings)
    errors = learn(horde, data, slice(None))
    for p in range(COUNT):
        td = egd.TD(N, updater, gamma=GAMMAS[p], lam=LAMS[p], **settings)
        assert_close(errors[:, p], learn(td, data, slice(None), p))
        assert_close(horde.weights.positive[p], td.weights.positive)
        assert_close(horde.step_sizes[p], td.step_sizes)


@needs_jit
def test_so_does_each_of_hundreds():
    (states, _, next_states), _ = part(stream(100), slice(None))
    cumulants, gammas = np.random.default_rng(0).normal(size=(100, 251)), np.linspace(0, 1, 251)
    errors = egd.Horde(N, 251, gamma=gammas).learn_many(states, cumulants, next_states)
    for p in (0, 119, 120, 203, 250):
        td = egd.TD(N, gamma=gammas[p])
        assert_close(errors[:, p], td.learn_many(states, cumulants[:, p], next_states))


@needs_jit
def test_a_second_thread_predicts_half_of_a_batch_and_changes_no_bit(monkeypatch):
    data, horde = stream(300), egd.Horde(N, COUNT, gamma=GAMMAS)
    learn(horde, data, slice(None))  # which leaves steps owed
    states, threads, read = np.random.default_rng(0).random((20_000, N)), set(), egd.Horde._read

    def noting(*arguments, **keywords):
        threads.add(threading.current_thread())
        return read(*arguments, **keywords)

    monkeypatch.setattr(egd.Horde, "_read", noting)
    found = []
    for enabled in False, True:
        monkeypatch.setattr("egd._threads.enabled", lambda enabled=enabled: enabled)
        with unchanged(horde):
            found.append(horde.predict_many(states))
        assert (len(threads) > 1) == enabled
    assert_identical(*found)
    assert_close(found[0], states @ horde.weights.value.T)
    assert [thread for thread in threads if thread.is_alive()] == [threading.current_thread()]


@pytest.mark.parametrize("batched", [False, True])
def test_labelled_cumulants_are_aligned_by_name(batched):
    horde, x = egd.Horde(1, 2, egd.GD(0.0)), np.ones((1, 1))
    for frame in pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [2], "a": [1]}):
        errors = horde.learn_many(x, frame, x)[0] if batched else horde.learn(1, frame.iloc[0], 1)
        assert_identical(errors, [1, 2])


def test_steps_batches_reads_and_copies_agree(tmp_path):
    data, looped, batched = stream(70), horde_of(egd.GD(0.05)), horde_of(egd.GD(0.05))
    values = []
    for t in range(70):
        values.append(looped.predict(data[0][t]))
        assert_close(values[-1], looped.weights.value @ data[0][t])
        learn(looped, data, t)
        if t == 20:
            looped = pickle.loads(pickle.dumps(looped))
        if t == 40:
            looped.save(tmp_path / "horde.npz")
            looped = egd.load(tmp_path / "horde.npz")
    arguments, more = part(data, slice(None))
    assert_close(batched.learn_many(*arguments, **more, output="prediction"), values)
    assert_identical(looped.weights.value, batched.weights.value)
    assert_close(looped.predict_many(data[0]), data[0] @ looped.weights.value.T)


def test_weights_and_settings_can_be_assigned_in_mid_stream():
    data, horde = stream(40), horde_of(egd.GD(0.05))
    tds = [egd.TD(N, egd.GD(0.05), gamma=g, lam=lam) for g, lam in zip(GAMMAS, LAMS, strict=True)]
    value = np.random.default_rng(0).normal(size=(COUNT, N))
    for p, learner in [(slice(None), horde), *enumerate(tds)]:
        learn(learner, data, slice(20), p)
        learner.weights.value = value[p]
        learner.updater.step(learner.weights, value[p] ** 2)
        learner.lam, learner.step_size = LAMS[::-1][p], 0.02
        learn(learner, data, slice(20, 30), p)
        learner.reset_traces()
        learn(learner, data, slice(30, 40), p)
    horde.updater.step(horde.weights, [1.0], indices=[N + 2])
    tds[1].updater.step(tds[1].weights, [1.0], indices=[2])
    assert_close(horde.weights.value, [td.weights.value for td in tds])
    assert_close(pickle.loads(pickle.dumps(horde.weights)).value, horde.weights.value)


def test_learn_many_broadcasts_over_rows_and_over_predictions():
    (states, cumulants, next_states), _ = part(stream(9), slice(None))
    by_row, by_column = np.linspace(0, 1, 9), np.linspace(0, 1, COUNT)

    def errors(**more):
        return horde_of(egd.GD(0.05)).learn_many(states, cumulants, next_states, **more)

    for name in ("gamma", "rho"):
        for given, whole in (0.5, 0.5), (by_row, by_row[:, None]), (by_column, by_column):
            matrix = np.broadcast_to(whole, cumulants.shape)
            assert_identical(errors(**{name: given}), errors(**{name: matrix}))
    with pytest.raises(ValueError, match="gamma could be"):
        horde_of(egd.GD(0.05)).learn_many(states[:5], cumulants[:5], states[:5], gamma=by_column)


def test_the_next_state_is_read_unless_every_prediction_ends():
    horde, x = horde_of(egd.GD(0.05)), np.ones(N)
    assert_close(horde.learn(x, np.ones(COUNT), None, terminated=[True] * COUNT), np.ones(COUNT))
    with unchanged(horde), pytest.raises(TypeError, match="next_state"):
        horde.learn(x, np.ones(COUNT), None, terminated=[True] * 4 + [False])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cumulants", np.ones(COUNT + 1)),
        ("cumulants", 1.0),
        ("cumulants", [1, 1, np.nan, 1, 1]),
        ("rho", [1, 1, -1, 1, 1]),
        ("rho", np.inf),
        ("rho", [1, 1, 1]),
        ("gamma", [1, 1, 1.5, 1, 1]),
        ("terminated", [0, 0, 0.5, 0, 0]),
        ("truncated", [True] * 3),
    ],
)
def test_bad_input_is_named_and_changes_nothing(name, value):
    horde, x = horde_of(egd.GD(0.05)), np.ones(N)
    given = {"cumulants": np.ones(COUNT), name: value}
    with unchanged(horde), pytest.raises(ValueError, match=name):
        horde.learn(x, next_state=x, **given)
    with unchanged(horde), pytest.raises(ValueError, match=name):
        horde.learn_many([x, x], next_states=[x, x], **{k: [v, v] for k, v in given.items()})


@needs_jit
@pytest.mark.parametrize(
    ("name", "correction", "huge"),
    [
        ("gd", None, 1e305),
        ("own", None, 1e305),
        pytest.param("eg", None, 1e6, marks=slow),
        pytest.param("eg", "tdrc", 1e6, marks=slow),
    ],
)
def test_an_overflow_names_its_prediction_and_moves_none(name, correction, huge):
    horde, x = horde_of(pairs.updater(name), correction=correction), np.ones(N)
    cumulants = np.ones((3, COUNT))
    cumulants[2, 3] = huge
    with pytest.raises(egd.DivergenceError, match="prediction 3 for row 2"):
        horde.learn_many([x] * 3, cumulants, [x] * 3)
    before = horde.weights.value
    with pytest.raises(egd.DivergenceError, match="prediction 3 "):
        horde.learn(x, cumulants[2], x)
    assert_close(horde.weights.value, before)
    assert np.abs(horde.learn(x, cumulants[0], x)).max() < 100


@pytest.mark.parametrize("array", ["moments", "owners", "clock.now", "clock.live"])
@pytest.mark.parametrize("shift", [-1000, 1000])
def test_saved_positions_are_checked(array, shift):
    horde = horde_of(egd.GD(0.05))
    learn(horde, stream(20), slice(None))
    state = horde.__getstate__()
    state["arrays"][f"traces.{array}"][0] += shift
    with pytest.raises(ValueError, match="traces"):
        egd.Horde.__new__(egd.Horde).__setstate__(state)
