"""A user's code that raises leaves a usable learner, and no trace for the next episode."""

import numpy as np
import pytest

import egd


class Corridor:
    """States 0 to 4 in order. The step out of state 2 can fail."""

    def __init__(self, failure=None):
        self.failure = failure

    def reset(self):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state += 1
        if self.state == 3 and self.failure:
            return self.failure()
        return self.state, 1.0, self.state == 4, False, {}


def fail(*_):
    raise ZeroDivisionError("the user's own")


def assert_usable_and_traceless(td):
    before = td.weights.value
    assert before[:2].all(), "the finished steps are kept"
    td.learn(4, 1.0, None, terminated=True)
    assert np.flatnonzero(td.weights.value != before).tolist() == [4]


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (fail, ZeroDivisionError),
        (lambda: (3, np.nan, False, False, {}), ValueError),
        (lambda: (9, 1.0, False, False, {}), IndexError),
        (lambda: (3, 1.0, False, {}), TypeError),
    ],
)
def test_an_environment_that_fails(failure, error):
    td = egd.TD(egd.OneHot(5), egd.GD(0.1))
    with pytest.raises(error):
        egd.train(td, Corridor(failure), 1)
    assert_usable_and_traceless(td)


@pytest.mark.parametrize("hook", [{"callback": fail}, {"policy": lambda s: s < 3 or fail()}])
def test_a_callback_or_policy_that_raises(hook):
    td = egd.TD(egd.OneHot(5), egd.GD(0.1))
    with pytest.raises(ZeroDivisionError, match="own"):
        egd.train(td, Corridor(), 2, **hook)
    assert_usable_and_traceless(td)


class FailsOnce(egd.Updater):
    calls = 0

    def update(self, value, gradient, state):
        self.calls += 1
        return fail() if self.calls == 3 else value - 0.1 * gradient


@pytest.mark.parametrize(
    "run",
    [
        lambda td: egd.train(td, Corridor(), 1),
        lambda td: [td.learn(s, 1.0, s + 1) for s in range(3)],
        lambda td: td.learn_many([0, 1, 2], [1, 1, 1], [1, 2, 3]),
    ],
)
def test_an_updater_that_raises(run):
    td = egd.TD(egd.OneHot(5), FailsOnce())
    with pytest.raises(ZeroDivisionError, match="own"):
        run(td)
    assert_usable_and_traceless(td)


def test_a_compiled_environment_that_raises(python):
    output = python.run("""
        def reset(state, rng):
            state[:] = 0.0

        def step(state, action, rng):
            state[0] += 0.01
            if state[0] > 0.05:
                raise ZeroDivisionError("the user's own")
            return -1.0, False

        def stray(state, action, rng):
            state[10**9] = 1.0
            return -1.0, False

        for function in step, stray:
            env = egd.envs.CompiledEnv(reset, function, low=[0, 0], high=[1, 1], n_actions=3)
            agent = egd.Sarsa(egd.TileCoder(env.low, env.high), 3)
            try:
                egd.train(agent, env, 1, max_episode_steps=100)
            except Exception as error:
                print(type(error).__name__)
            before = agent.predict([0.0, 0.0])
            agent.learn([1.0, 1.0], 0, 1.0, None, terminated=True)
            assert (agent.predict([0.0, 0.0]) == before).all() and agent.predict([1.0, 1.0])[0] > 0
        """)
    assert output.split() == ["ZeroDivisionError", "IndexError"]
