"""Threads that share a learner, and processes forked from one that has trained."""

import pytest


def test_a_forked_child_goes_on_as_its_parent_does(python):
    output = python.run(
        """
        import multiprocessing

        env = egd.envs.MountainCar()
        agent = egd.Sarsa(egd.TileCoder(env.low, env.high), 3, epsilon=0.1)
        egd.train(agent, env, 2, max_episode_steps=200)

        def go_on(_):
            egd.train(agent, env, 2, max_episode_steps=200)
            return agent.weights.value.tobytes()

        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            results = pool.map(go_on, range(2), chunksize=1)
        print(results == [go_on(0)] * 2)
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert output == "True"


TOGETHER = """
    import copy
    from concurrent.futures import ThreadPoolExecutor
    sys.setswitchinterval(1e-5)

    def together(times, *jobs):
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda job: [job(turn) for turn in range(times)], jobs))
"""


def test_threads_lose_no_step(python):
    output = python.run(
        TOGETHER,
        """
        shared, alone = (egd.LinearRegressor(50, egd.GD(1e-6)) for _ in range(2))
        X, y = np.ones((2100, 50)), np.ones(2100)
        one = lambda _: shared.learn(X[0], 1.0)
        many = lambda _: shared.learn_many(X[:20], y[:20])
        together(100, one, many, lambda _: shared.predict_many(X[:20]))
        alone.learn_many(X, y)
        print(np.allclose(shared.coef, alone.coef, rtol=1e-9, atol=0))
        """,
    )
    assert output == "True"


@pytest.mark.slow
def test_threads_may_call_anything_at_once(python):
    output = python.run(
        TOGETHER,
        """
        car = egd.envs.MountainCar
        agent = egd.Sarsa(egd.TileCoder(car().low, car().high), 3, gamma=0.9, epsilon=0.2)
        states = np.random.default_rng(0).uniform(car().low, car().high, (100, 2))

        def checkpoint(_):
            agent.save("agent")
            egd.load("agent").act(states[0])  # loading checks that the traces are sound

        together(
            40,
            lambda _: egd.train(agent, car(), 2, max_episode_steps=300),
            lambda _: egd.train(agent, car(), 2, max_episode_steps=300),
            lambda t: agent.learn(states[t], t % 3, -1.0, states[t + 1], agent.act(states[t])),
            lambda t: setattr(agent, "step_size", ["auto", 0.001][t % 2]),
            lambda t: setattr(agent, "lam", t / 40),
            lambda _: setattr(agent.weights, "value", agent.weights.value / 2),
            lambda _: (agent.reset_traces(), copy.deepcopy(agent)),
            checkpoint,
            checkpoint,
        )
        print(np.isfinite(agent.weights.value).all())
        """,
    )
    assert output == "True"


@pytest.mark.slow
def test_threads_may_add_classes_actions_and_experts_at_once(python):
    output = python.run(
        TOGETHER,
        """
        x, X = np.ones(3), np.ones((2, 3))
        model, bandit, mix = egd.LinearClassifier(3, classes=None), egd.Bandit(3), egd.Mixture()
        together(
            40,
            lambda t: (model.learn(x, t), bandit.learn(x, t, 1.0), mix.learn({t: 1.0}, 2.0)),
            lambda t: model.learn_many(X, [t, -t]),
            lambda t: bandit.learn_many(X, [t, -t], [0.0, 1.0]),
            lambda t: mix.learn_many([{t: 1.0}, {-t: 2.0}], [0.0, 1.0]),
            lambda t: (model.predict(x), bandit.choose(x, [t, -t]), mix.shares),
            lambda t: [learner.save("saved") for learner in (model, bandit, mix)],
        )
        print(*map(len, (model.classes, bandit.actions, mix.experts)))
        print(model.n_seen, bandit.n_seen, mix.n_seen)
        """,
    )
    assert output.split() == ["79"] * 3 + ["120"] * 3
