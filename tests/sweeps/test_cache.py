import importlib
import os
import sys
import types
import warnings

import numba
import numpy as np
import pytest

import egd


@pytest.fixture
def sweep(tmp_path):
    def sweep(function, grid, seeds=2, n_jobs=1):
        return egd.sweep(function, grid, seeds=seeds, n_jobs=n_jobs, cache=tmp_path / "runs")

    return sweep


@pytest.fixture
def calls():
    return []


@pytest.fixture
def logged(calls):
    def logged(x, seed, y=0):
        calls.append((x, seed))
        if x == 3:
            raise egd.DivergenceError
        return np.nan if x == 2 else x + y + seed

    return logged


def test_only_missing_runs_are_made(sweep, logged, calls):
    sweep(logged, {"x": [1, 2, 3], "y": [10]})
    result = sweep(logged, {"y": [10], "x": np.array([3, 2, 1, 0])}, seeds=[1, 5])
    assert calls[6:] == [(3, 5), (2, 5), (1, 5), (0, 1), (0, 5)]
    np.testing.assert_array_equal(result.values[0], [[np.nan] * 2] * 2 + [[12, 16], [11, 15]])
    assert result.diverged[0, :, 0].tolist() == [True, False, False, False]


@pytest.mark.parametrize("keep", [0, 20, -3])
def test_a_damaged_file_is_run_again(sweep, logged, calls, tmp_path, keep):
    sweep(logged, {"x": [1]})
    (file,) = tmp_path.glob("runs/*/*-1.npy")
    file.write_bytes(file.read_bytes()[:keep])
    assert sweep(logged, {"x": [1]}).values.tolist() == [[1, 2]]
    assert calls[2:] == [(1, 1)]


def test_a_failed_write_leaves_no_file(sweep, tmp_path, monkeypatch):
    def full_disk(file, array):
        file.write(b"\x93NUMPY")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "save", full_disk)
    with pytest.warns(RuntimeWarning, match="No space"):
        sweep(lambda seed: seed, {})
    assert not list(tmp_path.glob("runs/*/*"))


def test_another_version_of_egd_runs_again(sweep, logged, calls, monkeypatch):
    sweep(logged, {"x": [1]})
    monkeypatch.setattr(egd, "__version__", "99")
    sweep(logged, {"x": [1]})
    assert len(calls) == 4


def test_values_that_print_alike_are_kept_apart(sweep):
    arrays = [np.zeros(5000), np.eye(1, 5000, 2500)[0]]
    for _ in range(2):
        assert sweep(lambda x, seed: x.sum(), {"x": arrays}).mean().tolist() == [0, 1]


@pytest.mark.slow
def test_updaters_and_learners_count_by_their_settings_and_weights(sweep, calls):
    model = egd.LinearRegressor(1, egd.GD(0.5), fit_intercept=False)

    def run(updater, seed):
        calls.append(updater)
        return model.predict([1.0]) + updater.step_size

    assert sweep(run, {"updater": [egd.GD(1), egd.EG(1)]}, seeds=1).mean().tolist() == [1, 1]
    assert sweep(run, {"updater": [egd.EG(1), egd.EG(2)]}, seeds=1).mean().tolist() == [1, 2]
    assert calls == [egd.GD(1), egd.EG(1), egd.EG(2)]
    model.learn([1.0], 20.0)
    assert sweep(run, {"updater": [egd.EG(1)]}, seeds=1).mean() == 11


@pytest.mark.parametrize(
    "change",
    ["assign", *(pytest.param(name, marks=pytest.mark.slow) for name in ("reload", "edit only"))],
)
def test_workers_with_another_version_of_a_module_are_not_believed(
    sweep, tmp_path, monkeypatch, change
):
    name = "study_" + change.replace(" ", "_")
    file = tmp_path / f"{name}.py"
    file.write_text("SCALE = 1\ndef run(seed): return SCALE")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    study = importlib.import_module(name)
    if change == "reload":
        with warnings.catch_warnings(action="error"):
            assert sweep(study.run, {}, seeds=4, n_jobs=2).mean() == 1
    if change == "assign":
        study.SCALE = 22
    else:
        file.write_text("SCALE = 22\ndef run(seed): return SCALE")
    if change == "reload":
        importlib.reload(study)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert sweep(study.run, {}, seeds=4, n_jobs=2).mean() == study.SCALE
    assert any("made in this process" in str(w.message) for w in caught) == (change != "reload")


def test_a_value_that_cannot_be_inspected_is_never_reused(sweep):
    numbers = (number for number in range(9))
    for expected in (0, 1):
        with pytest.warns(RuntimeWarning, match="cache cannot tell whether <generator"):
            assert sweep(lambda seed: next(numbers), {}, seeds=1).mean() == expected


def test_a_numba_function_does_not_keep_a_global_that_has_changed(sweep):
    study = {"numba": numba, "SCALE": 1}
    exec("scale = numba.njit(lambda: SCALE)\ndef run(seed): return scale()", study)
    assert sweep(study["run"], {}).mean() == 1
    study["SCALE"] = 5
    assert sweep(study["run"], {}).mean() == 5


def test_a_module_that_is_edited_after_its_import_counts_as_it_was_loaded(
    sweep, tmp_path, monkeypatch
):
    file = tmp_path / "late_edit.py"
    file.write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    importlib.import_module("late_edit")
    file.write_text("SCALE = 22")

    def run(name, seed):
        return vars(sys.modules[name])["SCALE"]

    assert sweep(run, {"name": ["late_edit"]}).mean() == 1
    importlib.reload(sys.modules["late_edit"])
    assert sweep(run, {"name": ["late_edit"]}).mean() == 22


@pytest.mark.parametrize("error", [PermissionError(13, "in use"), OSError(116, "Stale handle")])
def test_a_failed_store_costs_only_that_run(error, sweep, logged, calls, tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if str(target).endswith("-1.npy"):
            raise error
        real(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        with pytest.warns(RuntimeWarning, match=f"2 runs could not be stored.*{error.strerror}"):
            assert sweep(logged, {"x": [1, 5]}).values.tolist() == [[1, 2], [5, 6]]
    assert not list(tmp_path.rglob("*.tmp"))
    sweep(logged, {"x": [1, 5]})
    assert calls[4:] == [(1, 1), (5, 1)]


def test_a_history_comes_back_whole(sweep, calls):
    def run(length, seed):
        """Each step pays 1, so that all windows look alike, and only episodes show the length."""
        calls.append(length)
        history = egd.History([20] * 3, [20] * 3, window=20)
        history._ended = egd.History(*[[length] * (60 // length)] * 2)
        return history

    made, stored = (sweep(run, {"length": [3, 7, 5]}) for _ in range(2))
    assert len(calls) == 6
    np.testing.assert_array_equal(stored.values, np.full((3, 2, 3), 20))
    np.testing.assert_array_equal(stored.by_steps(10), made.by_steps(10))
    assert made.best() == stored.best() == {"length": 7}


def test_a_notebook_runs_again_after_an_edit_but_not_for_a_new_function(
    sweep, logged, calls, monkeypatch
):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    counts = []
    for cell in "def f(): return 1", "def plot(): pass", "def f(): return 2":
        exec(cell, vars(notebook))
        sweep(logged, {"x": [1]})
        counts.append(len(calls))
    assert counts == [2, 2, 4]
