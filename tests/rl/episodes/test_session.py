"""Limits in steps, windows, action masks, and callbacks that use the training environment."""

import copy
import random
import threading
import types

import gymnasium
import numpy as np
import pairs
import pytest
from pairs import assert_identical, unchanged

import egd
from egd.envs import MountainCar


class Wrapped:
    """Hides a compiled environment, and notes what is asked of it."""

    def __init__(self, env):
        self.env, self.resets = env, 0

    def reset(self, **options):
        self.resets += 1
        return self.env.reset(**options)

    def step(self, action):
        return self.env.step(action)


def sarsa():
    coder = egd.TileCoder([-1.2, -0.07], [0.5, 0.07], tilings=4)
    return egd.Sarsa(coder, 3, pairs.updater("eg"), epsilon=0.1, seed=0)


def by_hand(agent, steps, longest=None):
    """Run the textbook loop, and return the lengths of its episodes."""
    env, lengths, over = MountainCar(), [], True
    for step in range(1, steps + 1):
        if over:
            state, _ = env.reset(seed=None if lengths else 3)
            action = agent.act(state)
            lengths.append(0)
        next_state, reward, terminated, _, _ = env.step(action)
        lengths[-1] += 1
        next_action = None if terminated else agent.act(next_state)
        ends = {"terminated": terminated, "truncated": lengths[-1] == longest or step == steps}
        agent.learn(state, action, reward, next_state, next_action, **ends)
        state, action, over = next_state, next_action, any(ends.values())
    return lengths


@pytest.fixture(params=["compiled", "python"])
def car(request):
    return MountainCar() if request.param == "compiled" else Wrapped(MountainCar())


@pytest.mark.parametrize("window", [None, 1, 70, 1000, 5000])
def test_steps_and_windows_equal_the_textbook_loop(car, window):
    agent, twin = sarsa(), sarsa()
    history = egd.train(agent, car, steps=2000, window=window, max_episode_steps=90, seed=3)
    lengths = by_hand(twin, 2000, 90)
    assert min(lengths[:-1]) < 90 == max(lengths)
    if window:
        lengths = np.diff([*range(0, 2000, window), 2000])
    assert_identical(history.steps, lengths)
    assert_identical(history.returns, -history.steps)
    assert_identical(agent.weights.value, twin.weights.value)
    assert history.window == window


def test_training_stops_at_the_first_limit(car):
    def lengths(*episodes, **options):
        history = egd.train(sarsa(), car, *episodes, max_episode_steps=4, seed=3, **options)
        return history.steps.tolist()

    assert lengths(2, steps=100) == lengths(100, steps=8) == [4, 4]
    assert lengths(100, steps=9) == [4, 4, 1]
    assert lengths(2, window=3) == [3, 3, 2]
    assert lengths(steps=0) == lengths(0, steps=5, window=2) == []


def test_a_callback_runs_after_each_window_and_can_stop_training(car):
    seen = []

    def callback(learner, history):
        seen.append(history.steps.sum())
        return len(history) == 3

    egd.train(sarsa(), car, steps=100, window=7, callback=callback, seed=3)
    assert seen == [7, 14, 21]


def test_a_continuing_environment_is_reset_once():
    env = Wrapped(MountainCar())
    env.step = lambda action: (np.zeros(2), 0.5, False, False, {})
    history = egd.train(sarsa(), env, steps=1000, window=100)
    assert (env.resets, history.returns.tolist()) == (1, [50.0] * 10)


def test_divergence_reports_the_finished_windows(car):
    def spoil(learner, history):
        learner.step_size = 0.05 if len(history) < 2 else 1e6

    with pytest.raises(egd.DivergenceError) as caught:
        egd.train(sarsa(), car, steps=1000, window=20, seed=3, callback=spoil)
    assert caught.value.completed == len(caught.value.history) == 2
    assert caught.value.history.window == 20


def test_progress_counts_steps(car, capsys):
    egd.train(sarsa(), car, steps=25, window=10, progress=True, seed=3)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "25/25" in last and "step" in last and "reward=-1" in last


def test_a_history_of_windows_shows_the_reward_per_step():
    history = egd.History([4, 4, 2], [2.0, 4.0, 4.0], window=4)
    assert repr(history) == "<History of 3 windows of 4 steps: reward per step 1>"
    ax = history.plot(pytest.importorskip("matplotlib.figure").Figure().subplots())
    assert_identical(ax.lines[0].get_xydata(), [[4, 0.5], [8, 1], [10, 2]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("step", "reward per step")


class OwnGenerator:
    """Keeps its generator in a part of itself, and knows nothing of Gymnasium."""

    def __init__(self):
        self.world = types.SimpleNamespace(rng=random.Random())

    def reset(self, seed=None):
        if seed is not None:
            self.world.rng.seed(seed)
        self.position = -self.world.rng.random()
        return (self.position, 0.0), {}

    def step(self, action):
        self.position += 0.01 * action * self.world.rng.random()
        return (self.position, 0.0), self.position, False, False, {}


class GlobalGenerator(OwnGenerator):
    def __init__(self):
        self.world = types.new_class("World", exec_body=lambda body: body.update(rng=random))


ENVIRONMENTS = {
    "compiled": MountainCar,
    "wrapped": lambda: Wrapped(MountainCar()),
    "gymnasium": lambda: gymnasium.make("MountainCar-v0"),
    "own generator": OwnGenerator,
    "global generator": GlobalGenerator,
}


@pytest.mark.parametrize("window", [None, 7, 10])
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_a_seeded_evaluation_in_a_callback_changes_no_training(name, window):
    env, agent, twin, make = ENVIRONMENTS[name](), sarsa(), sarsa(), ENVIRONMENTS[name]
    options = {"window": window, "max_episode_steps": 10, "seed": 3}
    scores = []

    def evaluate(learner, history):
        score = egd.evaluate(
            learner, getattr(env, "unwrapped", env), 2, max_episode_steps=5, seed=9
        )
        scores.append((copy.deepcopy(learner), score.returns))
        return score

    history = egd.train(agent, env, 4, callback=evaluate, **options)
    assert_identical(history.returns, egd.train(twin, make(), 4, **options).returns)
    assert_identical(agent.weights.value, twin.weights.value)
    then, returns = scores[0]
    assert_identical(returns, egd.evaluate(then, make(), 2, max_episode_steps=5, seed=9).returns)


@pytest.mark.parametrize("name", ["compiled", "gymnasium", "own generator"])
def test_a_seeded_evaluation_between_two_calls_changes_no_training(name):
    env, agent, twin = ENVIRONMENTS[name](), sarsa(), sarsa()
    for seed in (3, None, None):
        egd.train(agent, env, 1, max_episode_steps=10, seed=seed)
        egd.evaluate(agent, env, 1, max_episode_steps=5, seed=9)
    egd.train(twin, ENVIRONMENTS[name](), 3, max_episode_steps=10, seed=3)
    assert_identical(agent.weights.value, twin.weights.value)


def test_evaluation_in_mid_episode_refuses_what_it_cannot_copy():
    env = OwnGenerator()
    env.lock = threading.Lock()
    with pytest.raises(ValueError, match="environment of its own"):
        egd.train(sarsa(), env, steps=9, window=2, callback=lambda a, _: egd.evaluate(a, env, 1))


class Legal(gymnasium.Wrapper):
    """Fails on an action that the last mask did not allow."""

    def reset(self, **options):
        observation, self.info = self.env.reset(**options)
        return observation, self.info

    def step(self, action):
        assert self.info["action_mask"][action]
        *outcome, self.info = self.env.step(action)
        return *outcome, self.info


def taxi():
    return Legal(gymnasium.make(max(name for name in gymnasium.registry if "Taxi" in name)))


def test_taxi_with_masks_takes_no_illegal_action_and_is_solved():
    env, returns = taxi(), []
    for seed in range(3):  # since one run in six leaves a start or two unsolved
        agent = egd.QLearning(egd.OneHot(500), 6, lam=0.0, epsilon=0.1)
        egd.train(agent, env, 1000, action_masks=True, seed=seed)
        returns.append(egd.evaluate(agent, env, 100, action_masks=True, seed=1).returns.mean())
    assert np.median(returns) > 7


@pytest.mark.parametrize("kind", [egd.Sarsa, egd.QLearning, egd.ExpectedSarsa])
def test_masks_bound_the_bootstrap_and_are_not_needed_after_the_end(kind):
    masked = {"action_mask": np.array([1, 0], np.int8)}
    outcomes = iter([(1, 0.0, False, False, masked), (1, 0.0, True, False, {})])
    env = types.SimpleNamespace(reset=lambda: (0, masked), step=lambda action: next(outcomes))
    agent = kind(egd.OneHot(2), 2, egd.GD(1.0), lam=0.0, epsilon=1.0)
    agent.weights.value = [[0.0, 3.0], [50.0, 100.0]]
    egd.train(agent, env, 1, action_masks=True)
    assert_identical(agent.weights.value, [[3, 0], [50, 100]])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"steps": None}, TypeError, "episodes, steps or both"),
        ({"steps": -1}, ValueError, "steps"),
        ({"steps": 2.5}, TypeError, "steps"),
        ({"window": 0}, ValueError, "window"),
        ({"window": 1.5}, TypeError, "window"),
        ({"action_masks": "yes"}, TypeError, "action_masks"),
        ({"action_masks": True}, ValueError, r'action_masks=True needs info\["action_mask"\]'),
        ({"action_masks": True, "learner": egd.TD(2)}, ValueError, "action_masks.*TD"),
    ],
)
def test_bad_arguments_are_refused(car, options, error, message):
    agent = sarsa()
    with unchanged(agent), pytest.raises(error, match=message):
        egd.train(**{"learner": agent, "env": car, "steps": 5} | options)
