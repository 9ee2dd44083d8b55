"""A bad input is refused with the right error, by name and row, and changes nothing."""

import numpy as np
import pairs
import pandas as pd
import pytest
import scipy.sparse
from pairs import assert_identical, unchanged

import egd
from egd import Sparse

EG = pairs.updater("eg")
GOOD = [0.5, 0.25]
BAD_VECTORS = {
    "nan": ([0, np.nan], ValueError, "nan"),
    "infinity": ([-np.inf, 0], ValueError, "-inf"),
    "short": ([1.0], ValueError, "2"),
    "long": ([1.0, 2.0, 3.0], ValueError, "3"),
    "complex": ([1j, 0], TypeError, "complex"),
    "strings": (["1", "2"], TypeError, "strings"),
    "none": ([None, 1.0], TypeError, "None"),
    "masked": (np.ma.array([1.0, 2.0], mask=[0, 1]), ValueError, "masked"),
}
BAD_SPARSE_ROWS = {
    "high index": (Sparse([0, 2]), IndexError, "2"),
    "negative index": (Sparse([-1]), IndexError, "-1"),
    "scipy nan": (scipy.sparse.csr_array([[0, np.nan]]), ValueError, "nan"),
    "scipy shape": (scipy.sparse.csr_array([[1, 2, 3]]), ValueError, "3"),
    "scipy complex": (scipy.sparse.csr_array([[1j, 0]]), TypeError, "complex"),
}
BAD_ROWS = BAD_VECTORS | BAD_SPARSE_ROWS
BAD_NUMBERS = {
    "nan": (np.nan, ValueError, "nan"),
    "infinity": (float("inf"), ValueError, "inf"),
    "two": ([1.0, 2.0], ValueError, ""),
    "complex": (1j, TypeError, "complex"),
    "string": ("1", TypeError, "strings"),
    "none": (None, TypeError, "None"),
    "masked": (np.ma.masked, ValueError, "masked"),
}


def cases(table):
    return pytest.mark.parametrize(("bad", "error", "word"), table.values(), ids=table)


def refused(learner, error, message, call, *arguments, **options):
    with unchanged(learner), pytest.raises(error, match=message):
        call(*arguments, **options)


def supervised(updater=EG):
    return [
        egd.LinearRegressor(2, updater),
        egd.LinearClassifier(2, updater),
        egd.Network((2, 2, 1), updater, seed=0),
    ]


def traced(features=2):
    """Return a TD learner and an agent, each with live traces and pending steps."""
    td, agent = egd.TD(features, EG), egd.Sarsa(features, 3, EG, epsilon=0.5)
    td.learn(GOOD, 1.0, GOOD)
    agent.learn(GOOD, 0, 1.0, GOOD, 0)
    return td, agent


def check_states(features, bad, error, word):
    td, agent = traced(features)
    state, next_state = rf"\bstate\b.*{word}", f"next_state.*{word}"
    refused(td, error, state, td.learn, bad, 1.0, GOOD)
    refused(td, error, next_state, td.learn, GOOD, 1.0, bad)
    refused(td, error, next_state, td.learn, GOOD, 1.0, bad, truncated=True)
    refused(td, error, state, td.predict, bad)
    refused(agent, error, state, agent.act, bad)
    refused(agent, error, next_state, agent.learn, GOOD, 1, 1.0, bad, 1)
    good, spoiled, rewards = [GOOD] * 40, [*[GOOD] * 39, bad], np.ones(40)
    for name, batches in [("states", (spoiled, good)), ("next_states", (good, spoiled))]:
        message = rf"(?=.*\b{name})(?=.*row 39).*{word}"
        refused(td, error, message, td.learn_many, batches[0], rewards, batches[1])


@cases(BAD_ROWS)
def test_a_bad_feature_vector_in_td_learning(bad, error, word):
    check_states(2, bad, error, word)


@cases(BAD_VECTORS)
def test_a_bad_state_for_a_tile_coder(bad, error, word):
    check_states(egd.TileCoder([0, 0], [1, 1]), bad, error, word)


@cases(BAD_ROWS)
def test_a_bad_example(bad, error, word):
    for model in supervised():
        refused(model, error, rf"\bx\b.*{word}", model.learn, bad, 1)
        refused(model, error, rf"\bx\b.*{word}", model.predict, bad)
        for rows in (3, 40):
            X, message = [*[GOOD] * rows, bad], rf"(?=.*\bX\b)(?=.*row {rows}).*{word}"
            refused(model, error, message, model.learn_many, X, np.ones(rows + 1))
            refused(model, error, message, model.predict_many, X)


@pytest.mark.parametrize("name", pairs.RULES)
@pytest.mark.parametrize("form", [np.array, np.float32, pd.DataFrame, scipy.sparse.coo_array])
def test_a_nan_in_the_last_row_undoes_the_whole_batch(name, form):
    X = np.random.default_rng(0).random((200, 2))
    spoiled = np.vstack([X, [0, np.nan]])
    model, twin = (egd.LinearRegressor(2, pairs.updater(name)) for _ in range(2))
    weights = np.append(np.ones(200), 0)
    for _ in range(2):
        with unchanged(model), pytest.raises(ValueError, match=r"X.*nan in row 200"):
            model.learn_many(form(spoiled), np.ones(201), sample_weight=weights)
        assert_identical(model.learn_many(X, X[:, 0]), twin.learn_many(X, X[:, 0]))


def test_a_nan_after_a_row_that_diverges_is_still_refused_whole():
    X, y = np.ones((50, 2)), np.where(np.arange(50) == 20, 1e9, 1.0)
    X[49, 0] = np.nan
    model = egd.LinearRegressor(2, EG)
    refused(model, ValueError, "row 49", model.learn_many, X, y)


@cases(BAD_NUMBERS)
def test_a_bad_number(bad, error, word):
    (td, agent), model = traced(), egd.LinearRegressor(2, EG)
    refused(td, error, f"reward.*{word}", td.learn, GOOD, bad, GOOD)
    refused(agent, error, f"reward.*{word}", agent.learn, GOOD, 0, bad, GOOD, 0)
    refused(model, error, f"^y .*{word}", model.learn, GOOD, bad)
    refused(model, error, f"sample_weight.*{word}", model.learn, GOOD, 1, sample_weight=bad)


@cases({name: case for name, case in BAD_NUMBERS.items() if name not in ("two", "masked")})
def test_a_bad_number_in_a_batch(bad, error, word):
    (td, _), model = traced(), egd.LinearRegressor(2, EG)
    X, good, spoiled = [GOOD] * 3, [1, 1, 1], [1, 1, bad]
    message = f".*{word}.*row 2"
    refused(td, error, "^rewards" + message, td.learn_many, X, spoiled, X)
    refused(td, error, "^truncated" + message, td.learn_many, X, good, X, truncated=spoiled)
    refused(model, error, "^y" + message, model.learn_many, X, spoiled)
    refused(
        model, error, "^sample_weight" + message, model.learn_many, X, good, sample_weight=spoiled
    )


def test_numbers_out_of_range():
    (td, _), model = traced(), egd.LinearRegressor(2, EG)
    refused(td, ValueError, "gamma.*1.5", td.learn, GOOD, 1, GOOD, gamma=1.5)
    refused(td, ValueError, "gamma.*-1", td.learn, GOOD, 1, GOOD, gamma=-1.0)
    refused(td, ValueError, "terminated", td.learn, GOOD, 1, GOOD, terminated=0.5)
    refused(td, ValueError, "terminated.*row 0", td.learn_many, [GOOD], [1], [GOOD], terminated=[2])
    refused(model, ValueError, "sample_weight.*-1", model.learn, GOOD, 1, sample_weight=-1.0)
    refused(
        model,
        ValueError,
        "weight.*row 1",
        model.learn_many,
        [GOOD] * 2,
        [1, 1],
        sample_weight=[1, -1],
    )


@pytest.mark.parametrize(
    ("bad", "error"),
    [(3, IndexError), (-1, IndexError), (2**70, IndexError), (1.0, TypeError), (None, TypeError)],
)
@pytest.mark.parametrize("kind", [egd.Sarsa, egd.QLearning])
def test_a_bad_action(kind, bad, error):
    agent = kind(2, 3, EG)
    agent.learn(GOOD, 0, 1.0, GOOD, 0)
    refused(agent, error, "^action", agent.learn, GOOD, bad, 1.0, GOOD, 0)
    refused(agent, error, "^next_action", agent.learn, GOOD, 0, 1.0, GOOD, bad)


def test_a_tabular_state_out_of_range():
    td = egd.TD(egd.OneHot(3), EG)
    td.learn(0, 1.0, 1)
    refused(td, IndexError, "next_state.*3", td.learn, 1, 1.0, 3)
    refused(td, IndexError, "row 1 of states.*-1", td.learn_many, [0, -1], [1, 1], [0, 0])


class Echo:
    n_features = 5

    def __call__(self, state):
        return state


@pytest.mark.parametrize(
    ("active", "error"), [([5], IndexError), ([0.5], TypeError), (None, TypeError)]
)
def test_a_users_features_that_return_nonsense(active, error):
    td = egd.TD(Echo(), EG)
    td.learn([0], 1.0, [0])
    refused(td, error, "next_state", td.learn, [0], 1.0, active)
    refused(td, error, "row 1", td.learn_many, [[0], active], [1, 1], [[0], [0]])


@pytest.mark.parametrize("label", [2, "0", None, np.nan, (0, 1)])
def test_an_unknown_label(label):
    model = egd.LinearClassifier(2, EG)
    refused(model, ValueError, "^y .*classes", model.learn, GOOD, label)
    refused(model, ValueError, "^y .*row 2.*classes", model.learn_many, [GOOD] * 3, [0, 1, label])


def test_a_masked_target():
    y = np.ma.array([0, 1, 1], mask=[0, 0, 1])
    for model in supervised():
        refused(model, ValueError, "^y .*masked.*row 2", model.learn_many, [GOOD] * 3, y)
        refused(model, ValueError, "^y .*masked", model.learn, GOOD, y[2])


def test_lengths_that_differ():
    X, (td, _) = [GOOD] * 3, traced()
    for model in supervised():
        refused(model, ValueError, "^y .*row 2", model.learn_many, X, [1, 1])
        refused(model, ValueError, "^y .*row 3", model.learn_many, X, [1, 1, 1, 1])
        refused(
            model, ValueError, "^sample_weight", model.learn_many, X, [1] * 3, sample_weight=[1]
        )
    refused(td, ValueError, "^rewards.*row 2", td.learn_many, X, [1, 1], X)
    refused(td, ValueError, "^next_states.*row 2", td.learn_many, X, [1, 1, 1], X[:2])
    refused(td, ValueError, "^terminated", td.learn_many, X, [1, 1, 1], X, terminated=[True])


@pytest.mark.parametrize(
    ("X", "error", "word"),
    [
        (GOOD, ValueError, "shape"),
        (np.ones((2, 2, 2)), ValueError, "shape"),
        (np.ones((2, 2), complex), TypeError, "complex"),
        (np.ma.array(np.ones((2, 2)), mask=[[0, 0], [0, 1]]), ValueError, "masked.*row 1"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), TypeError, "strings"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None])}), (TypeError, ValueError), "row 1"),
        (scipy.sparse.csr_array(np.ones((2, 3))), ValueError, "shape"),
        (Sparse([0]), TypeError, "list"),
        (None, TypeError, "None"),
    ],
)
def test_a_batch_of_the_wrong_kind(X, error, word):
    model = egd.LinearRegressor(2, EG)
    refused(model, error, f"^X .*{word}", model.learn_many, X, [1, 1])


@pytest.mark.parametrize("X", [[], np.empty((0, 2)), scipy.sparse.csr_array((0, 2))])
def test_an_empty_batch_does_nothing(X):
    td = traced()[0]
    for model in supervised():
        with unchanged(model):
            assert model.learn_many(X, []).shape == model.predict_many(X).shape == (0,)
    with unchanged(td):
        assert td.learn_many(X, [], X).shape == td.predict_many(X).shape == (0,)
