"""A pickle is small, knows its format, and keeps what a checkpoint cannot."""

import copy
import io
import pickle
import threading

import numpy as np
import pytest
from fixtures import record_pickles

import egd
from egd.storage import archive, migrations, pickles, saveable


def trained():
    model = egd.LinearRegressor(2, egd.GD(0.1))
    model.learn([1.0, 2.0], 3.0)
    return model


def test_a_pickle_is_no_larger_than_a_checkpoint(tmp_path):
    model = egd.LinearRegressor(egd.Hashed(2**18))
    model.save(tmp_path / "model.npz")
    assert len(pickle.dumps(model)) < (tmp_path / "model.npz").stat().st_size + 1000
    assert len(pickle.dumps(model.weights)) < 50_000


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_is_independent_and_compresses_nothing(copier, monkeypatch):
    monkeypatch.delattr(archive, "write")
    model = trained()
    twin = copier(model)
    twin.learn([1.0, 0.0], 9.0)
    assert model.coef.tolist() == trained().coef.tolist() != twin.coef.tolist()


@pytest.mark.parametrize("item", [trained, lambda: egd.OneHot(2), lambda: egd.GD().init(2)])
def test_a_pickle_from_a_newer_version_is_called_so(item, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "VERSION", 99)
        data = pickle.dumps(item())
    with pytest.raises(ValueError, match=r"pickle is from a newer egd.*99"):
        pickle.loads(data)


def test_a_pickle_goes_through_the_next_migration(monkeypatch):
    def migrate(header, arrays):
        settings = header["settings"] | {"fit_intercept": False}
        cells = {"model.rule.cells": arrays["model.rule.cells"][1:]}
        return header | {"settings": settings}, arrays | cells

    model = trained()
    data = pickle.dumps(model)
    monkeypatch.setitem(migrations._MIGRATIONS, archive.VERSION, migrate)
    monkeypatch.setattr(saveable, "VERSION", archive.VERSION + 1)
    assert pickle.loads(data).coef.tolist() == [model.coef[1], model.intercept]


def test_a_pickle_names_only_public_classes():
    """Others would have to outlive every change to the private modules."""
    named = set()

    class Recording(pickle.Pickler):
        def reducer_override(self, item):
            if str(getattr(item, "__module__", "")).startswith("egd") and hasattr(item, "__name__"):
                named.add(item)
            return NotImplemented

    for coder in record_pickles.coders().values():
        coder({"a": 1.0} if isinstance(coder, egd.Hashed) else [0, 0])  # which fills its caches
        Recording(io.BytesIO()).dump([coder, egd.LinearRegressor(coder, egd.GD(0.1))])
    assert named - {getattr(egd, name) for name in egd.__all__} == {pickles.unpack}


class Guarded(egd.LinearRegressor):
    def __init__(self):
        super().__init__(2, egd.GD(0.1))
        self.guard, self.log = threading.Lock(), [self]

    def __getstate__(self):
        state = super().__getstate__()
        del state["own"]["guard"]
        return state

    def __setstate__(self, state):
        super().__setstate__(state)
        self.guard = "new"


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_subclass_may_edit_its_state_and_refer_to_itself(copier):
    twin = copier(Guarded())
    assert (twin.guard, twin.log) == ("new", [twin])


def test_learners_pickled_together_still_share_a_coder_and_its_attributes():
    coder = egd.TileCoder(0, 1, offsets="random")
    coder.units = "metres"
    learners = [egd.LinearRegressor(coder, egd.GD(0.1)) for _ in range(2)]
    *learners, twin = pickle.loads(pickle.dumps([*learners, coder]))
    assert all(learner._reader.features is twin for learner in learners)
    assert twin.units == "metres"
    np.testing.assert_array_equal(twin._saved()["shifts"], coder._saved()["shifts"])
