"""`train`, `evaluate` and `History`."""

import functools
import sys
import tracemalloc

import numpy as np
import pairs
import pytest
from pairs import assert_identical, needs_jit, unchanged

import egd
from egd.envs import CompiledEnv, MountainCar, RandomWalk
from egd.rl.episodes import session


class InPython:
    """An environment of which `train` sees only ``reset`` and ``step``."""

    def __init__(self, env):
        self.env, self.seeds, self.actions = env, [], []

    def reset(self, **options):
        self.seeds.append(options.get("seed"))
        return self.env.reset(**options)

    def step(self, action):
        self.actions.append(action)
        return self.env.step(action)


def watched(run, *arguments, **options):
    """Return a run's history, and how many of its steps went through Python."""
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        return run(*arguments, **options), calls.count(CompiledEnv.step.__code__)
    finally:
        sys.setprofile(None)


def assert_same_on_both_paths(run, build, env, episodes, **options):
    fast, slow = build(), build()
    compiled, none = watched(run, fast, env(), episodes, **options)
    python, every = watched(run, slow, InPython(env()), episodes, **options)
    assert (len(compiled), none, every) == (episodes, 0, compiled.steps.sum())
    assert_identical(compiled.steps, python.steps)
    assert_identical(compiled.returns, python.returns)
    assert_identical(fast.weights.value, slow.weights.value)
    return compiled, fast, slow


def driver(kind=egd.Sarsa, updater=None, size=None, **options):
    env = MountainCar()
    coder = egd.TileCoder(env.low, env.high, tilings=4, size=size)
    return kind(coder, 3, updater or pairs.updater("eg"), **{"epsilon": 0.1, "seed": 0} | options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": egd.QLearning, "size": 50, "clear_other_actions": True},
        {"kind": egd.ExpectedSarsa, "trace": "accumulating", "gamma": 0.9},
        {"updater": egd.EG(egd.Relative(0.3)), "initial_value": -5.0, "epsilon": 0.0},
        {"average_reward": True},
        {"updater": egd.EG()},
        pytest.param({"updater": egd.GD(0.1), "trace": "dutch"}, marks=pytest.mark.slow),
        pytest.param({"updater": egd.EGNormalized(0.01, total=1e4)}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_compiled_control_equals_python_bit_for_bit(options):
    history, fast, slow = assert_same_on_both_paths(
        egd.train, lambda: driver(**options), MountainCar, 12, max_episode_steps=80, seed=3
    )
    assert history.steps.min() < history.steps.max() == 80  # both kinds of ending
    fast.epsilon = slow.epsilon = 1.0
    assert [fast.act([0, 0]) for _ in range(20)] == [slow.act([0, 0]) for _ in range(20)]


@pytest.mark.parametrize(
    ("features", "options"),
    [
        (egd.TileCoder(0, 1, offsets="random", seed=0), {}),
        (egd.TileCoder(0, 1), {"correction": "emphatic", "trace": "replacing"}),
        pytest.param(egd.TileCoder(0, 1), {"correction": "tdrc"}, marks=pytest.mark.slow),
        pytest.param(egd.Fourier(0, 1), {}, marks=pytest.mark.slow),
        pytest.param(1, {"trace": "accumulating"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_compiled_prediction_equals_python_bit_for_bit(features, options):
    def build():
        return egd.TD(features, pairs.updater("eg"), **options)

    assert_same_on_both_paths(egd.train, build, RandomWalk, 150, max_episode_steps=20, seed=0)


@pytest.mark.slow
def test_a_compiled_run_warns_of_replacing_traces_on_dense_features():
    with pytest.warns(UserWarning, match="accumulating"):
        egd.train(egd.TD(1, pairs.updater("eg")), RandomWalk(), steps=3, seed=0)


def test_compiled_evaluation_equals_python():
    assert_same_on_both_paths(egd.evaluate, driver, MountainCar, 8, max_episode_steps=60, seed=3)


def test_train_equals_the_textbook_loop():
    trained, agent, env = driver(), driver(), MountainCar()
    history = egd.train(trained, MountainCar(), 5, max_episode_steps=50, seed=3)
    for episode in range(5):
        state, _ = env.reset(seed=None if episode else 3)
        action = agent.act(state)
        for steps in range(1, 51):
            next_state, reward, terminated, _, _ = env.step(action)
            next_action = None if terminated else agent.act(next_state)
            ends = {"terminated": terminated, "truncated": steps == 50}
            agent.learn(state, action, reward, next_state, next_action, **ends)
            if terminated:
                break
            state, action = next_state, next_action
        assert (history.steps[episode], history.returns[episode]) == (steps, -steps)
    assert_identical(trained.weights.value, agent.weights.value)


def test_a_second_call_carries_on_from_the_first():
    whole, halves, env = driver(), driver(), MountainCar()
    steps = egd.train(whole, MountainCar(), 6, max_episode_steps=60, seed=3).steps
    parts = [egd.train(halves, env, 3, max_episode_steps=60, seed=s).steps for s in (3, None)]
    assert_identical(np.concatenate(parts), steps)
    assert_identical(halves.weights.value, whole.weights.value)


def test_the_seed_goes_to_the_first_reset_only():
    env = InPython(MountainCar())
    egd.train(driver(), env, 3, max_episode_steps=2, seed=0)
    egd.evaluate(driver(), env, 2, max_episode_steps=2, seed=8)
    assert env.seeds == [0, None, None, 8, None]


def test_a_users_updater_and_overridden_methods_are_not_bypassed():
    class Generous(MountainCar):
        def step(self, action):
            state, _, *rest = super().step(action)
            return state, 2.0, *rest

    class Stubborn(egd.Sarsa):
        def learn(self, *arguments, **options):
            pass

    history = egd.train(driver(), Generous(), 2, max_episode_steps=5, seed=0)
    assert_identical(history.returns, 2 * history.steps)
    for agent, learns in [(driver(Stubborn), False), (driver(updater=pairs.Momentum(0.1)), True)]:
        egd.train(agent, MountainCar(), 2, max_episode_steps=5, seed=0)
        assert agent.weights.value.any() == learns


def test_a_method_that_is_wrapped_on_the_instance_is_not_bypassed():
    agent, calls = driver(), []
    learn = agent.learn
    agent.learn = functools.wraps(learn)(lambda *given, **ends: calls.append(ends))
    egd.train(agent, MountainCar(), steps=2, seed=0)
    assert [ends["truncated"] for ends in calls] == [False, True]


@pytest.mark.parametrize("wrap", [lambda env: env, InPython], ids=["compiled", "python"])
class TestEitherPath:
    def test_evaluate_is_greedy_and_changes_nothing(self, wrap):
        agent = driver(epsilon=1.0)
        agent.weights.value = np.outer([0, 0, 1], np.ones(agent.weights.shape[1]))
        agent.learn([0, 0], 2, 0.0, [0.1, 0], 2)  # leaves live traces
        with unchanged(agent):
            history = egd.evaluate(agent, wrap(MountainCar()), 6, max_episode_steps=40, seed=1)
        td = egd.TD(2, egd.GD(0.0))
        right = egd.train(td, MountainCar(), 6, max_episode_steps=40, seed=1, policy=lambda _: 2)
        assert_identical(history.steps, right.steps)

    def test_evaluate_breaks_ties_from_a_stream_of_its_own(self, wrap):
        agents = driver(seed=0), driver(seed=1)
        with unchanged(agents):
            runs = [
                egd.evaluate(agent, wrap(MountainCar()), 10, max_episode_steps=50, seed=1).steps
                for agent in agents
            ]
        assert_identical(*runs)

    def test_a_callback_sees_each_episode_and_can_stop_training(self, wrap):
        agent, seen = driver(), []

        def callback(learner, history):
            seen.append((learner, len(history), history.steps[-1]))
            return len(history) == 3

        history = egd.train(
            agent, wrap(MountainCar()), 9, max_episode_steps=30, seed=3, callback=callback
        )
        assert seen == [(agent, count + 1, steps) for count, steps in enumerate(history.steps)]
        plain = egd.train(driver(), MountainCar(), 3, max_episode_steps=30, seed=3)
        assert_identical(history.steps, plain.steps)

    def test_a_schedule_in_a_callback_takes_effect(self, wrap):
        def freeze(learner, history):
            learner.step_size = 0.0

        agent, twin = driver(), driver()
        egd.train(agent, wrap(MountainCar()), 4, max_episode_steps=30, seed=3, callback=freeze)
        egd.train(twin, MountainCar(), 1, max_episode_steps=30, seed=3)
        assert_identical(agent.weights.value, twin.weights.value)

    def test_a_callback_can_switch_to_automatic_steps_in_mid_episode(self, wrap):
        def switch(learner, history):
            learner.step_size = "auto" if len(history) % 2 else 0.01

        agent, twin = driver(updater=egd.EG(0.01)), driver(updater=egd.EG(0.01))
        options = {"steps": 100, "window": 7, "seed": 3, "callback": switch}
        egd.train(agent, wrap(MountainCar()), **options)
        egd.train(twin, InPython(MountainCar()), **options)
        assert_identical(agent.weights.value, twin.weights.value)
        assert agent.step_size == "auto" and agent.weights.value.any()

    def test_divergence_reports_the_finished_episodes(self, wrap):
        def spoil(learner, history):
            learner.step_size = 0.05 if len(history) < 2 else 1e6

        agent = driver()
        with pytest.raises(egd.DivergenceError, match="step_size") as caught:
            egd.train(agent, wrap(MountainCar()), 5, max_episode_steps=30, seed=3, callback=spoil)
        assert caught.value.completed == len(caught.value.history) == 2
        assert np.isfinite(agent.weights.value).all()

    def test_no_episodes_give_an_empty_history(self, wrap):
        agent = driver()
        with unchanged(agent):
            history = egd.train(agent, wrap(MountainCar()), 0)
        assert history.steps.shape == history.returns.shape == (0,)
        assert "0 episodes" in repr(history)


def test_progress_is_shown_on_request(capsys):
    egd.train(driver(), MountainCar(), 3, max_episode_steps=5)
    assert capsys.readouterr().err == ""
    egd.train(driver(), MountainCar(), 3, max_episode_steps=5, progress=True)
    assert "3/3" in capsys.readouterr().err


def test_a_history_plots_its_returns():
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    assert egd.History([3, 4], [-3.0, 1.5]).plot(ax) is ax
    assert_identical(ax.lines[0].get_xydata(), [[1, -3], [2, 1.5]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("episode", "return")


@needs_jit
def test_memory_does_not_grow_with_the_steps():
    agent = driver(updater=egd.EG(0.0), epsilon=1.0, lam=1.0)
    egd.train(agent, MountainCar(), 1, max_episode_steps=1)
    tracemalloc.start()
    try:
        history = egd.train(agent, MountainCar(), 30, max_episode_steps=20_000, seed=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100_000 < history.steps.sum()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"episodes": -1}, ValueError, "episodes"),
        ({"episodes": 2.5}, TypeError, "episodes"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps"),
        ({"seed": -1}, ValueError, "seed"),
        ({"callback": 3}, TypeError, "callback"),
        ({"policy": lambda _: 0}, ValueError, "policy"),
        ({"env": MountainCar}, TypeError, "env"),
        ({"env": "MountainCar-v0"}, TypeError, "env"),
        ({"env": RandomWalk()}, ValueError, "n_actions"),
        ({"learner": egd.Horde(2, 2)}, TypeError, "learner"),
        ({"learner": egd.TD(2)}, ValueError, "policy"),
        ({"learner": egd.Sarsa(5, 3)}, ValueError, "length 5"),
    ],
)
def test_bad_arguments_are_refused(options, error, message):
    agent = driver()
    agent.learn([0, 0], 2, 1.0, [0.1, 0], 2)
    with unchanged(agent), pytest.raises(error, match=message):
        egd.train(**{"learner": agent, "env": MountainCar(), "episodes": 1} | options)


@pytest.mark.parametrize("wrap", [lambda env: env, InPython], ids=["compiled", "python"])
def test_the_seed_of_train_serves_an_agent_that_has_none_and_has_not_drawn(wrap):
    def weights(agent):
        egd.train(agent, wrap(MountainCar()), steps=100, seed=4)
        return agent.weights.value.tolist()

    expected = weights(driver(seed=4))
    assert weights(driver(seed=None)) == weights(pairs.reloaded(driver(seed=None))) == expected
    assert weights(driver(seed=5)) != expected
    (drawn := driver(seed=None)).act([0, 0])
    assert weights(drawn) != expected


@pytest.mark.parametrize("wrap", [lambda env: env, InPython], ids=["compiled", "python"])
def test_evaluate_ends_by_itself_when_the_greedy_policy_loops(monkeypatch, wrap):
    monkeypatch.setattr(session, "_ENDLESS_STEPS", 2000)
    agent = driver()
    agent.weights.value = np.outer([0, 1, 0], np.ones(agent.weights.shape[1]))  # it only coasts
    with pytest.warns(UserWarning, match="in a loop.*max_episode_steps") as caught:
        history = egd.evaluate(agent, wrap(MountainCar()), 4, seed=1)
    assert [warning.filename for warning in caught] == [__file__]
    assert_identical(history.steps, [2001, 20, 14, 20])  # the third reaches the goal


def test_evaluate_trusts_a_time_limit_of_the_environment(monkeypatch):
    monkeypatch.setattr(session, "_ENDLESS_STEPS", 100)
    env = pytest.importorskip("gymnasium").make("MountainCar-v0")
    assert_identical(egd.evaluate(driver(), env, 2, seed=0).steps, [200, 200])
