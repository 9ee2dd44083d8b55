"""Files are small and deliberate, and migrations are pure."""

import copy
import json
import os
import stat
from pathlib import Path

import numpy as np
import pytest
from fixtures.make_checkpoints import observe

import egd
from egd.storage import archive, migrations

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    "build",
    [
        lambda n: egd.LinearRegressor(n, l1=0.1),
        lambda n: egd.LinearClassifier(n, egd.EGNormalized(0.1, total=1), classes=["a", "b", "c"]),
        lambda n: egd.Sarsa(n, 2),
    ],
)
def test_an_untouched_table_makes_a_small_file(build, tmp_path):
    learner = build(2**18)
    learner.save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 100_000
    assert egd.load(tmp_path / "model.npz").weights.shape == learner.weights.shape


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("checkpoints_*/*.npz")), ids=lambda p: p.stem)
def test_a_migration_is_pure_and_gives_what_is_saved_today(path, tmp_path):
    version, header, arrays = archive.read(str(path), "it")  # the arrays are read-only
    before = copy.deepcopy(header), list(arrays)
    new_header, new_arrays = migrations.upgrade(version, header, arrays)
    assert (header, list(arrays)) == before
    egd.load(path).save(tmp_path / "again.npz")
    _, saved_header, saved = archive.read(str(tmp_path / "again.npz"), "it")
    assert saved_header["method"] == new_header["method"]
    if any(name.startswith("model.start") for name in new_arrays):
        # A replaced method leaves only a starting point, from which `load` builds today's state.
        probes = json.loads(path.with_suffix(".json").read_text())["probes"]
        assert observe(egd.load(tmp_path / "again.npz"), probes) == observe(egd.load(path), probes)
        return
    assert set(saved) == set(new_arrays)
    for name, array in saved.items():
        np.testing.assert_array_equal(array, new_arrays[name], err_msg=name)


def test_a_directory_that_cannot_be_synced_is_no_error(tmp_path, monkeypatch):
    def sync(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(22, "Invalid argument")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", sync)
    egd.LinearRegressor(3).save(tmp_path / "model.npz")
    assert egd.load(tmp_path / "model.npz").coef.shape == (3,)
