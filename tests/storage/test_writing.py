"""`save` and `load` take binary files, and `save` writes nothing that `load` would refuse."""

import gzip
import io
import os

import numpy as np
import pytest

import egd


@pytest.fixture
def model():
    model = egd.LinearRegressor(2, egd.GD(0.1))
    model.learn([1.0, 2.0], 3.0)
    return model


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_a_file_is_used_from_where_it_stands_and_stays_open(opener, model, tmp_path):
    with opener(tmp_path / "model", "wb") as file:
        file.write(b"mine")
        model.save(file)
        assert not file.closed
    with opener(tmp_path / "model", "rb") as file:
        assert file.read(4) == b"mine"
        assert egd.load(file).coef.tolist() == model.coef.tolist()
        assert not file.closed


def test_a_pipe_carries_what_a_path_holds(model, tmp_path):
    reading, writing = os.pipe()
    with open(writing, "wb") as file:
        model.save(file)
    model.save(tmp_path / "model")
    with open(reading, "rb") as file:
        assert file.read() == (tmp_path / "model").read_bytes()


def test_a_misused_file_is_explained(model):
    with pytest.raises(TypeError, match="opened with 'wb'"):
        model.save(io.StringIO())
    with pytest.raises(TypeError, match="opened with 'rb'"):
        egd.load(io.StringIO())
    model.save(file := io.BytesIO())
    with pytest.raises(ValueError, match=r"the file is .*nothing to read.*seek\(0\)"):
        egd.load(file)
    with pytest.raises(ValueError, match="another checkpoint"):
        egd.load(io.BytesIO(2 * file.getvalue()))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda model: model._table.model.state.rule.cells.fill(np.nan), "NaN"),
        (lambda model: model._table.model.state.rule.cells.fill(np.inf), "not finite"),
        (lambda model: setattr(model._table.bare, "_travel", np.zeros(2)), "shape"),
        (lambda model: setattr(model._table, "updater", egd.EG(0.1)), "shape"),
    ],
)
def test_a_broken_learner_never_replaces_a_good_checkpoint(spoil, cause, model, tmp_path):
    model.save(path := tmp_path / "model")
    good, file = path.read_bytes(), io.BytesIO()
    spoil(model)
    for target in path, file:
        with pytest.raises(ValueError, match=f"is not written.*{cause}"):
            model.save(target)
    assert (path.read_bytes(), file.getvalue(), os.listdir(tmp_path)) == (good, b"", ["model"])


class Keeping(egd.Updater):
    def __init__(self, key):
        self.key = key

    def update(self, value, gradient, state):
        state[self.key] = gradient
        return value


@pytest.mark.parametrize("key", ["a\0b", "a\\b", "\udc80"])
def test_a_key_that_a_zip_would_change_is_refused(key, tmp_path):
    model = egd.LinearRegressor(2, Keeping(key))
    model.learn([1.0, 2.0], 3.0)
    with pytest.raises(TypeError, match=r"cannot be saved.*pickle"):
        model.save(tmp_path / "model")
    assert not os.listdir(tmp_path)


def test_the_whole_file_reaches_the_disk_before_it_takes_the_name(model, tmp_path, monkeypatch):
    path, synced = tmp_path / "model", []

    def fsync(descriptor):
        status = os.fstat(descriptor)
        synced.append((status.st_ino, status.st_size, path.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    model.save(path)
    assert synced[0] == (path.stat().st_ino, path.stat().st_size, False)
    if os.name == "posix":  # and then the directory, which holds the name
        assert synced[1][::2] == (tmp_path.stat().st_ino, True)
