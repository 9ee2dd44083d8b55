"""A file that is not a whole checkpoint is refused, with a ValueError that says why."""

import json
import pickle

import numpy as np
import pytest

import egd


@pytest.fixture
def path(tmp_path):
    coder = egd.TileCoder(0, 1, tiles=2, tilings=2, offsets="random", seed=0)
    agent = egd.Sarsa(coder, 2, seed=0)
    agent.learn(0.1, 0, 1.0, 0.9, 1)
    agent.learn(0.9, 1, 1.0, 0.1, 0)
    agent.save(tmp_path / "agent.npz")
    return tmp_path / "agent.npz"


def contents(path):
    with np.load(path) as file:
        return dict(file)


def rewrite(path, changes):
    np.savez(path, **contents(path) | changes)


def with_settings(path, **changes):
    header = json.loads(contents(path)["header"].item())
    header["settings"] |= changes
    rewrite(path, {"header": json.dumps(header)})


def test_a_file_cut_anywhere_is_called_truncated(path):
    whole = path.read_bytes()
    for length in [*range(6), *range(6, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"agent\.npz is truncated"):
            egd.load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    whole, expected, refused = path.read_bytes(), pickle.dumps(egd.load(path)), 0
    rng = np.random.default_rng(0)
    places = [*rng.integers(len(whole), size=150), *range(len(whole) - 160, len(whole))]
    for place in places:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert pickle.dumps(egd.load(path)) == expected
        except ValueError as error:
            assert "agent.npz is" in str(error)
            refused += 1
    assert refused > 150


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"weights,1,2,3\n"),
        lambda file: pickle.dump(egd.TD(2), file),
        lambda file: np.save(file, np.ones(3)),
        lambda file: np.savez(file, weights=np.ones(3), header="{}"),
    ],
)
def test_a_foreign_file_is_called_so(write, path):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match="not an egd checkpoint"):
        egd.load(path)


def test_a_good_file_that_does_not_fit_in_memory_is_called_so(path, monkeypatch):
    egd.Sarsa(10_000, 2).save(path)
    monkeypatch.setattr("egd._checks._memory", lambda: 200_000)
    with pytest.raises(ValueError, match=r"is too large to load here.*fit in memory"):
        egd.load(path)


def test_a_newer_format_is_called_so_whatever_else_it_holds(path):
    np.savez_compressed(path, egd_format_version=99, anything=np.zeros(10**5))
    with pytest.raises(ValueError, match=r"newer egd.*version is 99.*Upgrade"):
        egd.load(path)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("rule.cells", lambda a: a * np.nan, "NaN"),
        ("rule.cells", lambda a: a + np.inf, "not finite"),
        ("rule.cells", lambda a: a[:-1], "shape"),
        ("rule.cells", lambda a: np.tile(a, 2), "shape"),
        ("rule.cells", lambda a: a.astype(np.float32), "float64"),
        ("rule.cells", lambda a: a.astype(object), "pickled"),
        ("rule.magnitudes", lambda a: a + np.inf, "not finite"),
        ("traces.owners", lambda a: a + 12, "do not exist"),
        ("traces.owners", lambda a: a - 12, "do not exist"),
        ("traces.owners", lambda a: a * 0, "twice"),
        ("traces.owners", lambda a: np.arange(13), "shape"),
        ("traces.entries.scaled", lambda a: a + 1e300, "not finite"),
        ("header", lambda a: a.item().replace('"shifts": [[', '"shifts": [[-'), "offsets"),
        ("header", lambda a: a.item().replace('"shifts": [[', '"shifts": [[0, '), "offsets"),
        ("header", lambda a: a.item().replace('"method": "', '"method": "no '), "method"),
        ("rng", lambda a: a[:0], "shape"),
        ("egd_format_version", lambda a: "one", "version"),
        ("header", lambda a: "[]", ""),
        ("header", lambda a: "[" * 10**5, ""),
        ("header", lambda a: a.item().replace("Sarsa", "os.system"), "os.system"),
        ("header", lambda a: a.item().replace('"rng"', '"rule.cells"'), "'rng' is missing"),
    ],
)
def test_impossible_contents_are_called_corrupt(name, change, cause, path):
    rewrite(path, {name: change(contents(path)[name])})
    with pytest.raises(ValueError, match=f"is corrupt.*{cause}"):
        egd.load(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"gamma": 2},
        {"n_actions": 1},
        {"n_actions": "2"},
        {"updater": 3},
        {"features": {}},
        {"x": 1},
    ],
)
def test_impossible_settings_are_called_corrupt(changes, path):
    with_settings(path, **changes)
    with pytest.raises(ValueError, match="is corrupt"):
        egd.load(path)


# The integers that are counts, flags, hashes or random bits. Any value of theirs is harmless.
NOT_INDICES = "seen", "rows", "due", "whole", "rng", "trail", "marks", "least", "counts"
NAMED = [{"a": "b", "c": 2.0}] * 6


@pytest.mark.parametrize(
    ("build", "X"),
    [
        (lambda: egd.LinearRegressor(3), np.random.default_rng(0).normal(100, 1, (6, 3))),
        (lambda: egd.Sarsa(3, 2), None),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (lambda: egd.LinearClassifier(egd.Hashed(2**14), classes=range(3)), NAMED),
                (lambda: egd.Bandit(egd.Hashed(2**14)), NAMED),
                (lambda: egd.ActorCritic(3, 2), None),
            ]
        ),
    ],
)
def test_every_index_in_a_file_is_checked(build, X, path):
    """Kernels have no bounds checks."""
    learner = build()
    if X is None:
        following = [] if isinstance(learner, egd.ActorCritic) else [0]
        learner.learn([1, 0, 1], 1, 1.0, [0, 1, 0], *following)
    else:
        learner.learn_many(X, *[np.arange(6) % 3] * (1 + isinstance(learner, egd.Bandit)))
    learner.save(path)
    good = contents(path)
    integers = [name for name, array in good.items() if array.dtype.kind in "iu" and array.ndim]
    indices = [name for name in integers if not name.endswith(NOT_INDICES) and good[name].size]
    assert indices
    for name in indices:
        for wild in {np.iinfo(good[name].dtype).min, np.iinfo(good[name].dtype).max} - {0}:
            np.savez(path, **good | {name: np.full_like(good[name], wild)})
            with pytest.raises(ValueError, match="is corrupt"):
                egd.load(path)
                pytest.fail(f"{name} may be {wild}")


@pytest.mark.parametrize("change", [lambda a: a + 1, lambda a: a * 0, lambda a: a * 5])
def test_the_features_of_auto_are_checked(change, path):
    model = egd.LinearRegressor(3)
    model.learn_many(np.random.default_rng(0).normal(100, 1, (30, 3)), np.arange(30))
    model.save(path)
    rewrite(path, {"model.keys": change(contents(path)["model.keys"])})
    with pytest.raises(ValueError, match=r"is corrupt.*keys"):
        egd.load(path)
