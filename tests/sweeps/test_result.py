import pickle
import statistics

import numpy as np
import pytest
from scipy import stats

import egd


def run(function, grid, seeds=3):
    return egd.sweep(function, grid, seeds=seeds, n_jobs=1)


def loss(rate, rule="a", seed=0):
    if rate == 10 and rule == "a":
        if seed == 1:
            raise egd.DivergenceError
        return -100.0
    return rate + seed**2 + (rule == "b")


@pytest.fixture
def result():
    return run(loss, {"rate": [1, 0.1, 10], "rule": ["a", "b"]})


def test_a_diverged_run_is_not_averaged_away(result):
    np.testing.assert_allclose(result.mean() - 5 / 3, [[1, 2], [0.1, 1.1], [np.nan, 11]])
    sem = statistics.stdev([0, 1, 4]) / 3**0.5
    np.testing.assert_allclose(result.sem(), [[sem, sem], [sem, sem], [np.nan, sem]])
    assert "1 of 18 runs diverged" in repr(result)


def test_a_diverged_point_is_never_best(result):
    assert result.best() == {"rate": 0.1, "rule": "a"}
    assert result.best(maximize=True) == {"rate": 10, "rule": "b"}


@pytest.mark.parametrize("maximize", [False, True])
def test_nan_and_infinity_are_never_best(maximize):
    result = run(lambda x, seed: x, {"x": [np.nan, np.inf, -np.inf, 2.0]})
    assert result.best(maximize) == {"x": 2.0}
    assert not result.diverged.any()


def test_array_outputs_are_ranked_by_their_mean():
    assert run(lambda x, seed: [x, -3 * x], {"x": [1, 2]}).best() == {"x": 2}


def test_there_is_no_best_when_all_diverge():
    result = run(loss, {"rate": [10]}, seeds=[1])
    assert result.values.shape == (1, 1) and np.isnan(result.sem()).all()
    with pytest.raises(ValueError, match="1 of 1 diverged"):
        result.best()


def test_a_result_can_be_pickled(result):
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_long_table_is_cut():
    assert repr(run(lambda x, seed: x, {"x": range(100)})).endswith("60 more points")


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().subplots()


def test_numbers_are_plotted_against_the_longest_axis(result, ax):
    assert result.plot(ax=ax) is ax
    first, crosses, second = ax.lines
    assert (ax.get_xlabel(), ax.get_xscale()) == ("rate", "log")
    assert first.get_label() == "rule=a (1 of 9 runs diverged)"
    assert crosses.get_xdata().tolist() == [10]
    assert second.get_xdata().tolist() == [0.1, 1, 10]
    np.testing.assert_allclose(second.get_ydata(), result.mean()[[1, 0, 2], 1])


def test_any_argument_can_be_the_horizontal_axis(result, ax):
    result.plot("rule", ax=ax)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["a", "b"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), result.mean()[1])
    with pytest.raises(ValueError, match="x must be"):
        result.plot("other")


def test_every_plot_draws_on_the_current_axes_by_default(result, ax, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("matplotlib.pyplot"), "gca", lambda: ax)
    assert result.plot() is egd.History([1], [2.0]).plot() is ax
    assert len(ax.lines) == 4


def test_vectors_are_plotted_as_curves(ax):
    run(lambda x, seed: [x, seed, 0], {"x": [4, 5]}).plot(ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[4, 1, 0], [5, 1, 0]]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].min() == pytest.approx(
        1 - 4.30265 / 3**0.5, 1e-5
    )


@pytest.mark.parametrize("seeds", [2, 3, 5, 10, 30, 2000])
def test_the_margin_is_students(seeds):
    result = run(lambda seed: np.sin(seed), {}, seeds)
    low, high = stats.ttest_1samp(result.values, 0).confidence_interval()
    assert result.margin() == pytest.approx((high - low) / 2, rel=1e-5)


@pytest.mark.parametrize(("lines", "length"), [(2, 1), (3, 200), (14, 30), (100, 60)])
def test_a_legend_stays_inside_its_axes(ax, lines, length):
    names = [f"{number} " + "word " * (length // 5) for number in range(lines)]
    run(lambda name, fixed, seed: [seed, 1], {"name": names, "fixed": [1]}).plot(ax=ax)
    ax.figure.draw_without_rendering()
    room, legend = ax.get_window_extent(), ax.get_legend()
    assert all(room.contains(*corner) for corner in legend.get_window_extent().corners())
    assert "fixed" not in legend.get_texts()[0].get_text()


def balancing(skill, seed):
    """Twelve steps in episodes of ``skill`` steps, with a reward of 1 for each."""
    if skill == 0:
        raise egd.DivergenceError
    return egd.History([skill] * (12 // skill), [skill] * (12 // skill))


def test_a_history_gives_its_returns_and_the_highest_are_best():
    result = run(balancing, {"skill": [4, 6, 0, 3]})
    nan = np.nan
    expected = [[4, 4, 4, nan], [6, 6, nan, nan], [nan] * 4, [3] * 4]
    np.testing.assert_array_equal(result.mean(), expected)
    assert result.best() == {"skill": 6}
    assert result.best(maximize=False) == {"skill": 3}
    assert result.histories[1, 2].steps.tolist() == [6, 6] and result.histories[2, 0] is None
    np.testing.assert_array_equal(result.by_steps(4)[:2, 0], [[4, 4, 4], [nan, 6, 6]])
    assert "\n    6     6    0" in repr(pickle.loads(pickle.dumps(result)))


def test_histories_of_unequal_lengths_are_plotted_against_steps(ax):
    run(balancing, {"skill": [4, 6, 0]}).plot(ax=ax)
    assert ax.get_xlabel() == "step"
    assert ax.lines[0].get_xydata().tolist() == [[6, 4], [12, 4]]
    assert run(balancing, {"skill": [4]}).plot(ax=ax).get_xlabel() == "episode"
    assert run(balancing, {"skill": [4]}).plot("steps", ax=ax).get_xlabel() == "step"


def test_windows_without_episodes_are_plotted_as_rates(ax):
    result = run(lambda x, seed: egd.History([10, 5], [x, x], window=10), {"x": [1, 2]})
    assert result.plot(ax=ax).lines[1].get_ydata() == pytest.approx([0.2, 0.4])
    assert result.best() == {"x": 2}


def test_only_histories_have_steps(result):
    with pytest.raises(ValueError, match="History"):
        result.by_steps(10)
    with pytest.raises(ValueError, match="History"):
        result.plot("steps")
    with pytest.raises(ValueError, match="a History with x=1"):
        run(lambda x, seed: egd.History([1], [1]) if x else [1.0], {"x": [0, 1]})
