"""Indices from a damaged SciPy matrix or from a coder's subclass never reach a kernel unchecked."""

import numpy as np
import pairs
import pytest
import scipy.sparse
from hypothesis import given
from pairs import assert_close, assert_identical, seeds, unchanged

import egd
from egd.features.batch import CompressedBatch
from egd.features.reader import CoderReader, reader_for

GD = pairs.updater("gd")
FAR = [-(10**8), -1, 4, 10**8]


def spoil(array, value):
    array[-1] = value


DAMAGE = {
    **{
        f"{form} {part}": (form, lambda X, value, part=part: spoil(getattr(X, part), value))
        for form, parts in {"coo": ["row", "col"], "csr": ["indices"]}.items()
        for part in parts
    },
    "csc indices": ("csc", lambda X, value: spoil(X.indices, value)),
    "bsr indices": ("bsr", lambda X, value: spoil(X.indices, value)),
    "csc indptr": ("csc", lambda X, value: spoil(X.indptr, 5 * value)),
    "bsr indptr": ("bsr", lambda X, value: spoil(X.indptr, 5 * value)),
    "coo data": ("coo", lambda X, _: setattr(X, "data", X.data[:1])),
    "csc data": ("csc", lambda X, _: setattr(X, "data", X.data[:1])),
    "lil rows": ("lil", lambda X, value: spoil(X.rows[-1], value)),
    "lil data": ("lil", lambda X, _: X.data[-1].extend([1.0] * 10_000)),
    "dia data": ("dia", lambda X, _: setattr(X, "data", X.data[:1])),
}


@pytest.mark.parametrize("value", FAR)
@pytest.mark.parametrize(("form", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_matrix_is_refused(form, damage, value):
    model = egd.LinearRegressor(4, GD)
    for rows, learn, y in (4, model.learn_many, np.ones(4)), (1, model.learn, 1.0):
        X = scipy.sparse.coo_array(np.ones((rows, 4))).asformat(form)
        damage(X, value)
        with unchanged(model), pytest.raises((IndexError, ValueError)):
            learn(X, y)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "bsr", "lil", "dia", "dok"])
def test_a_sound_matrix_of_any_format_is_read(form):
    X, model = np.triu(np.arange(16.0).reshape(4, 4), -1), egd.LinearRegressor(4, GD)
    model.learn(np.arange(4), 1.0)
    assert_close(
        model.predict_many(scipy.sparse.coo_array(X).asformat(form)), model.predict_many(X)
    )


@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, scipy.sparse.dok_array])
def test_a_vector_with_one_axis_is_read(kind):
    x, model = np.array([0.0, 2.0, 0.0, 1.0]), egd.LinearRegressor(4, GD)
    model.learn(kind(x), 1.0)
    assert_close(model.coef, 0.05 * x)


@given(seeds)
def test_one_fault_is_found_wherever_it_is_in_a_long_matrix(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.choice([0, 1, 2, 64], 500)
    bounds, indices = np.r_[0, lengths.cumsum()], np.concatenate([np.arange(n) for n in lengths])
    values = np.ones(len(indices))
    assert CompressedBatch(bounds, indices, values, 64, "X").tidy
    k = rng.choice([4095, 4096, len(values) - 1, rng.integers(1, len(values))])
    here = np.arange(len(values)) == k
    assert not CompressedBatch(bounds, indices, values - here, 64, "X").tidy
    repeated = np.where(here, indices[k - 1], indices)
    if k not in bounds:
        assert not CompressedBatch(bounds, repeated, values, 64, "X").tidy
    with pytest.raises(IndexError, match=f"row {np.searchsorted(bounds, k, 'right') - 1}$"):
        CompressedBatch(bounds, np.where(here, 64, indices), values, 64, "X")


@pytest.mark.parametrize("count", [1, property(lambda _: 1)])
@pytest.mark.parametrize(
    ("base", "arguments"), [(egd.TileCoder, (0, 1)), (egd.OneHot, (5,)), (egd.Fourier, (0, 1))]
)
def test_a_subclass_that_shrinks_n_features_is_refused_when_it_overruns(base, arguments, count):
    model = egd.LinearRegressor(type("Small", (base,), {"n_features": count})(*arguments), GD)
    for learn in lambda: model.learn(1, 1.0), lambda: model.learn_many([1], [1.0]):
        with pytest.raises(IndexError, match=r"\[0, 1\)"):
            learn()


def test_a_learner_calls_a_subclass_and_says_that_its_transform_is_unused():
    class Far(egd.TileCoder):
        def transform(self, X):
            return super().transform(X) + 10**9

    class Biased(Far):
        n_features = 73

        def __call__(self, x):
            return np.append(super().__call__(x), 72)

    with pytest.warns(UserWarning, match="Far.transform"):
        model = egd.LinearRegressor(Far(0, 1), GD)
    twin, biased = (
        egd.LinearRegressor(egd.TileCoder(0, 1), GD),
        egd.LinearRegressor(Biased(0, 1), GD),
    )
    for learner in model, twin, biased:
        learner.learn_many([0.5], [1.0])
    assert_identical(model.coef, twin.coef)
    assert_identical(biased.coef, [*twin.coef, 0.05])


def test_a_subclass_that_overrides_nothing_stays_compiled():
    class Unit(egd.TileCoder):
        def __init__(self):
            super().__init__(0, 1)
            self.note = "mine"

    assert isinstance(reader_for(Unit()), CoderReader)
