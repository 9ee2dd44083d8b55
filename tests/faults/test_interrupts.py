"""Ctrl-C stops long work, keeps what was finished, and says how much that was."""

import signal

import pytest

# `interrupted` sends a real SIGINT once the work has visibly begun, and never by the clock.
INTERRUPTED = """
    import copy, threading, time

    def interrupted(work, begun):
        def watch():
            while not begun():
                time.sleep(0.002)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=watch, daemon=True).start()
        try:
            work()
        except KeyboardInterrupt as error:
            return error
        raise AssertionError("the work finished")

    def moving(learner):
        table = learner._table  # reading `weights` would wait for the batch
        return getattr(table, "seen", table.rule.cells).any

    def same(one, other):
        assert one.weights.value.tobytes() == other.weights.value.tobytes()

    class Descent(egd.Updater):
        def update(self, value, gradient, state):
            return value - 1e-6 * gradient
"""


def test_learn_many_stops_between_rows(python):
    output = python.run(
        INTERRUPTED,
        """
        rows = 5_000_000
        cases = [(egd.LinearRegressor, egd.GD(1e-8), 1000), (egd.TD, egd.GD(1e-9), 300)]
        cases += [(egd.LinearRegressor, Descent(), 5), (egd.TD, Descent(), 5)] * 3
        for kind, updater, width in cases:
            X = np.broadcast_to(np.ones(width, np.int8), (rows, width))
            data = (X, np.ones(rows), X)[: 3 if kind is egd.TD else 2]
            learner, twin = kind(width, updater), kind(width, updater)
            error = interrupted(lambda: learner.learn_many(*data), moving(learner))
            done = error.completed
            assert 0 < done < rows and error.history is None
            learner.learn_many(*(part[done : done + 20] for part in data))
            twin.learn_many(*(part[: done + 20] for part in data))
            same(learner, twin)
        print("resumed")
        """,
    )
    assert output == "resumed"


@pytest.mark.slow
def test_a_committee_a_mixture_and_a_bandit_go_on_from_the_completed_row(python):
    output = python.run(
        INTERRUPTED,
        """
        import pickle
        rows = 3_000_000
        X, y = np.broadcast_to(np.arange(200.0), (rows, 200)), np.arange(rows) % 7.0
        for learner, data, seen in [
            (egd.LinearRegressor(200), (X, y), lambda it: it._table.seen.any),
            (egd.Mixture(200, delay=3), (X, y), lambda it: it._state.n_seen.any),
            (egd.Bandit(200, 3), (X, np.arange(rows) % 3, y), lambda it: lambda: it.n_seen),
        ]:
            twin = copy.deepcopy(learner)
            done = interrupted(lambda: learner.learn_many(*data), seen(learner)).completed
            assert 0 < done == learner.n_seen < rows
            learner.learn_many(*(part[done : done + 20] for part in data))
            twin.learn_many(*(part[: done + 20] for part in data))
            assert pickle.dumps(learner) == pickle.dumps(twin), learner
        print("resumed")
        """,
    )
    assert output == "resumed"


@pytest.mark.parametrize("kind", ["Sarsa", pytest.param("ActorCritic", marks=pytest.mark.slow)])
def test_train_keeps_its_finished_episodes(kind, python):
    output = python.run(
        INTERRUPTED,
        f"""
        env = egd.envs.MountainCar()
        agent = egd.{kind}(egd.TileCoder(env.low, env.high), 3, seed=0)
        twin, seen = copy.deepcopy(agent), []
        error = interrupted(
            lambda: egd.train(agent, env, 10**9, seed=0, callback=lambda *_: seen.append(1)),
            lambda: len(seen) > 3,
        )
        assert error.completed == len(error.history) > 3
        assert (egd.train(twin, env, error.completed, seed=0).steps == error.history.steps).all()
        print(len(egd.train(agent, env, 2)))
        """,
    )
    assert output == "2"


ENDLESS = {
    "compiled": """
        def reset(state, rng):
            state[:] = 0.0
        def step(state, action, rng):
            state[0] += 1.0
            return -1.0, False
        env = egd.envs.CompiledEnv(reset, step, low=[0, 0], high=[1, 1], n_actions=3)
    """,
    "python": """
        class Endless:
            _state = np.zeros(2)
            def reset(self):
                return self._state, {}
            def step(self, action):
                self._state[0] += 1.0
                return self._state, -1.0, False, False, {}
        env = Endless()
    """,
}


@pytest.mark.parametrize("kind", ENDLESS)
@pytest.mark.slow
def test_an_episode_that_never_ends_can_be_interrupted(kind, python):
    output = python.run(
        INTERRUPTED,
        ENDLESS[kind],
        """
        agent = egd.Sarsa(egd.TileCoder([0, 0], [1, 1]), 3, gamma=0.9)
        for run in egd.train, egd.evaluate:
            env._state[0] = 0.0
            error = interrupted(lambda: run(agent, env, 1), lambda: env._state[0] > 1000)
            assert error.completed == len(error.history) == 0
            twin = copy.deepcopy(agent)
            twin.reset_traces()
            for learner in agent, twin:
                learner.learn([0.0, 1.0], 0, 5.0, [0.0, 1.0], 0)
            same(agent, twin)
            agent.reset_traces()
        env._state[0] = 0.0
        error = interrupted(
            lambda: egd.train(agent, env, steps=10**15, window=300), lambda: env._state[0] > 1000
        )
        assert error.completed == len(error.history) >= 3 and set(error.history.steps) == {300}
        print(np.isfinite(agent.weights.value).all())
        """,
    )
    assert output == "True"


def test_an_interrupt_before_the_first_row_says_so(python):
    output = python.run("""
        class Interrupting:
            n_features = 1
            def __call__(self, x):
                signal.raise_signal(signal.SIGINT)

        for learner, data in (egd.TD, [[0]] * 3), (egd.LinearClassifier, [[0]] * 2):
            try:
                learner(Interrupting()).learn_many(*data)
            except KeyboardInterrupt as error:
                print(error.completed)
        """)
    assert output.split() == ["0", "0"]


@pytest.mark.slow
def test_a_second_interrupt_stops_an_updater_that_hangs(python):
    child = python.start("""
        import time

        class Hanging(egd.Updater):
            def update(self, value, gradient, state):
                signal.raise_signal(signal.SIGINT)
                print("the first was held")
                while True:
                    time.sleep(0.01)

        model = egd.LinearRegressor(1, Hanging())
        try:
            model.learn([1.0], 1.0)
        except KeyboardInterrupt:
            print(model.predict([1.0]), signal.getsignal(signal.SIGINT).__name__)
        """)
    assert child.stdout.readline() == "the first was held\n"
    child.send_signal(signal.SIGINT)
    assert python.finish(child) == "0.0 default_int_handler"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("kind", ENDLESS)
@pytest.mark.slow
def test_a_signal_handler_can_assign_the_step_size_during_train(kind, python):
    output = python.run(
        ENDLESS[kind],
        """
        agent, calls = egd.Sarsa(egd.TileCoder([0, 0], [1, 1]), 3, gamma=0.9), []

        def switch(*_):
            calls.append(1)
            agent.step_size = 0.01 if len(calls) % 2 else "auto"
            signal.setitimer(signal.ITIMER_REAL, 0.001 if len(calls) < 300 else 0)

        for step_size in 0.01, "auto":  # compiles both
            agent.step_size = step_size
            egd.train(agent, env, steps=2)
        signal.signal(signal.SIGALRM, switch)
        switch()
        egd.train(agent, env, steps=10**15, window=500, callback=lambda *_: len(calls) >= 300)
        print(np.isfinite(agent.weights.value).all())
        """,
    )
    assert output == "True"
