"""A user's own compiled environment."""

import numba
import numpy as np
import pairs
import pytest
from pairs import assert_close, assert_identical, needs_jit

import egd
from egd.envs import CompiledEnv, uniform

RAISES, NAN_STATE, NAN_REWARD, OFF_THE_TABLE, OUT_OF_BOUNDS = range(1, 6)


@numba.njit
def reset(state, rng):
    state[0] = 0


@numba.njit
def step(state, action, rng):
    state[0] += action * (uniform(rng, 0, 1) < 0.8)
    return -1, state[0] == 4  # an integer reward


def corridor():
    return CompiledEnv(reset, step, low=0, high=4, n_actions=2)


def agent():
    return egd.Sarsa(egd.OneHot(4), 2, pairs.updater("eg"), epsilon=0.1, seed=0)


class InPython(CompiledEnv):
    def step(self, action):
        return super().step(action)


def test_it_is_learned_and_gives_the_same_run_from_python():
    fast, slow = agent(), agent()
    compiled = egd.train(fast, corridor(), 100, seed=0)
    python = egd.train(slow, InPython(reset, step, low=0, high=4, n_actions=2), 100, seed=0)
    assert_identical(compiled.steps, python.steps)
    assert_identical(compiled.returns, -compiled.steps)
    assert_identical(fast.weights.value, slow.weights.value)
    greedy = egd.evaluate(fast, corridor(), 300, max_episode_steps=50, seed=0)
    assert greedy.steps.mean() == pytest.approx(4 / 0.8, abs=0.3)


@numba.njit
def count_episodes(state, rng):
    state[0] = 0
    state[1] += 1


def failing(fault):
    """Return an environment whose episodes last 3 steps, and whose third fails at its second."""

    def step(state, action, rng):
        state[0] += 1
        if state[0] == 2 and state[1] == 3:
            if fault == RAISES:
                raise KeyError("the simulator failed")
            if fault == NAN_REWARD:
                return np.nan, False
            state[0 if fault != OUT_OF_BOUNDS else 2] = np.nan if fault == NAN_STATE else 99.0
        return 1.0, state[0] == 3

    return CompiledEnv(count_episodes, numba.njit(step), low=[0, 0], high=[3, 9], n_actions=1)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (RAISES, KeyError, "the simulator failed"),
        (NAN_STATE, ValueError, "state.*finite"),
        (NAN_REWARD, ValueError, "reward.*finite"),
        (OFF_THE_TABLE, IndexError, "state.*99"),
        (OUT_OF_BOUNDS, IndexError, "out of bounds"),
    ],
)
def test_a_fault_surfaces_and_keeps_the_finished_work(fault, error, message):
    td, twin = (egd.TD(egd.OneHot((4, 10)), pairs.updater("eg")) for _ in range(2))
    with pytest.raises(error, match=message):
        egd.train(td, failing(fault), 5)
    for episode, length in [(1, 3), (2, 3), (3, 1)]:
        for t in range(length):
            twin.learn((t, episode), 1.0, (t + 1, episode), terminated=t == 2)
    twin.reset_traces()
    for learner in (td, twin):
        learner.learn((0, 9), 1.0, None, terminated=True)  # no trace is left to collect this
    assert_close(td.weights.value, twin.weights.value)


@needs_jit
def test_a_step_of_the_wrong_form_is_refused_by_name():
    env = CompiledEnv(reset, numba.njit(lambda state, action, rng: 1.0), low=0, high=1, n_actions=2)
    with pytest.raises(TypeError, match="step does not compile"):
        egd.train(agent(), env, 1)


@needs_jit
def test_a_step_with_too_few_arguments_is_refused_by_name():
    env = CompiledEnv(reset, lambda state, action: (1.0, True), low=0, high=1, n_actions=2)
    with pytest.raises(TypeError, match="step"):
        egd.train(agent(), env, 1)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"step": None}, TypeError, "step"),
        ({"low": [0, 0]}, ValueError, "low and high"),
        ({"high": np.nan}, ValueError, "high"),
        ({"n_actions": 0}, ValueError, "n_actions"),
    ],
)
def test_bad_arguments_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        CompiledEnv(**{"reset": reset, "step": step, "low": 0, "high": 1, "n_actions": 2} | options)


def one_step_return(env):
    return egd.train(egd.TD(egd.OneHot(4), pairs.updater("eg")), env, 1).returns[0]


@needs_jit
def test_a_function_keeps_its_options():
    @numba.njit(error_model="numpy", locals={"whole": numba.int64})
    def step(state, action, rng):
        whole = state[0] + 2.5
        return min(1.0 / state[0], 10.0) + whole, True

    assert one_step_return(CompiledEnv(reset, step, low=0, high=4, n_actions=1)) == 12


@pytest.mark.parametrize("reward", ["REWARD", "TABLE[0]", "helper()"])
def test_a_changed_global_is_taken_up(reward):
    module = {"numba": numba, "REWARD": 1.0, "TABLE": np.ones(1)}
    exec("helper = numba.njit(lambda: REWARD)", module)
    exec(f"step = numba.njit(lambda state, action, rng: ({reward}, True))", module)
    env = CompiledEnv(reset, module["step"], low=0, high=4, n_actions=1)
    assert one_step_return(env) == 1
    module["REWARD"] = module["TABLE"][0] = -5.0
    assert one_step_return(env) == -5
    assert one_step_return(CompiledEnv(reset, module["step"], low=0, high=4, n_actions=1)) == -5
