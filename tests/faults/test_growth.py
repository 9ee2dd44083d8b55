"""Whatever fails while a learner grows or rearranges its state, the learner stays whole."""

import copy
import signal
import sys
from typing import Any, NamedTuple

import numpy as np
import pytest
from fixtures.make_checkpoints import observe
from pairs import reloaded, unchanged

import egd
from egd import _checks

ALLOCATORS = {"zeros", "empty", "ones", "full", "array", "copy", "tile", "pad", "unique", "union1d"}
DENSE = np.random.default_rng(0).random((12, 3))
Y = DENSE @ [1.0, -2.0, 0.5]
# So many tokens that a table of several outputs needs more slots after the first rows.
WORDS = [{"x": x, "words": [f"{t}.{k}" for k in range(36)]} for t, x in enumerate(DENSE[:, 0])]
HEAD = 6  # rows learned before the change


def in_library(frame):
    return frame.f_globals.get("__name__", "").startswith("egd.")


def allocates(frame, event, called):
    if event == "c_call":
        return in_library(frame) and called.__name__ in ALLOCATORS
    is_guard = frame.f_code is _checks.fits_in_memory.__code__
    named = frame.f_code.co_name in ALLOCATORS and not in_library(frame)
    return event == "call" and (is_guard or named) and in_library(frame.f_back)


def returns(frame, event, called):
    """Kernels hold an interrupt back, and a generator's frame is not the place to raise one."""
    module = frame.f_globals.get("__name__", "")
    skipped = module.startswith(("egd._pacing", "egd.features", "egd._state"))
    return (
        event == "return" and in_library(frame) and not skipped and not frame.f_code.co_flags & 32
    )


def no_memory():
    raise MemoryError


FAULTS = {
    "memory": (allocates, no_memory, MemoryError),
    "interrupt": (returns, lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
}


def run(change, learner, is_step, fault=None, at=None):
    """Make a change, with a fault at one of its steps. Return the places of all that it took."""
    places = {}

    def watch(frame, event, called):
        if is_step(frame, event, called):
            callers = frame, frame.f_back, frame.f_back.f_back
            place = tuple(f"{f.f_code.co_qualname}:{f.f_lineno}" for f in callers)
            places[place] = None
            if place == at:
                sys.setprofile(None)
                fault()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setprofile(watch)
    try:
        change(learner)
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, handler)
    return list(places)


class Case(NamedTuple):
    build: Any
    X: Any
    labels: Any  # the arguments of `learn` after the input
    change: Any = None  # by default, it is to learn from the remaining rows

    def learn(self, learner, start, stop=None, batch=True):
        columns = [column[start:stop] for column in (self.X, *self.labels)]
        if batch and hasattr(learner, "learn_many"):
            return learner.learn_many(*columns)
        return [learner.learn(*row) for row in zip(*columns, strict=True)]

    def started(self):
        self.learn(learner := self.build(), 0, HEAD)
        return learner

    def seen(self, learner):
        return observe(learner, self.X[:2])["predictions"]


def assert_whole(case, learner):
    """Check that a learner can be saved, and goes on as the one loaded from that does."""
    twin, start = reloaded(learner), getattr(learner, "n_seen", HEAD)
    for each in learner, twin:
        case.learn(each, min(start, len(case.X)))
    assert case.seen(learner) == case.seen(twin)


def classifier(*arguments, **settings):
    return lambda: egd.LinearClassifier(*arguments, classes=None, **settings)


HASHED, CLASSES = egd.Hashed(2**10), [*"ababab", *"cadeaf"]
EXPERTS = [{"a": y + 1, t // HEAD * t: y} for t, y in enumerate(Y)]
GROWTH = {
    "classes": Case(classifier(3), DENSE, [CLASSES]),
    "first-classes": Case(classifier(3, egd.GD(0.1)), DENSE, [[*"aaaaaa", *"abacad"]]),
    "classes-hashed": Case(classifier(HASHED), WORDS, [CLASSES]),
    "classes-average": Case(classifier(3, egd.EG(0.1), average=True, l1=0.01), DENSE, [CLASSES]),
    "classes-normalized": Case(classifier(3, egd.EGNormalized(0.1, total=3)), DENSE, [CLASSES]),
    "slots": Case(lambda: egd.LinearRegressor(HASHED, outputs=2), WORDS, [DENSE[:, :2]]),
    "actions": Case(lambda: egd.Bandit(3, seed=0), DENSE, [CLASSES, Y]),
    "actions-hashed": Case(lambda: egd.Bandit(HASHED, seed=0), WORDS, [CLASSES, Y]),
    "experts": Case(lambda: egd.Mixture(delay=2), EXPERTS, [Y]),
}
QUICK = {"first-classes", "experts", "regressor", "td"}


def cases(table):
    return [
        pytest.param(case, id=name, marks=() if name in QUICK else pytest.mark.slow)
        for name, case in table.items()
    ]


def faulted(case, change, kind):
    """Yield a learner for each step of a change, which has failed there."""
    is_step, fault, error = FAULTS[kind]
    start = case.started()
    change(copy.deepcopy(start))  # which compiles
    places = run(change, copy.deepcopy(start), is_step)
    assert places
    for place in places:
        learner = copy.deepcopy(start)
        with pytest.raises(error):
            run(change, learner, is_step, fault, place)
        print("after a fault in", *place)
        yield learner


@pytest.mark.parametrize("batch", [False, True], ids=["learn", "learn_many"])
@pytest.mark.parametrize("kind", ["memory", pytest.param("interrupt", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", cases(GROWTH))
def test_growth_can_go_on_from_the_row_where_it_failed(case, kind, batch):
    case.learn(clean := case.started(), HEAD)
    for learner in faulted(case, lambda each: case.learn(each, HEAD, batch=batch), kind):
        assert_whole(case, learner)
        if kind == "memory":  # an interrupt may come between a row and what is noted of it
            assert case.seen(learner) == pytest.approx(case.seen(clean), rel=1e-9)


def tiles():
    return egd.TileCoder([0] * 3, [1] * 3, tiles=2, tilings=2)


PATH, MOVES = np.roll(DENSE, -1, axis=0), np.arange(12) % 2
SWITCHES = {
    "regressor": Case(lambda: egd.LinearRegressor(3), DENSE, [Y]),
    "average": Case(lambda: egd.LinearRegressor(3, average=True, l1=0.01), DENSE, [Y]),
    "outputs": GROWTH["slots"],
    "classifier": Case(classifier(3), DENSE, [[*"abc"] * 4]),
    "network": Case(lambda: egd.Network((3, 2, 1), seed=0), DENSE, [Y]),
    "td": Case(lambda: egd.TD(tiles(), gamma=0.9), DENSE, [Y, PATH]),
    "tdrc": Case(lambda: egd.TD(tiles(), gamma=0.9, correction="tdrc"), DENSE, [Y, PATH]),
    "horde": Case(lambda: egd.Horde(tiles(), 2, gamma=0.9), DENSE, [DENSE[:, :2], PATH]),
    "sarsa": Case(lambda: egd.Sarsa(tiles(), 2, seed=0), DENSE, [MOVES, Y, PATH, 1 - MOVES]),
    "actor-critic": Case(lambda: egd.ActorCritic(tiles(), 2, seed=0), DENSE, [MOVES, Y, PATH]),
}


@pytest.mark.parametrize("kind", ["memory", pytest.param("interrupt", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", cases(SWITCHES))
def test_a_change_of_step_size_that_fails_keeps_the_predictions(case, kind):
    def change(learner):
        for step_size in 0.02, 0.01, "auto":
            learner.step_size = step_size

    before = case.seen(case.started())
    for learner in faulted(case, change, kind):
        assert case.seen(learner) == pytest.approx(before, rel=1e-9)
        assert_whole(case, learner)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["regressor", "outputs", "classifier"])
def test_an_assignment_of_weights_that_fails_changes_nothing(name):
    def change(learner):
        learner.weights.value = 0.5

    case = SWITCHES[name]
    for learner in faulted(case, change, "memory"):
        assert case.seen(learner) == case.seen(case.started())
        assert_whole(case, learner)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["classes", "slots"])
def test_a_merge_that_fails_changes_none_of_its_learners(name):
    case = GROWTH[name]
    case.learn(other := case.build(), HEAD)
    with unchanged(other):
        for learner in faulted(case, lambda each: egd.merge([each, other]), "memory"):
            assert case.seen(learner) == case.seen(case.started())


@pytest.mark.parametrize(
    "build",
    [
        lambda: egd.LinearClassifier(2, classes=range(10**10)),
        lambda: egd.LinearRegressor(2, outputs=10**10),
        lambda: egd.Bandit(2, 10**10),
        lambda: egd.Bandit(2, range(10**10)),
        lambda: egd.Mixture(10**10),
        lambda: egd.Mixture(range(10**10)),
        lambda: egd.Mixture(2, delay=10**10),
        lambda: egd.ActorCritic(2, 10**10),
        lambda: egd.Sarsa(2, 10**10),
        lambda: egd.Horde(2, 10**10),
        lambda: egd.Hashed(interactions=[("a", "a")])({"a": [*map(str, range(30_000))]}),
    ],
)
def test_an_absurd_size_is_refused_at_once(build, monkeypatch):
    monkeypatch.setattr(_checks, "_memory", lambda: 2**31)
    with pytest.raises(ValueError, match=r"fit in memory|a row may have"):
        build()
