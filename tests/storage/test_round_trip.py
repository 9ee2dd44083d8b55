"""A saved, pickled or copied learner goes on exactly as the original does."""

import copy
import enum
import os
import pickle
import stat

import numpy as np
import pytest
from fixtures import make_checkpoints as recorded

import egd

pytestmark = pytest.mark.filterwarnings("ignore:a state is not the last next_state")


class Adam(egd.Updater):
    """Its state has an array, a NumPy scalar, a Python number, and the weights it was given."""

    def __init__(self, step_size=0.01):
        self.step_size = step_size

    def update(self, value, gradient, state):
        assert type(state.setdefault("t", 0)) is int
        assert type(state.setdefault("peak", np.float64(1e-8))) is np.float64
        state["t"] += 1
        state["mean.g"] = 0.9 * state.get("mean.g", 0.0) + 0.1 * gradient
        state["peak"] = max(state["peak"], np.abs(gradient).max())
        drift, state["last"] = value - state.get("last", value), value
        mean = state["mean.g"] / (1 - 0.9 ** state["t"])
        return value + 0.1 * drift - self.step_size * mean / state["peak"]


class Quadrants:
    n_features = 4

    def __call__(self, x):
        return [2 * int(x[0] > 0.5) + int(x[1] > 0.5)]


def tiles(**settings):
    return egd.TileCoder([0, 0], [1, 1], tiles=3, tilings=4, **settings)


LEARNERS = {
    "regressor": lambda: egd.LinearRegressor(2),
    "regressor-gd": lambda: egd.LinearRegressor(2, egd.GD(0.1), fit_intercept=False),
    "regressor-normalized": lambda: egd.LinearRegressor(2, egd.EGNormalized(0.1, total=3)),
    "regressor-unsigned": lambda: egd.LinearRegressor(2, egd.EG(egd.Relative(0.3), signed=False)),
    "classifier": lambda: egd.LinearClassifier(2, classes=("a", "b", "c")),
    "network": lambda: egd.Network((2, 3, 1), activation="logistic"),
    "td": lambda: egd.TD(tiles(offsets="random", size=31, wrap=[True, False]), gamma=0.9),
    "sarsa": lambda: egd.Sarsa(tiles(offsets="random"), 3, epsilon=0.3, clear_other_actions=True),
    "q-dutch": lambda: egd.QLearning(tiles(), 3, egd.GD(0.05), trace="dutch", initial_value=1.0),
    "expected": lambda: egd.ExpectedSarsa(2, 3, epsilon=0.2, trace="accumulating", gamma=0.5),
}


def advance(learner, seed, steps=25):
    """Learn without ending an episode, and return everything that can be observed."""
    rng, seen = np.random.default_rng(seed), []
    for _ in range(steps):
        x, following, y = rng.random(2), rng.random(2), rng.normal()
        if isinstance(learner, egd.LinearClassifier):
            seen.append(learner.learn(x, learner.classes[int(y > 0)]))
        elif isinstance(learner, egd.TD):
            seen.append(learner.learn(x, y, following, gamma=rng.uniform(0.8, 1)))
        elif hasattr(learner, "act"):
            actions = learner.act(x), learner.act(following)
            seen += [actions, learner.learn(x, actions[0], y, following, actions[1])]
        else:
            seen.append(learner.learn(x, y))
    layers = learner.weights if isinstance(learner, egd.Network) else [learner.weights]
    return seen, [(w.positive.tobytes(), w.negative.tobytes()) for w in layers], repr(learner)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "learner.npz"


def reloaded(learner, path, **own):
    learner.save(path)
    return egd.load(path, **own)


@pytest.mark.parametrize("name", LEARNERS)
def test_copies_resume_bit_for_bit(name, path):
    learner = LEARNERS[name]()
    advance(learner, 0)
    copies = [reloaded(learner, path), pickle.loads(pickle.dumps(learner)), copy.deepcopy(learner)]
    expected = advance(learner, 1)
    for twin in copies:
        assert type(twin) is type(learner)
        assert advance(twin, 1) == expected


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name.startswith("mixture") else pytest.mark.slow)
        for name in recorded.learners()
    ],
)
def test_every_recorded_kind_of_learner_resumes_bit_for_bit(name, path):
    learner, (rows, probes) = recorded.learners()[name], recorded.inputs(name)
    targets = np.random.default_rng(1).random(20)
    recorded.advance(learner, rows, targets)
    copies = [reloaded(learner, path), pickle.loads(pickle.dumps(learner)), copy.deepcopy(learner)]
    results = []
    for each in learner, *copies:
        recorded.advance(each, rows[::-1] * 5, np.tile(targets, 5))
        results.append((recorded.observe(each, probes), repr(each)))
    assert results[1:] == results[:1] * 3


def test_saving_does_not_disturb_the_run(path):
    quiet, saved = (egd.Sarsa(tiles(), 3, epsilon=0.3, seed=0) for _ in range(2))
    for seed in range(5):
        assert advance(saved, seed, 4) == advance(quiet, seed, 4)
        saved.save(path)
        pickle.dumps(saved)


@pytest.mark.parametrize("name", ["regressor", "sarsa"])
@pytest.mark.parametrize("schedule", [[0.01], [egd.Relative(0.2)], [0.01, "auto"]])
def test_assigned_settings_are_saved(name, schedule, path):
    learner = LEARNERS[name]()
    for step_size in schedule:
        advance(learner, 0)
        learner.step_size = step_size
    if name == "sarsa":
        learner.epsilon, learner.gamma, learner.lam = 0.5, 0.7, 0.6
    advance(learner, 1, 3)
    twin = reloaded(learner, path)
    assert twin.step_size == schedule[-1]
    assert advance(twin, 2) == advance(learner, 2)


def test_a_one_hot_coder_keeps_its_start(path):
    td = egd.TD(egd.OneHot((2, 3), start=(-1, 5)))
    td.learn((0, 7), 1.0, (-1, 5))
    assert reloaded(td, path).predict((0, 7)) == td.predict((0, 7)) != 0


@pytest.mark.parametrize(
    "classes",
    [(False, True), (1.0, np.inf), ("1", 1), (None, "é\0", b"\xff"), ((0, "a"), (1, (2.5,)))],
)
def test_labels_keep_their_types(classes, path):
    assert repr(reloaded(egd.LinearClassifier(2, classes=classes), path).classes) == repr(classes)


def test_a_label_that_would_change_type_is_refused(path):
    classes = list(enum.IntEnum("Colour", "RED BLUE"))
    with pytest.raises(TypeError, match=r"classes.*RED.*pickle"):
        egd.LinearClassifier(2, classes=classes).save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    "build", [lambda u: egd.Network((2, 3, 1), u), lambda u: egd.Sarsa(tiles(), 3, u)]
)
def test_an_own_updater_gets_its_state_and_step_size_back(build, path):
    learner, given = build(Adam()), Adam()
    learner.step_size = 0.03
    advance(learner, 0)
    copies = [reloaded(learner, path, updater=given), pickle.loads(pickle.dumps(learner))]
    expected = advance(learner, 1)
    assert [advance(twin, 1) for twin in copies] == [expected] * 2
    assert given.step_size == 0.01


def test_load_says_which_own_parts_it_needs(path):
    features = Quadrants()
    learner = egd.TD(features, Adam())
    advance(learner, 0)
    learner.save(path)
    with pytest.raises(ValueError, match=r"Quadrants.*Adam.*features=\.\.\., updater=\.\.\."):
        egd.load(path)
    with pytest.raises(ValueError, match=r"own updater \(Adam\)"):
        egd.load(path, features=features)
    with pytest.raises(ValueError, match="n_features=4"):
        egd.load(path, features=tiles(), updater=Adam())
    with pytest.raises(ValueError, match=r"updater must be .* Adam"):
        egd.load(path, features=features, updater=egd.GD())
    assert advance(egd.load(path, features=features, updater=Adam()), 1) == advance(learner, 1)


def test_a_needless_argument_is_not_ignored(path):
    with pytest.raises(ValueError, match="needs no updater="):
        reloaded(egd.LinearRegressor(2), path, updater=egd.GD())


class Noisy(egd.Updater):
    def update(self, value, gradient, state):
        return value - state.setdefault("rng", np.random.default_rng(0)).random() * gradient / 4


def test_any_state_can_be_copied_but_only_arrays_saved(path):
    learner = egd.LinearRegressor(2, Noisy())
    advance(learner, 0)
    twin = copy.deepcopy(learner)
    assert advance(twin, 1) == advance(learner, 1)
    with pytest.raises(TypeError, match=r"rng cannot be saved.*pickle"):
        learner.save(path)


def test_a_refused_batch_leaves_no_trace_in_an_own_updater():
    learner, X = egd.LinearRegressor(2, Adam()), np.ones((40, 2))
    X[-1] = np.nan
    with pytest.raises(ValueError, match="row 39"):
        learner.learn_many(X, np.ones(40))
    assert advance(learner, 0) == advance(egd.LinearRegressor(2, Adam()), 0)


class Tagged(egd.LinearRegressor):
    def __init__(self, tag):
        super().__init__(2)
        self.tag = tag


def test_a_subclass_survives_pickle_and_is_announced_by_load(path):
    learner = Tagged("mine")
    advance(learner, 0)
    twin = pickle.loads(pickle.dumps(learner))
    assert (type(twin), twin.tag) == (Tagged, "mine")
    with pytest.warns(UserWarning, match="Tagged.*plain LinearRegressor"):
        np.testing.assert_array_equal(reloaded(learner, path).coef, learner.coef)


@pytest.mark.parametrize("name", ["model", "model.ckpt", "m" * 250])
@pytest.mark.parametrize("kind", [str, lambda path: path])
def test_the_file_is_exactly_where_it_was_asked_for(name, kind, tmp_path):
    assert isinstance(reloaded(egd.TD(2), kind(tmp_path / name)), egd.TD)
    assert os.listdir(tmp_path) == [name]


def test_numpy_reads_the_file_without_pickle(path):
    learner = LEARNERS["regressor-gd"]()
    advance(learner, 0)
    learner.save(path)
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    assert arrays["egd_format_version"] == 4
    np.testing.assert_array_equal(arrays["model.rule.cells"], learner.coef)


@pytest.mark.skipif(os.name != "posix", reason="links, modes and pipes")
def test_links_permissions_and_special_files_are_respected(path, tmp_path):
    egd.TD(2).save(path)
    path.chmod(0o600)
    (tmp_path / "latest").symlink_to(path)
    egd.TD(3).save(tmp_path / "latest")
    assert egd.load(path).weights.shape == (3,)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="regular file"):
        egd.TD(2).save(tmp_path / "pipe")


def test_bad_paths_are_named(tmp_path):
    with pytest.raises(IsADirectoryError):
        egd.TD(2).save(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        egd.TD(2).save(tmp_path / "nowhere" / "td")
    with pytest.raises(FileNotFoundError):
        egd.load(tmp_path / "td")
    with pytest.raises(TypeError, match="path must be"):
        egd.load(0)
    assert not list(tmp_path.iterdir())
