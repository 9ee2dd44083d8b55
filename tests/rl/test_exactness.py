"""Lazy traces against the dense, eager algorithm of the paper's Figure 6."""

import pickle

import numpy as np
import pairs
import pytest
import reference
import scipy.sparse
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, assert_same_weights, needs_jit, seeds, unchanged

import egd

N, ACTIONS = 6, 3
LEARNERS = ["TD", "Sarsa", "QLearning", "ExpectedSarsa"]
TRACES = ["replacing", "accumulating"]
RULES_AND_TRACES = [(name, trace) for name in pairs.RULES for trace in TRACES] + [("gd", "dutch")]
rates = st.sampled_from([0.9, 1.0, 0.0, 0.5, 0.01, 1e-9])
kinds = st.sampled_from(pairs.INPUT_KINDS)


def build(learner, name, features=N, step_size=0.02, **options):
    """Return a learner and its reference."""
    options = {"gamma": 0.9, "lam": 0.8, "trace": "replacing"} | options
    actions = () if learner == "TD" else (ACTIONS,)
    rule = pairs.rule(name, (*actions, getattr(features, "n_features", features)), step_size)
    actual = getattr(egd, learner)(features, *actions, pairs.updater(name, step_size), **options)
    return actual, getattr(reference, learner)(rule, **options)


def transitions(rng, learner, draw, length, ending=0.04):
    """Yield a chain of transitions: the learner's arguments, the reference's, and the endings."""
    state, action = draw(), int(rng.integers(ACTIONS))
    for _ in range(length):
        next_state, next_action, reward = draw(), int(rng.integers(ACTIONS)), rng.uniform(-1, 1)
        ends = {"terminated": rng.random() < ending, "truncated": rng.random() < ending}
        sides = zip(state, next_state, strict=True)
        if learner == "TD":
            yield *((here, reward, there) for here, there in sides), ends
        else:
            yield *((here, action, reward, there, next_action) for here, there in sides), ends
        state, action = draw() if any(ends.values()) else next_state, next_action


def stream(seed, learner, kind="real", length=50, ending=0.04):
    rng = np.random.default_rng(seed)
    return transitions(rng, learner, lambda: pairs.random_input(rng, N, kind), length, ending)


def follow(actual, expected, steps):
    errors = [(actual.learn(*a, **ends), expected.learn(*b, **ends)) for a, b, ends in steps]
    assert_close(*np.transpose(errors))
    assert_same_weights(actual.weights, expected.rule)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("name", "trace"), RULES_AND_TRACES)
@settings(max_examples=8)
@given(seed=seeds, gamma=rates, lam=rates, kind=kinds, clear=st.booleans())
@example(seed=1, gamma=1.0, lam=1.0, kind="binary", clear=True)
@example(seed=2, gamma=0.9, lam=0.0, kind="real", clear=False)
@example(seed=3, gamma=0.0, lam=0.9, kind="dense", clear=True)
@example(seed=4, gamma=0.9, lam=0.01, kind="real", clear=True)
def test_every_learner_equals_the_reference(learner, name, trace, seed, gamma, lam, kind, clear):
    control = {} if learner == "TD" else {"epsilon": 0.3, "clear_other_actions": clear}
    pair = build(learner, name, gamma=gamma, lam=lam, trace=trace, **control)
    follow(*pair, stream(seed, learner, kind))


@pytest.mark.parametrize("learner", ["TD", "Sarsa"])
@pytest.mark.parametrize(("name", "trace"), RULES_AND_TRACES)
def test_a_gamma_given_to_learn_discounts_this_bootstrap_and_the_next_decay(learner, name, trace):
    gammas = np.random.default_rng(0).choice([None, None, 0.0, 0.3, 1.0], 80)
    steps = zip(stream(0, learner, length=80), gammas, strict=True)
    pair = build(learner, name, trace=trace)
    follow(*pair, ((a, b, ends | {"gamma": gamma}) for (a, b, ends), gamma in steps))


@pytest.mark.parametrize("name", pairs.RULES)
@pytest.mark.parametrize("trace", TRACES)
def test_settings_can_be_scheduled_in_mid_episode(name, trace):
    rng = np.random.default_rng(0)
    actual, expected = build("ExpectedSarsa", name, trace=trace)
    first = actual.updater
    for step in stream(0, "ExpectedSarsa"):
        setting, value = rng.choice(["gamma", "lam", "epsilon"]), rng.choice([0, 0.4, 0.9, 1])
        setattr(actual, setting, value)
        setattr(expected, setting, value)
        actual.step_size = expected.rule.step_size = rng.uniform(0, 0.05)
        assert (getattr(actual, setting), actual.step_size) == (value, expected.rule.step_size)
        follow(actual, expected, [step])
    assert first.step_size == 0.02


@pytest.mark.parametrize("name", ["gd", "eg", "unsigned", "normalized"])
def test_weights_and_traces_can_be_set_in_mid_episode(name):
    actual, expected = build("Sarsa", name)
    steps = list(stream(0, "Sarsa", ending=0))
    follow(actual, expected, steps[:10])
    value = np.random.default_rng(0).uniform(0.1, 0.5, (ACTIONS, N))
    actual.weights.value = value
    expected.rule.assign(value)
    follow(actual, expected, steps[10:20])
    actual.updater.step(actual.weights, value)
    expected.rule.step(value)
    follow(actual, expected, steps[20:30])
    actual.reset_traces()
    expected.reset_traces()
    follow(actual, expected, steps[30:])


class OwnFeatures:
    n_features = N

    def __call__(self, state):
        first, second = (int(N * part) for part in state)
        return [first, second] if first % 2 else egd.Sparse([first, second], state)


@pytest.mark.parametrize(
    "features",
    [
        egd.TileCoder([0, 0], [1, 1], tiles=2, tilings=4),
        egd.TileCoder([0, 0], [1, 1], tilings=4, size=5),
        OwnFeatures(),
    ],
    ids=["tiles", "colliding", "own"],
)
@pytest.mark.parametrize("learner", ["TD", "Sarsa"])
@pytest.mark.parametrize("trace", TRACES)
@pytest.mark.slow
def test_coded_states_equal_the_reference(features, learner, trace):
    rng = np.random.default_rng(0)

    def draw():
        state = rng.random(2)
        active = features(state)
        entries = (active.indices, active.values) if isinstance(active, egd.Sparse) else (active,)
        return state, reference.dense(features.n_features, *entries)

    actual, expected = build(learner, "eg", features, trace=trace)
    follow(actual, expected, transitions(rng, learner, draw, 60))
    states, vectors = zip(*(draw() for _ in range(5)), strict=True)
    assert_close(actual.predict_many(states), vectors @ expected.rule.value.T)
    assert_close([actual.predict(state) for state in states], vectors @ expected.rule.value.T)


def test_a_td_error_of_1_raises_the_earlier_state_action_by_0_072():
    agent = egd.Sarsa(egd.OneHot(3), 2, egd.GD(0.1), gamma=0.9, lam=0.8)
    assert agent.learn(0, 1, 0.0, 1, 0) == 0
    assert agent.learn(1, 0, 1.0, 2, 0) == 1
    np.testing.assert_allclose(agent.weights.value, [[0, 0.1, 0], [0.072, 0, 0]], rtol=1e-14)


@pytest.mark.parametrize(("next_action", "credit"), [(0, 0.5), (1, 0.5), (2, 0.0)])
def test_q_learning_judges_greed_before_the_update_and_a_tie_is_greedy(next_action, credit):
    agent = egd.QLearning(egd.OneHot(2), 3, egd.GD(0.5), lam=1.0)
    agent.weights.value = [[0, 0], [0, 0], [-1, 0]]
    agent.learn(0, 2, 9.0, 0, next_action)  # makes action 2 the only greedy one
    agent.learn(1, 0, 1.0, None, None, terminated=True)
    assert_close(agent.predict(0), [0, 0, 4 + credit])


@pytest.mark.parametrize("name", ["gd", "eg", "normalized"])
def test_initial_value_is_what_an_agent_starts_from_and_bootstraps_from(name):
    agent = egd.Sarsa(egd.OneHot(2), 2, pairs.updater(name), gamma=0.5, initial_value=8.0)
    assert_close(agent.predict(1), [8, 8])
    assert_close(agent.learn(0, 0, 1.0, 1, 1), 1 + 4 - 8)
    assert_close(agent.learn(1, 1, 1.0, None, None, terminated=True), 1 - 8)


@pytest.mark.parametrize("lam", [0.1, 0.5, 0.9, 1.0])
@pytest.mark.parametrize("trace", [*TRACES, "dutch"])
def test_an_error_spike_costs_the_other_weights_no_digits(lam, trace):
    """Each state is new, so that a weight is either owed the spike or a small step after it."""
    rng = np.random.default_rng(0)
    actual, expected = build("TD", "gd", egd.OneHot(301), gamma=1.0, lam=lam, trace=trace)
    eye = np.eye(301)
    for t in range(300):
        reward = 1e6 if t % 97 == 3 else rng.uniform(-1, 1)
        actual.learn(t, reward, t + 1)
        expected.learn(eye[t], reward, eye[t + 1])
    assert_same_weights(actual.weights, expected.rule)


@pytest.mark.parametrize("name", pairs.BUILT_IN[1:])
def test_eg_follows_the_reference_through_error_spikes(name):
    actual, expected = build("TD", name, egd.OneHot(61), 0.01, gamma=1.0, lam=0.5)
    rewards = np.random.default_rng(0).uniform(-1, 1, 60)
    rewards[[5, 30, 31]] = 3e4, -2e4, 1e4  # hundreds of nats, too many to put off
    eye = np.eye(61)
    steps = (((t, r, t + 1), (eye[t], r, eye[t + 1]), {}) for t, r in enumerate(rewards))
    follow(actual, expected, steps)


@needs_jit
@pytest.mark.parametrize(
    ("name", "trace", "gamma", "lam"),
    [
        ("gd", "accumulating", 0.99, 0.99),
        ("eg", "replacing", 0.9, 0.9),
        ("eg", "replacing", 1.0, 1.0),
        ("normalized", "replacing", 0.9, 0.5),
    ],
)
@pytest.mark.slow
def test_an_episode_of_100_000_steps(name, trace, gamma, lam):
    rng = np.random.default_rng(0)
    rarity = np.geomspace(1, 1e-4, 12)  # some traces fade for thousands of steps between visits
    states = rng.choice(12, 100_001, p=rarity / rarity.sum())
    rewards, vectors = rng.uniform(-1, 1, 100_000), np.eye(12)[states]
    actual, expected = build("TD", name, egd.OneHot(12), 1e-3, gamma=gamma, lam=lam, trace=trace)
    errors = list(map(expected.learn, vectors[:-1], rewards, vectors[1:]))
    assert_close(actual.learn_many(states[:-1], rewards, states[1:]), errors)
    assert_same_weights(actual.weights, expected.rule)


@pytest.mark.parametrize(("name", "trace"), RULES_AND_TRACES)
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, None])
def test_learn_many_equals_the_loop(name, trace, form):
    steps = list(stream(0, "TD", "dense" if form else "real", 150))
    looped, batched = (build("TD", name, trace=trace)[0] for _ in range(2))
    errors = [looped.learn(*arguments, **ends) for arguments, _, ends in steps]
    found = []
    for part in (steps[:37], steps[37:]):  # traces carry over from one batch to the next
        states, rewards, next_states = zip(*(step[0] for step in part), strict=True)
        if form:
            states, next_states = form(np.array(states)), form(np.array(next_states))
        ends = {key: [step[2][key] for step in part] for key in ("terminated", "truncated")}
        found.extend(batched.learn_many(states, rewards, next_states, **ends))
    assert_close(found, errors)
    assert_same_weights(batched.weights, looped.weights)


@pytest.mark.parametrize(
    ("features", "states", "next_states"),
    [
        (egd.OneHot(3), [0, 1, 2], [1, None, 0]),
        (egd.OneHot(3), np.arange(3), np.array([1, 3, 0])),
        (2, np.ones((3, 2)), np.array([[1, 1], [np.nan, 0], [0, 1]])),
        (2, [egd.Sparse([0])] * 3, [egd.Sparse([0]), None, egd.Sparse([1])]),
        (OwnFeatures(), [(0.1, 0.5)] * 3, [(0.1, 0.5), None, (0.3, 0.2)]),
    ],
)
def test_a_batch_ignores_the_state_after_a_termination_as_learn_does(features, states, next_states):
    looped, batched = (egd.TD(features, pairs.updater("eg")) for _ in range(2))
    errors = [looped.learn(states[t], 1.0, next_states[t], terminated=t == 1) for t in range(3)]
    assert_close(batched.learn_many(states, [1, 1, 1], next_states, terminated=[0, 1, 0]), errors)
    assert_same_weights(batched.weights, looped.weights)
    with unchanged(batched), pytest.raises((TypeError, ValueError, IndexError)):
        batched.learn_many(states, [1, 1, 1], next_states, terminated=[1, 0, 1])


def test_expected_sarsa_ignores_the_next_action():
    agent = egd.ExpectedSarsa(egd.OneHot(2), 2, egd.GD(0.0), epsilon=0.5)
    agent.weights.value = [[0, 4], [0, 8]]
    assert [agent.learn(0, 0, 0.0, 1, action) for action in (0, 1, None)] == [7, 7, 7]


@pytest.mark.parametrize(("name", "trace"), RULES_AND_TRACES)
def test_reading_never_changes_a_later_bit(name, trace):
    read, unread = (build("Sarsa", name, trace=trace)[0] for _ in range(2))
    for arguments, _, ends in stream(0, "Sarsa"):
        assert read.learn(*arguments, **ends) == unread.learn(*arguments, **ends)
        assert_close(read.predict(np.ones(N)), read.weights.value.sum(axis=1))
        assert_identical(read.weights.value, read.weights.positive - read.weights.negative)
        repr(read), pickle.dumps(read), read.act(np.ones(N))
        if name == "eg":
            read.predict_many(np.eye(N))
    assert_identical(read.weights.value, unread.weights.value)


@pytest.mark.parametrize(
    ("name", "reward"), [("gd", 1e299), ("eg", 50.0), ("unsigned", 50.0), ("own", 1e299)]
)
def test_a_weight_that_would_overflow_lazily_raises_from_learn(name, reward):
    """State 0 is never seen again, but its trace goes on collecting every step."""
    nothing = egd.Sparse([])
    td = egd.TD(2, pairs.updater(name, 1.0), lam=1.0)
    td.learn(egd.Sparse([0]), 0.0, egd.Sparse([0]))
    with pytest.raises(egd.DivergenceError, match="lower step_size"):
        for _ in range(100):
            before = td.weights.value
            assert np.isfinite(before).all()
            td.learn(nothing, reward, nothing)
    assert before[0] > 1e250
    np.testing.assert_allclose(td.weights.value, before, rtol=1e-9)
    assert np.isfinite(td.learn(egd.Sparse([1]), 1.0, nothing))
    assert td.weights.value[1] > before[1]


def test_a_batch_that_diverges_keeps_its_finished_rows():
    td, twin = (egd.TD(egd.OneHot(50), egd.EG(1.0, magnitude=1.0)) for _ in range(2))
    states, rewards = np.arange(41), np.where(np.arange(40) == 30, 1e6, 0.1)
    with pytest.raises(egd.DivergenceError, match="row 30") as caught:
        td.learn_many(states[:-1], rewards, states[1:])
    assert caught.value.completed == 30
    twin.learn_many(states[:30], rewards[:30], states[1:31])
    assert_same_weights(td.weights, twin.weights)


@pytest.mark.parametrize("name", ["unsigned", "simplex", "normalized"])
def test_a_traced_weight_pushed_800_nats_down_comes_back(name):
    td, nothing = egd.TD(2, pairs.updater(name, 1.0), lam=1.0), egd.Sparse([])
    td.learn(egd.Sparse([0]), 0.0, egd.Sparse([0]))
    for reward in (-8.0, 8.0):
        for _ in range(100):
            td.learn(nothing, reward, nothing)
        assert reward > 0 or td.weights.positive[0] == 0
    assert_same_weights(td.weights, pairs.rule(name, 2))


def test_a_refused_value_leaves_pending_steps_pending():
    td = egd.TD(egd.OneHot(3), pairs.updater("unsigned"))
    td.learn(0, 1.0, 1)
    with unchanged(td), pytest.raises(ValueError, match="value"):
        td.weights.value = [1, -1, 1]
