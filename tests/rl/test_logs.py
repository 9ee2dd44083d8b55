"""Learning from logged transitions: `learn_many` for control, and rows that are not one path."""

import contextlib
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pairs import assert_identical, unchanged

import egd

N, ROWS = 6, 300
CONTROL = [egd.Sarsa, egd.QLearning, egd.ExpectedSarsa]


def log(seed=0):
    """Return the arguments of `learn_many`, and its keywords, for episodes on one path."""
    rng = np.random.default_rng(seed)
    states = rng.uniform(-1, 1, (ROWS + 1, N)) * (rng.random((ROWS + 1, N)) < 0.6)
    actions = rng.integers(3, size=ROWS + 1)
    ends = {name: rng.random(ROWS) < 0.05 for name in ("terminated", "truncated")}
    return [states[:-1], actions[:-1], rng.normal(size=ROWS), states[1:], actions[1:]], ends


@contextlib.contextmanager
def silent():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "a state is not")
        yield


@pytest.mark.parametrize("kind", CONTROL)
@pytest.mark.parametrize(
    ("updater", "settings"),
    [(egd.EG(), {"gamma": 0.9}), (egd.EG(), {"average_reward": True}), (egd.GD(0.05), {})],
    ids=["auto", "average", "numeric"],
)
def test_learn_many_equals_a_loop(kind, updater, settings):
    columns, ends = log()
    batched, looped = (kind(N, 3, updater, epsilon=0.1, **settings) for _ in range(2))
    with silent():
        errors = batched.learn_many(*columns, **ends)
        expected = [
            looped.learn(*(c[t] for c in columns), **{name: ends[name][t] for name in ends})
            for t in range(ROWS)
        ]
    assert_identical(errors, expected)
    assert_identical(batched.weights.value, looped.weights.value)
    assert batched.reward_rate == looped.reward_rate


@pytest.mark.parametrize("filler", [None, -1, np.nan, 99])
@pytest.mark.parametrize("form", [list, pd.Series])
def test_what_follows_a_termination_may_be_anything(filler, form):
    columns, ends = log()
    expected = egd.Sarsa(N, 3).learn_many(*columns, **ends)
    over = ends["terminated"]
    columns[3] = [None if end else state for state, end in zip(columns[3], over, strict=True)]
    columns[4] = form([filler if end else a for a, end in zip(columns[4], over, strict=True)])
    assert_identical(egd.Sarsa(N, 3).learn_many(*columns, **ends), expected)


@pytest.mark.parametrize("kind", CONTROL)
@pytest.mark.parametrize("lam", [0.0, 0.9])
def test_next_actions_are_needed_where_learn_needs_them(kind, lam):
    columns, agent = log()[0], kind(N, 3, lam=lam)
    if kind is egd.ExpectedSarsa or (kind is egd.QLearning and not lam):
        assert_identical(agent.learn_many(*columns[:4]), kind(N, 3, lam=lam).learn_many(*columns))
    else:
        with unchanged(agent), pytest.raises(TypeError, match="next_actions must be given"):
            agent.learn_many(*columns[:4])


@pytest.mark.parametrize(
    ("column", "value", "error", "message"),
    [
        (0, np.nan, ValueError, "states"),
        (1, 3, IndexError, r"^actions must be in \[0, 3\), got 3 in row 200"),
        (1, 0.5, TypeError, "actions must be integers, got 0.5 in row 200"),
        (2, np.inf, ValueError, "rewards"),
        (3, np.nan, ValueError, "next_states"),
        (4, -1, IndexError, "next_actions.*row 200"),
        (4, np.nan, TypeError, "next_actions.*row 200"),
    ],
)
def test_a_bad_log_is_refused_whole(column, value, error, message):
    columns, agent = log()[0], egd.Sarsa(N, 3)
    columns[column] = columns[column].astype(float)
    columns[column][200] = value
    with unchanged(agent), pytest.raises(error, match=message):
        agent.learn_many(*columns)
    columns = log()[0]
    columns[column] = columns[column][1:]
    with unchanged(agent), pytest.raises(ValueError):
        agent.learn_many(*columns)


@pytest.mark.parametrize("name", ["rewards", "terminated", "gamma", "rho"])
@pytest.mark.parametrize("counts", [(), (1,)])
def test_a_column_whose_index_is_in_another_order_is_refused(name, counts):
    states, td = pd.DataFrame(np.eye(N)), (egd.Horde if counts else egd.TD)(N, *counts, lam=0.0)
    given = {"rewards": pd.Series(np.ones(N)), name: pd.Series(np.arange(N) % 2)[::-1]}
    rewards = given.pop("rewards")
    with unchanged(td), pytest.raises(ValueError, match="in another order"):
        td.learn_many(states, rewards, states, **given)


def test_states_may_be_looked_up_in_a_table_by_their_labels():
    table, path = pd.DataFrame(np.eye(3)), [0, 1, 2, 0]
    errors = egd.TD(3).learn_many(table.loc[path[:-1]], [1, 2, 3], table.loc[path[1:]])
    assert_identical(
        errors, egd.TD(3).learn_many(np.eye(3)[path[:-1]], [1, 2, 3], np.eye(3)[path[1:]])
    )


@pytest.mark.parametrize("batched", [False, True])
def test_a_reward_may_be_a_decimal(batched):
    x, found = np.ones(N), []
    for reward in 2.5, Decimal("2.5"):
        for learner, row in [
            (egd.TD(N), (x, reward, x)),
            (egd.Horde(N, 2), (x, [reward, 1], x)),
            (egd.Sarsa(N, 3), (x, 0, reward, x, 0)),
        ]:
            errors = learner.learn_many(*([c] for c in row)) if batched else learner.learn(*row)
            found.append(np.ravel(errors)[0])
    assert found == [2.5] * 6


def test_an_overflow_keeps_the_rows_before_it():
    columns, agent = log()[0], egd.Sarsa(N, 3, egd.GD(0.05))
    columns[2][200] = 1e308
    with pytest.raises(egd.DivergenceError, match="row 200") as caught:
        agent.learn_many(*columns)
    assert caught.value.completed == 200
    assert agent.learn_many(*(column[:0] for column in columns)).shape == (0,)


def teach(learner, rows, batched, **keywords):
    states, actions, rewards, next_states, next_actions = (c[rows] for c in log()[0])
    columns = states, rewards, next_states
    if isinstance(learner, egd.Sarsa):
        columns = states, actions, rewards, next_states, next_actions
    elif isinstance(learner, egd.Horde):
        columns = states, np.column_stack([rewards, rewards]), next_states
    if batched:
        return learner.learn_many(*columns, **keywords)
    return np.array([learner.learn(*row, **keywords) for row in zip(*columns, strict=True)])


BUILDERS = {
    "TD": lambda **settings: egd.TD(N, gamma=0.9, **settings),
    "Horde": lambda **settings: egd.Horde(N, 2, gamma=[0.0, 0.9], **settings),
    "Sarsa": lambda **settings: egd.Sarsa(N, 3, gamma=0.9, **settings),
}
SHUFFLED = np.random.default_rng(0).permutation(ROWS)


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
def test_shuffled_rows_warn_once_and_are_learned_all_the_same(build):
    errors = []
    for batched in False, True:
        learner = build()
        with pytest.warns(UserWarning, match=r"not the last next_state.*lam=0") as caught:
            errors.append([teach(learner, SHUFFLED, batched) for _ in range(2)])
        assert [w.filename for w in caught if "next_state" in str(w.message)] == [__file__]
    assert_identical(*errors)


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
@pytest.mark.parametrize("batched", [False, True])
def test_there_is_no_warning_where_no_trace_crosses_a_break(build, batched):
    with silent():
        teach(build(lam=0.0), SHUFFLED, batched)
        teach(build(), SHUFFLED, batched, truncated=True)
        learner = build()
        teach(learner, slice(100), batched)
        teach(learner, slice(100, 200), not batched)
        learner.reset_traces()
        teach(learner, slice(50), batched)
    with pytest.warns(UserWarning, match="not the last next_state"):
        teach(learner, slice(51, 52), batched)


def test_a_ratio_or_a_discount_of_0_ends_a_path_and_float32_does_not():
    td, (a, b, c) = egd.TD(N), log()[0][0][:3]
    with silent():
        td.learn(a, 1.0, b, gamma=0.0)
        td.learn(c, 1.0, a)
        td.learn(a.astype(np.float32), 1.0, b, rho=0.0)
        td.learn(c, 1.0, a)
        td.learn(a.astype(np.float32), 1.0, b)
