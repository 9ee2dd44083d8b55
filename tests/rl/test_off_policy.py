"""Importance ratios, the two corrections and the reward rate, against the papers' equations."""

import pickle

import numpy as np
import pairs
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pairs import assert_close, assert_identical, assert_same_weights, needs_jit, seeds, unchanged
from reference_continual import OffPolicyTD

import egd

N = 6
slow = pytest.mark.slow
CASES = [
    pytest.param(
        name, trace, correction, marks=slow if (name, correction) == ("eg", "tdrc") else ()
    )
    for name in pairs.RULES
    for trace in ("replacing", "accumulating")
    for correction in (None, "emphatic", "tdrc")
] + [pytest.param("gd", "dutch", correction, marks=slow) for correction in (None, "emphatic")]
rates = st.sampled_from([0.9, 1.0, 0.0, 0.5])
pytestmark = pytest.mark.filterwarnings("ignore:on dense real-valued")


def build(name, step_size=0.01, **options):
    options = {"gamma": 0.9, "lam": 0.8, "trace": "accumulating"} | options
    actual = egd.TD(N, pairs.updater(name, step_size), **options)
    return actual, OffPolicyTD(pairs.rule(name, N, step_size), **options)


def stream(seed, length=40, kind="dense", gammas=(0.0, 0.5, 0.9, 1.0)):
    """Yield the learner's arguments, the reference's, and the keywords of both."""
    rng = np.random.default_rng(seed)
    state = pairs.random_input(rng, N, kind)
    for _ in range(length):
        following, reward = pairs.random_input(rng, N, kind), rng.uniform(-1, 1)
        keywords = {
            "terminated": rng.random() < 0.04,
            "truncated": rng.random() < 0.04,
            "gamma": rng.choice(gammas),
            "rho": rng.choice([0.0, 0.5, 1.0, 1.0, 1.7]),
        }
        yield *((x, reward, y) for x, y in zip(state, following, strict=True)), keywords
        state = following


def follow(actual, expected, steps):
    errors = [(actual.learn(*a, **more), expected.learn(*b, **more)) for a, b, more in steps]
    assert_close(*np.transpose(errors))
    assert_same_weights(actual.weights, expected.rule)


@pytest.mark.parametrize(("name", "trace", "correction"), CASES)
@settings(max_examples=5)
@given(seed=seeds, lam=rates, kind=st.sampled_from(pairs.INPUT_KINDS))
@example(seed=0, lam=0.5, kind="dense")
def test_off_policy_td_equals_the_reference(name, trace, correction, seed, lam, kind):
    follow(*build(name, lam=lam, trace=trace, correction=correction), stream(seed, kind=kind))


@pytest.mark.parametrize("correction", [None, "tdrc"])
def test_differential_td_equals_the_reference(correction):
    actual, expected = build("gd", gamma=1.0, correction=correction, average_reward=True)
    follow(actual, expected, stream(0, 1400, gammas=[None]))
    assert_close(actual.reward_rate, expected.reward_rate)


@pytest.mark.parametrize("name", ["gd", "eg"])
def test_ratios_that_raise_a_trace_and_lower_it_again_cost_no_digits(name):
    """Each state is new, so that the first traces grow to 1e18 while they owe their steps."""
    td = egd.TD(egd.OneHot(141), pairs.updater(name, 0.1), lam=1.0)
    expected, eye = OffPolicyTD(pairs.rule(name, 141, 0.1), 1.0, 1.0, "replacing"), np.eye(141)
    rhos = np.repeat([4.0, 0.25, 0.5], [30, 40, 70])
    rewards = np.random.default_rng(0).uniform(-1, 1, 140) / np.cumprod(rhos).clip(1)
    steps = zip(range(140), rewards, rhos, strict=True)
    follow(
        td, expected, (((t, r, t + 1), (eye[t], r, eye[t + 1]), {"rho": p}) for t, r, p in steps)
    )


@pytest.mark.parametrize("updater", [egd.GD(0.05), egd.EG()])
def test_a_ratio_of_1_changes_no_bit(updater):
    plain, weighted = (egd.TD(N, updater, gamma=0.9) for _ in range(2))
    for arguments, _, _ in stream(0):
        assert plain.learn(*arguments) == weighted.learn(*arguments, rho=1)
    assert_identical(plain.weights.value, weighted.weights.value)


@pytest.mark.parametrize("correction", ["emphatic", pytest.param("tdrc", marks=slow)])
def test_learn_many_takes_a_ratio_and_a_discount_for_each_row(correction):
    looped, errors, values = (build("eg", correction=correction)[0] for _ in range(3))
    steps, found = list(stream(0)), []
    for arguments, _, more in steps:
        found.append((looped.predict(arguments[0]), looped.learn(*arguments, **more)))
    columns = [np.array(column) for column in zip(*(step[0] for step in steps), strict=True)]
    more = {key: [step[2][key] for step in steps] for key in steps[0][2]}
    batched = (
        values.learn_many(*columns, **more, output="prediction"),
        errors.learn_many(*columns, **more),
    )
    assert_close(batched, np.transpose(found))
    assert_same_weights(errors.weights, looped.weights)


@pytest.mark.parametrize(
    "options", [{"correction": "emphatic"}, {"correction": "tdrc"}, {"average_reward": True}]
)
@pytest.mark.parametrize("updater", [egd.GD(0.02), pytest.param(egd.EG(), marks=slow)])
def test_a_checkpoint_and_a_pickle_go_on_exactly(tmp_path, options, updater):
    td, steps = egd.TD(N, updater, lam=0.5, **options), list(stream(1, gammas=[None]))
    for arguments, _, more in steps[:20]:
        td.learn(*arguments, rho=more["rho"] + 0.1)
    td.save(tmp_path / "td.npz")
    copies = egd.load(tmp_path / "td.npz"), pickle.loads(pickle.dumps(td))
    for arguments, _, more in steps[20:]:
        assert len({each.learn(*arguments, **more) for each in (td, *copies)}) == 1


def baird(updater, correction, steps=20_000, lam=0.0):
    """Return the largest value before and after learning on Baird's counterexample."""
    features = np.hstack([2 * np.eye(7), np.ones((7, 1))])
    features[6, 6:] = 1, 2
    td = egd.TD(8, updater, gamma=0.99, correction=correction, lam=lam)
    td.weights.value = [1, 1, 1, 1, 1, 1, 10, 1]
    states = np.random.default_rng(0).integers(7, size=steps + 1)
    before = np.abs(td.predict_many(features)).max()
    x = features[states]
    td.learn_many(x[:-1], np.zeros(steps), x[1:], rho=7.0 * (states[1:] == 6))
    return before, np.abs(td.predict_many(features)).max()


@needs_jit
def test_plain_td_grows_without_bound_on_bairds_counterexample():
    before, after = baird(egd.GD(0.005), None)
    assert after > 1e6 * before


@needs_jit
@pytest.mark.parametrize(
    "updater",
    [
        egd.GD(0.005),
        pytest.param(egd.EG(), marks=slow),
        pytest.param(egd.GD(), marks=slow),
        pytest.param(egd.GD(egd.Relative(0.02)), marks=slow),
    ],
)
def test_tdrc_does_not(updater):
    before, after = baird(updater, "tdrc")
    assert after < before / 2


@pytest.mark.parametrize("rho", [-0.1, np.nan, np.inf, "1", [1.0, 1.0, 1.0]])
def test_a_bad_ratio_is_named_and_changes_nothing(rho):
    td = egd.TD(N, egd.GD(0.1))
    with unchanged(td), pytest.raises((ValueError, TypeError), match="rho"):
        td.learn(np.ones(N), 1.0, np.ones(N), rho=rho)
    for rhos in (rho, [1.0, rho]):
        with unchanged(td), pytest.raises((ValueError, TypeError), match="rho"):
            td.learn_many(np.ones((2, N)), [1, 1], np.ones((2, N)), rho=rhos)


def test_the_reward_rate_takes_no_discount():
    with pytest.raises(ValueError, match="average_reward=True needs gamma=1"):
        egd.Sarsa(N, 2, gamma=0.9, average_reward=True)
    td, x = egd.TD(N, egd.GD(0.1), average_reward=True), np.ones(N)
    for call in (
        lambda: setattr(td, "gamma", 0.9),
        lambda: td.learn(x, 1.0, x, gamma=0.9),
        lambda: td.learn_many([x, x], [1, 1], [x, x], gamma=[1, 0.9]),
    ):
        with unchanged(td), pytest.raises(ValueError, match="average_reward=True needs gamma=1"):
            call()


def test_other_bad_settings_are_named():
    with pytest.raises(ValueError, match="correction"):
        egd.TD(N, correction="gtd")
    with pytest.raises(ValueError, match="dutch"):
        egd.TD(N, egd.GD(), trace="dutch", correction="tdrc")
    with pytest.raises(ValueError, match="output"):
        egd.TD(1).learn_many([1], [1], [1], output="value")
    with pytest.raises(ValueError, match=r"gamma must be in \[0, 1\], got 1.5 in row 1"):
        egd.TD(1).learn_many([1, 1], [1, 1], [1, 1], gamma=[1, 1.5])


@pytest.mark.parametrize("correction", [None, "emphatic", "tdrc"])
def test_a_ratio_that_overflows_moves_nothing(correction):
    td, x = egd.TD(N, egd.GD(0.1), correction=correction, average_reward=True), np.ones(N)
    td.learn(x, 1.0, x)
    before = td.weights.value, td.reward_rate
    with pytest.raises(egd.DivergenceError):
        td.learn(x, 1e5, x, rho=1e300)
    assert_close(td.weights.value, before[0])
    assert td.reward_rate == before[1]
    assert abs(pickle.loads(pickle.dumps(td)).learn(x, 1.0, x)) < 10


@pytest.mark.parametrize("correction", ["emphatic", "tdrc"])
def test_a_correction_has_accumulating_traces_unless_others_are_given(correction):
    for kind, arguments in (egd.TD, (N,)), (egd.Horde, (N, 2)):
        assert kind(*arguments, correction=correction).trace == "accumulating"
        assert kind(*arguments, correction=correction, trace="replacing").trace == "replacing"


@needs_jit
@slow
def test_tdrc_with_the_default_lambda_converges_on_bairds_counterexample():
    """Its ratios of 7 give the traces a huge variance. Replacing traces reach 1e7."""
    assert baird(egd.EG(), "tdrc", steps=300_000, lam=0.9)[1] < 0.01


@needs_jit
def test_tdrc_diverges_on_the_two_state_example():
    td, states = egd.TD(1, egd.GD(0.01), gamma=0.9, lam=0.0, correction="tdrc"), np.ones((9000, 1))
    td.weights.value = [1.0]
    td.learn_many(states, np.zeros(9000), 2 * states)
    step = np.eye(2) + 0.01 * np.array([[0.8, -1.8], [0.8, -2.0]])  # of the weight and its helper
    expected = np.linalg.matrix_power(step, 9000)[0, 0]
    assert td.weights.value == pytest.approx([expected]) and expected > 70_000
