"""A setting is honoured or refused, and a doubtful one is pointed out."""

import contextlib
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
from pairs import assert_close, assert_identical, needs_jit, unchanged

import egd

X = np.random.default_rng(0).uniform(0.1, 0.5, (21, 3))
REWARDS = np.linspace(-1, 1, 20)
pytestmark = pytest.mark.filterwarnings("ignore:on dense real-valued")


def errors(agent):
    return [agent.learn(X[t], t % 2, REWARDS[t], X[t + 1], (t + 1) % 2) for t in range(20)]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("trace", "accumulating"),
        pytest.param("trace", "dutch", marks=pytest.mark.slow),
        ("initial_value", 3.0),
        ("gamma", 0.5),
        ("epsilon", 0.5),
    ],
)
def test_an_assigned_setting_equals_one_given_at_first(name, value):
    assigned = egd.ExpectedSarsa(3, 2, egd.GD(0.1))
    given = egd.ExpectedSarsa(3, 2, egd.GD(0.1), **{name: value})
    assigned.predict(X[0])
    setattr(assigned, name, value)
    assert (getattr(assigned, name), repr(assigned)) == (value, repr(given))
    assert_identical(errors(assigned), errors(given))


@pytest.mark.parametrize(
    ("learner", "name", "value"),
    [
        (egd.Sarsa(3, 2), "trace", "dutch"),
        (egd.Sarsa(3, 2), "trace", "long"),
        (egd.Sarsa(3, 2), "initial_value", np.nan),
        (egd.Sarsa(3, 2), "clear_other_actions", True),
        (egd.Sarsa(3, 2), "average_reward", True),
        (egd.Sarsa(3, 2), "reward_rate", 1.0),
        (egd.Sarsa(3, 2), "n_actions", 3),
        (egd.Sarsa(3, 2), "seed", 1),
        (egd.TD(3), "correction", "tdrc"),
        (egd.TD(3), "features", 4),
        (egd.TD(3), "step_sizes", 0.1),
        (egd.Horde(3, 2), "n_predictions", 3),
        (egd.Horde(3, 2), "lam", [0.5, 0.5, 0.5]),
    ],
)
def test_any_other_assignment_is_refused(learner, name, value):
    with unchanged(learner), pytest.raises((AttributeError, ValueError), match=name):
        setattr(learner, name, value)


def test_step_sizes_are_those_in_use():
    assert_identical(egd.Sarsa(3, 2, egd.EG(0.25)).step_sizes, np.full((2, 3), 0.25))
    td = egd.TD(2, egd.GD(egd.Relative(0.5)), lam=0.0)
    td.learn([3, 4], 1.0, [0, 0])
    assert_close(td.step_sizes, [0.02, 0.02])
    assert not td.step_sizes.flags.writeable


@pytest.mark.slow
def test_automatic_step_sizes_are_those_in_use():
    td = egd.TD(3, egd.GD(), lam=0.0)
    for t in range(20):
        before = td.weights.value
        error = td.learn(X[t], REWARDS[t], X[t + 1])
        assert_close(td.weights.value - before, td.step_sizes * error * X[t])


@pytest.mark.parametrize(
    ("kind", "counts", "under_auto"),
    [
        (egd.TD, (), "accumulating"),
        (egd.Horde, (2,), "accumulating"),
        (egd.Sarsa, (2,), "replacing"),
    ],
)
def test_the_default_traces(kind, counts, under_auto):
    assert kind(4, *counts).trace == under_auto
    assert kind(4, *counts, trace="replacing").trace == "replacing"
    for step_size in 0.1, egd.Relative(0.1):
        assert kind(4, *counts, egd.EG(step_size)).trace == "replacing"
        assert kind(egd.Fourier([0], [1]), *counts, egd.EG(step_size)).trace == "accumulating"


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("states", "options", "count"),
    [
        (X, {}, 1),
        (X * (np.arange(21) > 3)[:, None], {}, 1),
        (X, {"lam": 0.0}, 0),
        (X, {"trace": "accumulating"}, 0),
        (X * np.resize(np.eye(3), X.shape), {}, 0),
        (np.ones_like(X), {}, 0),
    ],
)
def test_replacing_traces_on_dense_features_warn_once(batched, states, options, count):
    td = egd.TD(3, egd.GD(0.1), **options)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            if batched:
                td.learn_many(states[:-1], REWARDS, states[1:])
            else:
                list(map(td.learn, states[:-1], REWARDS, states[1:]))
    assert [w.filename for w in caught if 'trace="accumulating"' in str(w.message)] == [
        __file__
    ] * count


def test_q_learning_without_traces_needs_no_next_action():
    told, untold = (egd.QLearning(3, 2, egd.GD(0.1), lam=0.0) for _ in range(2))
    assert errors(told) == [untold.learn(X[t], t % 2, REWARDS[t], X[t + 1]) for t in range(20)]
    untold.lam = 0.5
    with unchanged(untold), pytest.raises(TypeError, match="next_action"):
        untold.learn(X[0], 0, 0.0, X[1])


@pytest.mark.slow
def test_torch_scalars_are_actions():
    torch = pytest.importorskip("torch")
    plain, other = (egd.Sarsa(3, 2, egd.GD(0.1)) for _ in range(2))
    plain.learn(X[0], 1, 2.0, X[1], 0)
    other.learn(X[0], torch.tensor(1), torch.tensor(2.0), X[1], torch.tensor(0))
    assert_identical(other.weights.value, plain.weights.value)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("count", [(), (1,)])
def test_labelled_states_are_aligned_by_name(batched, count):
    kind, frame = egd.Horde if count else egd.TD, pd.DataFrame(X, columns=["a", "b", "c"])
    named, plain = (kind(3, *count, egd.GD(0.1), lam=0.0) for _ in range(2))
    shuffled = frame[["c", "a", "b"]]
    plain.learn_many(X[:-1], REWARDS, X[1:])
    if batched:
        named.learn_many(frame[:-1], REWARDS, shuffled[1:])
    else:
        for t in range(20):
            named.learn((shuffled if t else frame).iloc[t], REWARDS[t], shuffled.iloc[t + 1])
    assert_close(named.predict_many(shuffled), plain.predict_many(X))
    assert_close(named.predict(shuffled.iloc[0]), plain.predict(X[0]))


@contextlib.contextmanager
def ticking(handler):
    previous = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.002, 0.002)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@needs_jit
@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timer signals")
@pytest.mark.parametrize("count", [(), (1,)])
def test_a_signal_handler_may_assign_settings(count):
    learner = (egd.Horde if count else egd.TD)(3, *count, egd.EG(), gamma=0.5)
    changes = []

    def change(*_):
        changes.append(None)
        learner.step_size = 0.01 if len(changes) % 2 else "auto"
        learner.lam = len(changes) % 3 / 3

    def work():
        learner.learn_many(X[:-1], REWARDS, X[1:])
        learner.learn(X[0], 1.0, X[1])
        assert np.abs(learner.predict(X[0])) < 100

    for _ in range(3):  # compile first
        work()
        change()
    with ticking(change):
        while len(changes) < 300:
            work()


@pytest.mark.parametrize(("first", "second"), [("auto", 0.01), (0.01, "auto")])
def test_an_assignment_within_an_assignment_comes_after_it(first, second, monkeypatch):
    """A signal handler can interrupt itself, here just as the new method has been built."""
    learner, twin = (egd.Horde(3, 1, egd.EG(first), gamma=0.5) for _ in range(2))
    twin.step_size = second
    twin.step_size = first
    start = egd.Horde._start_method

    def interrupted(self, updater):
        monkeypatch.undo()
        self.step_size = first
        start(self, updater)

    monkeypatch.setattr(egd.Horde, "_start_method", interrupted)
    learner.step_size = second
    assert learner.step_size == first
    for each in learner, twin:
        each.learn_many(X[:-1], REWARDS, X[1:])
    assert_close(learner.weights.value, twin.weights.value)


def test_the_memory_guard_counts_the_traces_and_the_step_sizes(monkeypatch):
    sizes = {"SC_PHYS_PAGES": 100_000, "SC_PAGE_SIZE": 100}
    monkeypatch.setattr("os.sysconf", sizes.get, raising=False)
    for build in (lambda: egd.TD(100_000), lambda: egd.Horde(1, 2000)):
        with pytest.raises(ValueError, match="fit in memory"):
            build()
