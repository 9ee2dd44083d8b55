"""What a mixture forecasts: its equations, its delay, and experts that misbehave."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_mixture import mixture_shares

import egd


def stream(rows=4000, errors=(0.1, 1, 1), seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=rows)
    return y[:, None] + rng.normal(size=(rows, len(errors))) * errors, y


def mixture(n, quantile=None, delay=1):
    loss = {} if quantile is None else {"loss": "quantile", "quantile": quantile}
    return egd.Mixture(n, delay=delay, **loss)


def rmse(X, y, rows, **options):
    errors = mixture(X.shape[1], **options).learn_many(X, y) - y
    return np.sqrt(np.mean(errors[rows] ** 2))


def rough(seed, n):
    """A short stream with gaps, a late expert, one in the wrong units and two wild values."""
    X, y = stream(90, np.geomspace(0.1, 2, n), seed)
    X[:, 1:][np.random.default_rng(seed).random((90, n - 1)) < 0.2] = np.nan
    X[:30, 1] = np.nan
    X[:, 3:4] *= 300
    X[50, seed % n], y[40] = 1e9, 1e3
    return X, y


CASES = st.integers(0, 999), st.integers(2, 6), st.sampled_from([None, 0.8]), st.integers(1, 20)


@settings(max_examples=15)
@given(*CASES)
def test_the_shares_are_the_references(seed, n, quantile, delay):
    X, y = rough(seed, n)
    shares = mixture(n, quantile, delay).learn_many(X, y, output="shares")
    np.testing.assert_allclose(shares, mixture_shares(X, y, quantile, delay), atol=1e-7)
    predictions = mixture(n, quantile, delay).learn_many(X, y)
    np.testing.assert_allclose(predictions, np.nansum(shares * X, axis=1), atol=1e-9)


@settings(max_examples=15)
@given(*CASES)
def test_no_forecast_uses_a_label_from_within_the_delay(seed, n, quantile, delay):
    X, y = rough(seed, n)
    X[:, 1:2] = y[:, None] + 0.5
    change = np.where(np.arange(90) < 60, 0, 100)
    first, second = (mixture(n, quantile, delay).learn_many(X, z) for z in (y - change, y + change))
    assert np.array_equal(first[: 60 + delay], second[: 60 + delay])
    assert first[60 + delay] != second[60 + delay]


@settings(max_examples=10)
@given(*CASES)
def test_learn_returns_what_predict_said_a_delay_ago(seed, n, quantile, delay):
    X, y = rough(seed, n)
    mix = mixture(n, quantile, delay)
    said, returned = list(mix.predict_many(X[: delay - 1])), []
    for t in range(90):
        said += [mix.predict(x) for x in X[t + delay - 1 : t + delay]]
        returned.append(mix.learn(X[t], y[t]))
    assert said == returned == mixture(n, quantile, delay).learn_many(X, y).tolist()


@pytest.mark.parametrize(("scale", "shift"), [(1e-60, 0), (1e60, 0), (3.7, 1e4)])
@pytest.mark.parametrize("options", [{}, {"quantile": 0.9, "delay": 7}])
def test_units_do_not_matter(scale, shift, options):
    X, y = rough(1, 5)
    plain, moved = (
        mixture(5, **options).learn_many(a * X + b, a * y + b, output="shares")
        for a, b in ((1, 0), (scale, shift))
    )
    np.testing.assert_allclose(moved, plain, atol=1e-7)


def test_it_finds_the_best_blend_and_the_quantile():
    assert rmse(*stream(errors=np.ones(10)), slice(500, None)) < 1.05 / np.sqrt(10)
    y = stream()[1]
    predictions = mixture(2, 0.9).learn_many(np.tile([-3, 3], (4000, 1)), y)
    assert np.mean(y <= predictions) == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("factors", [(1, 1, 30), (1, 1, 1000), (1, 1000, 1e200)])
@pytest.mark.parametrize("delay", [1, 48])
def test_experts_in_the_wrong_units_get_no_share(factors, delay):
    X, y = stream()
    assert rmse(X * factors, y, slice(500, None), delay=delay) < 0.105


@pytest.mark.parametrize("row", [0, 1, 2000])
@pytest.mark.parametrize("value", [1e4, -1e300])
def test_a_wild_forecast_does_no_lasting_harm(row, value):
    X, y = stream()
    X[row, 0] = value
    assert rmse(X, y, slice(max(row, 100), row + 600)) < 0.12


@pytest.mark.parametrize("label", [1e6, 1e300])
def test_a_wild_label_does_no_lasting_harm(label):
    X, y = stream()
    y[2000] = label
    assert rmse(X, y, slice(2001, 2300)) < 0.12
    X[3000, 0] = 1e4
    assert rmse(X, y, slice(2001, None)) < 0.12


@pytest.mark.parametrize("forecasts", [[9, 11, 1e4], [9, 10, None, 11, -1e4], [-1e4, 1e4 + 20]])
def test_a_wild_forecast_is_left_out_before_any_label(forecasts):
    assert egd.Mixture().predict(forecasts) == pytest.approx(10)


def test_rare_spikes_that_one_expert_foresees_are_kept_after_the_first():
    X, y = stream()
    X[1000::1000, 0] = y[1000::1000] = 1e4
    assert rmse(X, y, slice(2000, None, 1000)) < 1000


@pytest.mark.parametrize(("noise", "error"), [(0.01, 0), (0.1, 0), (1, 0), (1, 0.1)])
@pytest.mark.parametrize("leaders", [1, 2])
def test_a_spike_that_only_the_leaders_foresee_is_kept(noise, error, leaders):
    rng = np.random.default_rng(0)
    y, flat = rng.normal(10, noise, 500), [10, 10.1, 9.8][: leaders + 1]
    mix = egd.Mixture()
    mix.learn_many(np.c_[rng.normal(y, error, (leaders, 500)).T, np.tile(flat, (500, 1))], y)
    assert mix.predict([100] * leaders + flat) > 90
    assert mix.predict([1e9] * leaders + flat) < 11
    assert mix.predict([10] * leaders + [*flat[1:], 1000]) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("delay", [1, 48])
def test_with_a_third_of_the_forecasts_missing_it_nears_the_best_shares(delay):
    X, y = stream(errors=(errors := np.geomspace(0.3, 3, 8)))
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    least = np.sqrt(np.mean(1 / (~np.isnan(X) @ errors**-2)[500:]))
    assert rmse(X, y, slice(500, None), delay=delay) < 1.1 * least


def test_a_jump_that_most_experts_foresee_is_not_wild():
    X, y = stream(500, errors=(0.1, 0.1, 1))
    mix = egd.Mixture(3)
    mix.learn_many(X, y)
    assert mix.predict([1e6, 1e6, 0]) > 0.9e6


@pytest.mark.parametrize("error", [0.1, 0])
def test_a_leader_who_breaks_late_is_dropped(error):
    X, y = stream(100_300, errors=(error, 1, 1))
    X[100_000:, 0] += 3
    assert rmse(X, y, slice(1000, 100_000)) < 0.101
    assert rmse(X, y, slice(100_050, None)) < 0.8


def test_a_late_or_mended_expert_is_taken_up():
    X, y = stream()
    for before in np.nan, 1000:
        Z = X.copy()
        Z[:3000, 0] *= before
        assert rmse(Z, y, slice(3500, None)) < 0.11


def test_the_others_keep_their_order_while_the_leader_sleeps():
    X, y = stream(errors=(0.01, 0.3, 3))
    X[np.random.default_rng(1).random(4000) < 0.3, 0] = np.nan
    assert rmse(X, y, np.isnan(X[:, 0]) & (np.arange(4000) > 200)) < 0.32


def test_rows_in_which_all_agree_or_sleep_change_no_share():
    mix = egd.Mixture(3)
    mix.learn_many(*stream(500))
    before = mix.shares
    assert not mix.learn_many(np.zeros((20_000, 3)), np.zeros(20_000)).any()
    assert np.isnan(mix.learn([None] * 3, 0.0))
    assert mix.shares == pytest.approx(before, abs=1e-4)
