"""A mixture's forms of input, errors, checkpoints and report."""

import copy
import io
import pickle
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy.optimize import linprog, nnls

import egd

rng = np.random.default_rng(0)
Y = rng.integers(90, 110, 60).astype(float)
X = Y[:, None] + rng.integers(-4, 5, (60, 3)) * [1, 2, 3]
X[:20, 2] = X[5::7, 0] = np.nan
NAMES = ["a", "b", "c"]
FRAME = pd.DataFrame(X, columns=NAMES)
RECORDS = [row.dropna().to_dict() for _, row in FRAME.iterrows()]
FORMS = {
    "float32": X.astype(np.float32),
    "fortran": np.asfortranarray(X),
    "masked": np.ma.masked_invalid(X),
    "lists with None": np.where(np.isnan(X), None, X).tolist(),
    "decimals": [[Decimal(f) for f in row] for row in X.tolist()],
    "pandas": FRAME,
    "nullable": FRAME.astype("Int64"),
    "polars": pl.from_pandas(FRAME),
    "arrow": pa.Table.from_pandas(FRAME),
}


@pytest.mark.parametrize("experts", [3, NAMES, None])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_batch_gives_the_same(form, experts):
    mix, plain = egd.Mixture(experts), egd.Mixture(3)
    assert np.array_equal(mix.learn_many(FORMS[form], Y), plain.learn_many(X, Y))
    assert np.array_equal(mix.predict_many(FORMS[form]), plain.predict_many(X))
    assert list(mix.shares.values()) == list(plain.shares.values())


@pytest.mark.parametrize("experts", [NAMES, None])
def test_a_name_that_is_left_out_or_comes_late_is_asleep(experts):
    expected = egd.Mixture(3, delay=4).learn_many(X, Y).tolist()
    series = [row[::-1].dropna() for _, row in FRAME.iterrows()]
    for rows in RECORDS, FRAME.astype("Float64").to_dict("records"), series:
        mix = egd.Mixture(experts, delay=4)
        assert list(map(mix.learn, rows, Y)) == pytest.approx(expected)
        assert egd.Mixture(experts, delay=4).learn_many(rows, Y) == pytest.approx(expected)
        assert sorted(mix.shares) == NAMES
        assert sum(mix.shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("experts", [3, NAMES, None])
def test_columns_are_matched_by_name(experts):
    mix = egd.Mixture(experts)
    mix.learn_many(FRAME, Y)
    assert np.array_equal(mix.predict_many(FRAME[["c", "a", "b"]]), mix.predict_many(X))
    assert mix.predict(FRAME.iloc[-1, ::-1]) == mix.predict(X[-1])


def test_a_mixture_without_experts_predicts_from_any_names_and_keeps_none():
    mix = egd.Mixture()
    assert mix.predict({"a": 100, "b": 100, "c": 100}) == 100
    assert mix.predict_many([{"a": 1, "b": 3}, {}]) == pytest.approx([2, np.nan], nan_ok=True)
    assert (mix.experts, mix.shares, mix.n_seen) == ((), {}, 0)


@pytest.mark.parametrize(
    ("experts", "call", "message"),
    [
        (NAMES, lambda m: m.learn(np.array([1, np.inf, 3]), 1), "infinity from the expert 'b'"),
        (None, lambda m: m.learn({"new": -np.inf}, 1), "infinity from the expert 'new'"),
        (None, lambda m: m.learn({"new": 1}, np.nan), "y must be finite"),
        (None, lambda m: m.learn({"new": 1}, None), "y must hold real numbers"),
        (None, lambda m: m.learn({"new": "1"}, 1), "got strings"),
        (None, lambda m: m.learn({"new": [1, 2]}, 1), "'new' must be one number"),
        (None, lambda m: m.learn([1, 2], 1), r"shape \(3,\), got \(2,\)"),
        (NAMES, lambda m: m.predict({"d": 1}), "'d', but the experts are 'a', 'b', 'c'"),
        (NAMES, lambda m: m.learn_many([{"a": 1}, {"d": 1}], [1, 2]), "row 1 of X has 'd'"),
        (NAMES, lambda m: m.learn_many(FRAME.assign(d=1), Y), "X has 'd'"),
        (None, lambda m: m.learn_many([{"d": 1}, {"d": np.inf}], [1, 2]), "'d' in row 1"),
        (None, lambda m: m.learn_many(FRAME.assign(d=1), Y[1:]), "y has length 59"),
        (None, lambda m: m.learn_many(FRAME.assign(d="x"), Y), r"X\['d'\] must hold real"),
        (None, lambda m: m.learn_many(FRAME[["a", "a"]], Y), "'a' twice"),
        (None, lambda m: m.learn_many(FRAME, pd.Series(Y)[::-1]), "index"),
        (None, lambda m: m.report(FRAME, pd.Series(Y)[::-1]), "index"),
        (3, lambda m: m.learn_many(X, [*Y[1:], np.nan]), "nan in row 59"),
        (3, lambda m: m.learn_many(FRAME[["a", "b"]], Y), r"shape \(rows, 3\)"),
        (3, lambda m: m.learn_many(X, Y, output="weights"), "output must be one of"),
        (3, lambda m: m.report(X * np.nan, Y), "nothing to report"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(experts, call, message):
    mix = egd.Mixture(experts)
    mix.learn_many(FRAME, Y)
    before = pickle.dumps(mix)
    with pytest.raises((TypeError, ValueError), match=message):
        call(mix)
    assert pickle.dumps(mix) == before


@pytest.mark.parametrize(
    "settings",
    [
        *({"experts": e} for e in (0, True, [], ["a", "a"], "ab", {"a"}, [None], 2.0)),
        *({"delay": d} for d in (0, 1.5)),
        *({"loss": "huber"}, {"quantile": 0.9}, {"quantile": 1, "loss": "quantile"}),
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        egd.Mixture(**settings)


def test_a_name_that_was_never_learned_from_has_no_share():
    mix = egd.Mixture()
    mix.learn_many(FRAME.assign(idle=np.nan), Y)
    row, strays = RECORDS[-1], {"store_id": 7, "city": "Oslo", "idle": 99.0}
    expected = mix.predict(row)
    assert mix.predict(row | strays) == mix.predict(pd.Series(row | strays)) == expected
    assert mix.predict_many([row | strays]) == [expected]
    assert np.array_equal(mix.predict_many(FRAME.assign(**strays)), mix.predict_many(FRAME))
    assert np.isnan(mix.predict({"a": None, "store_id": 7}))
    assert mix.learn(row | {"new": 99}, Decimal(100)) == expected
    assert mix.shares["new"] > 0.1


def test_one_duplicate_among_many_experts_gives_a_short_message():
    names = [*range(100_000), 77]
    for call in lambda: egd.Mixture(names), lambda: egd.Mixture().learn(pd.Series(1.0, names), 1):
        with pytest.raises(ValueError, match=r"^.{0,80}77.{0,80}$"):
            call()


@pytest.mark.parametrize("value", [np.inf, 1e308, -50.0, 5e-324])
@pytest.mark.parametrize("name", ["weights", "priors", "top_weights", "rule", "top_rule", "counts"])
def test_a_checkpoint_with_impossible_numbers_is_refused(name, value, tmp_path):
    mix = egd.Mixture(3)
    mix.learn_many(X, Y)
    mix.save(path := tmp_path / "mix.npz")
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {name: np.full_like(arrays[name], value)})
    with pytest.raises(ValueError, match=f"'{name}' holds numbers that are out of range"):
        egd.load(path)


def through_a_file(mix):
    mix.save(file := io.BytesIO())
    return egd.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("clone", [through_a_file, copy.copy, copy.deepcopy])
@pytest.mark.parametrize(("experts", "rows"), [(None, 0), (None, 13), (NAMES, 30)])
def test_a_copy_goes_on_exactly(clone, experts, rows):
    mix = egd.Mixture(experts, loss="quantile", quantile=0.7, delay=5)
    mix.learn_many(RECORDS[:rows], Y[:rows])
    twin = clone(mix)
    assert repr(twin) == repr(mix)
    assert (twin.loss, twin.quantile, twin.delay, twin.n_seen) == ("quantile", 0.7, 5, rows)
    rest = RECORDS[rows:], Y[rows:]
    assert np.array_equal(twin.learn_many(*rest), mix.learn_many(*rest))
    with pytest.raises(AttributeError, match="delay cannot be changed"):
        twin.delay = 1


def test_threads_take_turns():
    mix, alone, batch = egd.Mixture(3), egd.Mixture(3), (np.tile(X, (200, 1)), np.tile(Y, 200))
    threads = [threading.Thread(target=mix.learn_many, args=batch) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
        alone.learn_many(*batch)
    assert mix.shares == alone.shares


@pytest.mark.parametrize("quantile", [None, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_the_report_has_the_losses_in_hindsight(quantile, seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=300)
    E = rng.normal(size=(300, 1)) + rng.normal(size=(300, 7)) + rng.normal(size=7)
    E[:, 5], E[:, 6] = E[:, 4], 1e4 * E[:, 6]
    mix = egd.Mixture(7, **({"loss": "quantile", "quantile": quantile} if quantile else {}))
    report = mix.report(y[:, None] + E, y)
    assert mix.n_seen == 0

    def loss(e):
        return np.maximum((1 - quantile) * e, -quantile * e) if quantile else e**2

    if quantile:
        costs = np.repeat([0, 1 - quantile, quantile], [7, 300, 300])
        rows = np.block([[E, -np.eye(300), np.eye(300)], [np.ones(7), np.zeros(600)]])
        best = linprog(costs, A_eq=rows, b_eq=np.eye(301)[-1]).x[:7]
    else:
        best = nnls(np.vstack([E, np.ones(7)]), np.eye(301)[-1])[0]
    own = loss(mix.learn_many(y[:, None] + E, y) - y)
    expected = own, loss(E.mean(1)), loss(E).mean(0).min(), loss(E @ best / best.sum())
    assert list(report.losses) == ["mixture", "uniform", "best expert", "best fixed mix"]
    assert list(report.losses.values()) == pytest.approx([np.mean(e) for e in expected])
    assert report.best_expert == loss(E).mean(0).argmin()
    assert report.regret[-1] == pytest.approx(own.sum() - loss(E).sum(0))


def test_the_report_fills_a_sleepers_gaps_with_the_mean():
    rows = [{"a": 1, "b": 3}, {}, {"b": 2, "c": 6}]
    report = egd.Mixture().report(rows, [0, 0, 0])
    assert (report.best_expert, report.losses["best expert"]) == ("b", 6.5)
    assert report.losses["uniform"] == 10
    assert report.regret[:2].tolist() == [[3, -5, 0]] * 2


@pytest.mark.parametrize(("experts", "legend"), [(3, "2"), (12, "3 others")])
def test_the_plot_has_the_shares_and_the_regrets(experts, legend):
    report = egd.Mixture().report(Y[:, None] + np.arange(experts), Y)
    ax = Figure().subplots()
    assert report.plot(ax) is ax
    assert ax.get_legend_handles_labels()[1][-1] == legend
    drawn = {line.get_ydata()[-1] for line in ax.figure.axes[1].lines}
    assert drawn == {0, *report.regret[-1]}
