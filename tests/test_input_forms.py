"""Input as people hold it gives the result of a clean array, and compiles nothing more."""

import pickle
import tempfile

import numpy as np
import pairs
import pandas as pd
import pytest
import scipy.sparse
from pairs import assert_close, assert_identical

import egd
from egd import _jit as jit

EG = pairs.updater("eg")
_rng = np.random.default_rng(0)
X = _rng.integers(2, size=(24, 3)).astype(float)  # zeros and ones, which every dtype can hold
Y = _rng.integers(2, size=24).astype(float)


def read_only(array):
    return np.frombuffer(array.tobytes()).reshape(array.shape)


def memory_map(array):
    with tempfile.TemporaryFile() as file:
        file.write(array.tobytes())
        file.flush()
        return np.memmap(file, float, "r", shape=array.shape)


def labelled(array):
    kind = pd.DataFrame if array.ndim == 2 else pd.Series
    return kind(array, index=range(len(array) + 4, 4, -1))


FORMS = {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    **{
        str(dtype): lambda array, dtype=dtype: array.astype(dtype)
        for dtype in ("int64", "uint8", "bool", "float32", "float16", ">f8", "g", "object")
    },
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "read-only": read_only,
    "unaligned": lambda a: np.frombuffer(b" " + a.tobytes(), offset=1).reshape(a.shape),
    "memory map": memory_map,
    "nothing masked": np.ma.array,
    "pandas": labelled,
    "nullable pandas": lambda array: labelled(array).astype("Int64"),
}


def regress(form):
    model = egd.LinearRegressor(3, EG)
    model.learn_many(form(X), form(Y), sample_weight=form(1 - X[:, 0] * Y))
    return [model.learn(form(X[1]), 1), model.predict(form(X[2])), *model.predict_many(form(X))]


def classify(form):
    model = egd.LinearClassifier(3, EG)
    model.learn_many(form(X), form(Y))
    return [model.predict_proba(form(X[2])), *model.predict_proba_many(form(X))]


def backpropagate(form):
    network = egd.Network((3, 2, 3), EG, seed=0)
    return [*network.learn_many(form(X), form(1 - X)), network.learn(form(X[1]), form(X[2]))]


def predict_values(form, features=3):
    td = egd.TD(features, EG)
    td.learn_many(form(X), form(Y), form(1 - X), terminated=form(X[:, 0] * Y))
    return [td.learn(form(X[1]), 1, form(X[2])), *td.predict_many(form(X))]


def code_tiles(form):
    coder = egd.TileCoder(form(np.zeros(3)), form(np.ones(3)))
    return [*predict_values(form, coder), *coder(form(X[1])), *coder.transform(form(X)).ravel()]


def tabulate(form):
    return predict_values(form, egd.OneHot((2, 2, 2)))


def step(form):
    weights = EG.init(X.shape, form(X))
    EG.step(weights, form(1 - X))
    return weights.value


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    "use", [regress, classify, backpropagate, predict_values, code_tiles, tabulate, step]
)
def test_dense_input(use, form):
    expected, builds, given = use(np.array), len(jit._bound), []

    def remembered(array):
        given.append((form(array.copy()), array))
        return given[-1][0]

    assert_identical(use(remembered), expected)
    assert len(jit._bound) == builds
    for held, original in given:
        assert_identical(np.array(held, float), original)


def scrambled(array):
    """Return a COO matrix in no order, with each entry in two parts, and with stored zeros."""
    rows, columns = np.indices(array.shape).reshape(2, -1).repeat(2, axis=1)
    order = np.random.default_rng(0).permutation(len(rows))
    values = np.outer(array, [3, -2]).ravel()
    return scipy.sparse.coo_array((values[order], (rows[order], columns[order])), array.shape)


def scrambled_csr(array, index_type=np.int32):
    coo = scrambled(array)
    order = np.argsort(coo.row, kind="stable")
    bounds = np.arange(len(array) + 1, dtype=index_type) * 2 * array.shape[1]
    parts = coo.data[order], coo.col[order].astype(index_type), bounds
    return scipy.sparse.csr_array(parts, array.shape)


SPARSE_FORMS = {
    "csr_matrix": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "lil": scipy.sparse.lil_array,
    "float32": lambda array: scipy.sparse.csr_array(array, dtype=np.float32),
    "bool": lambda array: scipy.sparse.csr_array(array, dtype=bool),
    "scrambled coo": scrambled,
    "scrambled csr": scrambled_csr,
    "scrambled csr of int64": lambda array: scrambled_csr(array, np.int64),
    "scrambled csc": lambda array: scrambled_csr(array.T).T,
}


@pytest.mark.parametrize("form", SPARSE_FORMS.values(), ids=SPARSE_FORMS)
def test_sparse_input(form):
    def use(batch, row):
        model, td = egd.LinearRegressor(3, EG), egd.TD(3, EG)
        errors = [*td.learn_many(batch, Y, batch), td.learn(row, 1.0, row), td.predict(row)]
        return [*errors, *model.learn_many(batch, Y), model.learn(row, 1.0), model.predict(row)]

    def stored(matrices):
        names = ("data", "indices", "indptr", "row", "col")
        return pickle.dumps([getattr(m, name, None) for m in matrices for name in names])

    for index_type in (np.int32, np.int64):  # each is checked in place, by a small kernel
        use(scrambled_csr(X, index_type), scipy.sparse.csr_array(X[:1]))
    expected, builds = use(X, X[0]), len(jit._bound)
    given = form(X), form(X[:1])
    before = stored(given)
    assert_close(use(*given), expected)
    assert len(jit._bound) == builds
    assert stored(given) == before


@pytest.mark.parametrize(
    "column", [Y[:, None], Y[:, None].tolist(), pd.DataFrame(Y), list(Y[:, None])]
)
@pytest.mark.parametrize("kind", [egd.LinearRegressor, egd.LinearClassifier])
def test_y_as_a_column(kind, column):
    model, twin = kind(3, EG), kind(3, EG)
    assert_identical(model.learn_many(X, column), twin.learn_many(X, Y))
    assert model.learn(X[0], np.array([1.0])) == twin.learn(X[0], 1)
    assert model.learn(X[0], [0]) == twin.learn(X[0], 0)
    assert_identical(model.weights.value, twin.weights.value)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical])
def test_string_labels(form):
    model, twin = egd.LinearClassifier(3, EG, classes=["no", "yes"]), egd.LinearClassifier(3, EG)
    answers = model.learn_many(X, form(np.where(Y, "yes", "no").tolist()))
    assert_identical(answers == "yes", twin.learn_many(X, Y) == 1)
    assert_identical(model.weights.value, twin.weights.value)


@pytest.mark.parametrize("scalar", [np.int64, np.uint8, np.int32, np.array])
def test_numpy_scalars(scalar):
    def use(n):
        agent = egd.Sarsa(egd.OneHot(n(4)), n(3), EG, gamma=n(1), seed=0)
        agent.learn(n(0), n(2), n(1), n(3), n(1), terminated=np.False_, gamma=np.float32(0.5))
        agent.learn(n(3), n(1), np.float32(2), n(0), n(0), truncated=n(1))
        return [agent.act(n(1)), *agent.weights.value.ravel()]

    expected, builds = use(int), len(jit._bound)
    assert_identical(use(scalar), expected)
    assert len(jit._bound) == builds
