"""Learning curves against steps."""

import itertools
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pairs import assert_identical

import egd


def trained(lengths, **options):
    """Return the history of episodes of these lengths, which pay 1 a step."""
    ends = (t == length - 1 for length in lengths for t in range(length))
    env = types.SimpleNamespace(
        reset=lambda: (0, {}), step=lambda _: (0, 1.0, next(ends), False, {})
    )
    return egd.train(egd.TD(egd.OneHot(1), egd.GD(0.0)), env, **options)


def drawn(history, **options):
    ax = history.plot(pytest.importorskip("matplotlib.figure").Figure().subplots(), **options)
    return ax.lines[0].get_xydata().tolist(), ax.get_xlabel(), ax.get_ylabel()


@given(st.lists(st.integers(1, 9), max_size=20), st.integers(1, 30))
def test_by_steps_is_the_mean_of_the_episodes_that_ended_in_each_stretch(lengths, width):
    ends = list(itertools.accumulate(lengths))
    groups = [
        [number for number, end in enumerate(ends) if start < end <= start + width]
        for start in range(0, sum(lengths), width)
    ]
    expected = [np.mean(group) if group else np.nan for group in groups]
    assert_identical(egd.History(lengths, range(len(lengths))).by_steps(width), expected)


@pytest.mark.parametrize("window", [None, 4])
def test_an_episode_that_the_limit_cut_off_is_left_out(window):
    assert_identical(trained([2, 3, 6, 9], steps=12, window=window).by_steps(6), [2.5, 6])
    assert_identical(trained([2, 3, 7], steps=12, window=window).by_steps(6), [2.5, 7])


def test_a_plot_against_steps():
    assert drawn(trained([2, 3], episodes=2), x="steps") == ([[2, 2], [5, 3]], "step", "return")


def test_windows_show_the_return_where_episodes_end_although_each_step_pays_alike():
    history = trained([1, 3, 8], steps=12, window=4)
    assert drawn(history) == ([[4, 2], [12, 8]], "step", "return")
    assert drawn(history, x="episodes") == ([[1, 1], [2, 3], [3, 8]], "episode", "return")


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="width"):
        egd.History([1], [1.0]).by_steps(0)
    with pytest.raises(ValueError, match="x must be"):
        drawn(egd.History([1], [1.0]), x="time")
